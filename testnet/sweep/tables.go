package sweep

import (
	"bytes"
	"encoding/csv"
	"slices"
	"strconv"
	"strings"
)

func summaryCSV(s *Summary) []byte {
	rows := [][]string{slices.Concat(s.Vary, []string{"model", "metric", "n", "mean", "sd", "low", "high"})}
	for _, p := range s.Points {
		values := s.Values(p)
		for _, model := range s.Models() {
			for _, metric := range sortedKeys(p.Scores[model]) {
				e, spread := p.Scores[model][metric], make([]string, 3)
				if e.Interval != nil {
					spread = []string{figure(*e.Deviation), figure(e.Interval[0]), figure(e.Interval[1])}
				}
				rows = append(rows, slices.Concat(values, []string{model, metric, strconv.Itoa(e.N), figure(e.Mean)}, spread))
			}
		}
	}
	return encodeCSV(rows)
}

func runsCSV(s *Summary, points []*point) []byte {
	rows := [][]string{slices.Concat(s.Vary, []string{"seed", "model", "metric", "value"})}
	for i, p := range points {
		values := s.Values(s.Points[i])
		p.each(func(seed int64, model, metric string, value float64) {
			rows = append(rows, slices.Concat(values, []string{strconv.FormatInt(seed, 10), model, metric, figure(value)}))
		})
	}
	return encodeCSV(rows)
}

func figure(value float64) string { return strconv.FormatFloat(value, 'g', 12, 64) }

// encodeCSV keeps a spreadsheet from taking a value, such as a file's name, for a formula.
func encodeCSV(rows [][]string) []byte {
	for _, row := range rows {
		for i, cell := range row {
			if _, err := strconv.ParseFloat(cell, 64); err != nil && strings.IndexAny(cell, "=+-@") == 0 {
				row[i] = "'" + cell
			}
		}
	}
	var file bytes.Buffer
	_ = csv.NewWriter(&file).WriteAll(rows) // a buffer does not fail
	return file.Bytes()
}
