package main

import (
	"bufio"
	"cmp"
	"encoding/csv"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"

	"consilium/model"
	"consilium/model/data"
	"consilium/node/admin"
)

// A predictionWriter takes predictions one at a time, so that memory need not hold them. An image's has no slices.
type predictionWriter interface {
	add(casePrediction) error
	end(skipped []data.Skipped) error
}

// inert keeps a name in a CSV file from being a formula to a spreadsheet, or a command to a terminal.
func inert(cell string) string { return admin.Inert(plain(cell)) }

// csvStart is how every table of predict's begins.
const csvStart = "path,frame,unfamiliar,"

// predictedFile replaces only its own kind, since a slip could name the manifest.
func predictedFile(path string) outFile {
	return outFile{path, 0o600, startsWith(csvStart), "only an earlier table of predict's is replaced, so choose another --csv"}
}

type csvPredictions struct {
	*csv.Writer
	spec   model.Spec
	listed bool
}

func newCSVPredictions(w io.Writer, spec model.Spec, listed bool) csvPredictions {
	c, header := csvPredictions{csv.NewWriter(w), spec, listed}, strings.Split(csvStart+"class,probability", ",")
	if spec.Multilabel {
		header = strings.Split(csvStart+"findings", ",")
	}
	for _, class := range spec.Classes {
		header = append(header, inert("p_"+class))
	}
	if spec.OfCases() {
		header = append(header, "slices", "decided_by")
	}
	if listed {
		header = append(header, "listed_as")
	}
	_ = c.Write(header) // the writer keeps the error
	return c
}

func (c csvPredictions) add(p casePrediction) error {
	probability := func(class string) string { return strconv.FormatFloat(float64(p.Probabilities[class]), 'g', -1, 32) }
	row := []string{inert(p.Path), "", ""}
	if p.Frame > 0 {
		row[1] = strconv.Itoa(p.Frame)
	}
	if p.Unfamiliar != nil {
		row[2] = strconv.FormatBool(*p.Unfamiliar)
	}
	if c.spec.Multilabel {
		row = append(row, inert(cmp.Or(strings.Join(p.Findings, "|"), noFinding)))
	} else {
		row = append(row, inert(p.Class), probability(p.Class))
	}
	for _, class := range c.spec.Classes {
		row = append(row, probability(class))
	}
	if c.spec.OfCases() {
		var deciding []string
		for _, class := range p.named() {
			deciding = append(deciding, p.decidedBy(class))
		}
		row = append(row, strconv.Itoa(p.Slices), inert(strings.Join(deciding, "|")))
	}
	if c.listed {
		row = append(row, inert(p.ListedAs))
	}
	return c.Write(row)
}

func (c csvPredictions) flush() error {
	c.Flush()
	return c.Error()
}

// jsonPredictions writes what printJSON would.
type jsonPredictions struct {
	w       *bufio.Writer
	ofCases bool
	count   int
}

func (j *jsonPredictions) add(p casePrediction) error {
	before, value := ",\n    ", any(p.prediction)
	if j.count++; j.count == 1 {
		before = "{\n  \"predictions\": [\n    "
	}
	if j.ofCases {
		value = p
	}
	return j.put(before, "    ", value)
}

func (j *jsonPredictions) end(skipped []data.Skipped) error {
	err := j.put("\n  ],\n  \"skipped\": ", "  ", skipped)
	fmt.Fprint(j.w, "\n}\n")
	return cmp.Or(err, j.w.Flush())
}

func (j *jsonPredictions) put(before, indent string, value any) error {
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetIndent(indent, "  ")
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		return err
	}
	_, err := j.w.WriteString(before + strings.TrimSuffix(text.String(), "\n"))
	return err
}

// tablePredictions prints a page at a time, as aligning columns takes all their cells.
type tablePredictions struct {
	w                 io.Writer
	m                 predictor
	rows              [][]string
	count, unfamiliar int
}

const tablePage = 1000

func (t *tablePredictions) add(p casePrediction) error {
	rows := t.rowsOf(p)
	if t.count++; p.Unfamiliar != nil && *p.Unfamiliar {
		t.unfamiliar++
		for _, row := range rows {
			row[1] += unfamiliarMark
		}
	}
	if t.rows = append(t.rows, rows...); len(t.rows) >= tablePage {
		printTable(t.w, t.rows)
		t.rows = nil
	}
	return nil
}

func newTablePredictions(w io.Writer, m predictor) *tablePredictions {
	header := []string{"image", "class", "probability"}
	if m.Spec().OfCases() {
		header = []string{"case", "class", "probability", "slices", "decided by"}
	} else if m.Spec().Multilabel {
		header = []string{"image", "findings"}
	}
	return &tablePredictions{w: w, m: m, rows: [][]string{header}}
}

func (t *tablePredictions) rowsOf(p casePrediction) [][]string {
	switch {
	case p.Slices > 0:
		return p.rows()
	case p.Findings != nil:
		return [][]string{findingsRow(p.prediction)}
	}
	return [][]string{{p.String(), p.Class, threePlaces(float64(p.Probabilities[p.Class]))}}
}

func (t *tablePredictions) end([]data.Skipped) error {
	printTable(t.w, t.rows)
	printUnfamiliar(t.w, t.unfamiliar, t.count)
	printRule(t.w, t.m)
	return nil
}

// tallyPredictions stands in for the table where that has gone to a file.
type tallyPredictions struct {
	w                 io.Writer
	m                 predictor
	file              string
	named             map[string]int
	count, unfamiliar int
}

func (t *tallyPredictions) add(p casePrediction) error {
	if t.count++; p.Unfamiliar != nil && *p.Unfamiliar {
		t.unfamiliar++
	}
	for _, class := range p.named() {
		t.named[cmp.Or(class, noFinding)]++
	}
	return nil
}

func (t *tallyPredictions) end(skipped []data.Skipped) error {
	noun := samples(t.m.Spec().OfCases())
	fmt.Fprintf(t.w, "Wrote %s. Rows: %d. Skipped: %d.\n\n", plain(t.file), t.count, len(skipped))
	rows := [][]string{{"named", noun}}
	for _, class := range slices.Sorted(maps.Keys(t.named)) {
		rows = append(rows, []string{class, strconv.Itoa(t.named[class])})
	}
	printTable(t.w, rows)
	printUnfamiliar(t.w, t.unfamiliar, t.count)
	printRule(t.w, t.m)
	return nil
}

func printRule(w io.Writer, m predictor) {
	if m.Spec().Multilabel {
		printThresholds(w, m)
	} else {
		printDecision(w, m.Decision(), m.Spec().Classes)
	}
}
