package main

import (
	"bytes"
	"cmp"
	"encoding/csv"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"

	"consilium/model/data"
	"consilium/model/metrics"
)

func printStudy(w io.Writer, s metrics.Study, column string) {
	printMetrics(w, s.Metrics)
	between := func(interval [2]float64) string { return fmt.Sprintf("%.3f to %.3f", interval[0], interval[1]) }
	fmt.Fprintf(w, "\n95%% intervals, from resampling %d patients or images with no patient id:\n", s.Patients)
	var rows [][]string
	for _, key := range [][2]string{{"accuracy", "accuracy"}, {"auc", "AUC"}, {"macro_f1", "macro-F1"}} {
		if interval, defined := s.Intervals[key[0]]; defined {
			rows = append(rows, []string{"  " + key[1], between(interval)})
		}
	}
	printTable(w, rows)
	fmt.Fprintf(w, "\nConfidence and accuracy differ by %.3f on average (expected calibration error). The Brier score is %.3f.\n", s.Calibration.Error, s.Calibration.Brier)
	if len(s.AtSpecificity) > 0 {
		rows = [][]string{{"class", "named above", "specificity", "sensitivity", "95% interval"}}
		for _, p := range s.AtSpecificity {
			rows = append(rows, []string{p.Class, fmt.Sprintf("%.4g", p.Threshold), threePlaces(p.Specificity), threePlaces(p.Sensitivity), between(p.Interval)})
		}
		fmt.Fprintln(w, "\nAt the chosen --specificity, with thresholds fitted to these very images:")
		printTable(w, rows)
	}
	if len(s.Groups) > 0 {
		rows = [][]string{{column, "images", "accuracy", "AUC", "macro-F1"}}
		for _, g := range s.Groups {
			rows = append(rows, []string{cmp.Or(g.Value, "(empty)"), strconv.Itoa(g.Count), threePlaces(g.Accuracy), aucText(g.Metrics), threePlaces(g.MacroF1)})
		}
		fmt.Fprintln(w)
		printTable(w, rows)
	}
}

func aucText(m metrics.Metrics) string {
	if m.MajorityAccuracy == 1 {
		return "-" // it needs two classes
	}
	return threePlaces(m.AUC)
}

var predictionColumns = []string{"image", "patient", "true_class", "predicted_class"}

// predictionsFile replaces only its own kind, since a slip could name the manifest.
func predictionsFile(path string) outFile {
	return outFile{path, 0o600, startsWith(strings.Join(predictionColumns, ",")), "only a table of predictions is replaced, so choose another --predictions"}
}

func startsWith(start string) func(path string) bool {
	return func(path string) bool {
		file, err := os.Open(path)
		if err != nil {
			return false
		}
		defer file.Close() //nolint:errcheck // only read
		head := make([]byte, len(start))
		_, err = io.ReadFull(file, head)
		return err == nil && bytes.Equal(head, []byte(start))
	}
}

func writePredictions(w io.Writer, set *data.Set, probabilities [][]float64) error {
	classes, header := set.Classes(), slices.Clone(predictionColumns)
	for _, class := range classes {
		header = append(header, "p_"+class)
	}
	rows := [][]string{header}
	for i, p := range probabilities {
		row := []string{inert(set.Name(i)), inert(set.Patient(i)), inert(classes[set.Label(i)]), inert(classes[slices.Index(p, slices.Max(p))])}
		for _, v := range p {
			row = append(row, strconv.FormatFloat(v, 'f', 6, 64))
		}
		rows = append(rows, row)
	}
	return csv.NewWriter(w).WriteAll(rows)
}

// inert keeps a spreadsheet from taking a name for a formula.
func inert(cell string) string {
	if strings.IndexAny(strings.TrimLeft(cell, " "), "=+-@\t\r\n") == 0 {
		return "'" + cell
	}
	return cell
}
