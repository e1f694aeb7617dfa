package main

import (
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"unicode"

	"github.com/spf13/cobra"

	"consilium/model/metrics"
)

// maxConfusionShown is the most classes whose confusion matrix still fits a terminal.
const maxConfusionShown = 12

// checkedWriter keeps the first error of a command's many prints, and writes nothing after it.
type checkedWriter struct {
	io.Writer
	err error
}

func (w *checkedWriter) Write(p []byte) (n int, err error) {
	if w.err == nil {
		n, w.err = w.Writer.Write(p)
	}
	return n, w.err
}

func jsonFlag(cmd *cobra.Command) *bool {
	return cmd.Flags().Bool("json", false, "print the result as one JSON object")
}

func printJSON(w io.Writer, v any) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(v)
}

// plain escapes whatever in a class or file name a terminal would obey instead of show.
func plain(s string) string {
	var b strings.Builder
	for _, r := range s {
		if unicode.In(r, unicode.Cc, unicode.Bidi_Control, unicode.Zl, unicode.Zp) {
			b.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		} else {
			b.WriteRune(r)
		}
	}
	return b.String()
}

// printTable prints rows in aligned columns. Cells may hold users' names.
func printTable(w io.Writer, rows [][]string) {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		cells := make([]string, len(row))
		for i, cell := range row {
			cells[i] = plain(cell)
		}
		fmt.Fprintln(table, strings.Join(cells, "\t"))
	}
	_ = table.Flush() // a checkedWriter keeps the error
}

func threePlaces(v float64) string { return strconv.FormatFloat(v, 'f', 3, 64) }

func legible(m *metrics.Metrics) bool { return m != nil && m.Legible() }

// leading is the few scores that a line or a table has room for.
func leading(m *metrics.Metrics) []metrics.Score {
	switch {
	case !legible(m):
		return nil
	case m.Classifies():
		return append([]metrics.Score{{Name: "accuracy", Value: m.Accuracy}, {Name: "macro-F1", Value: m.MacroF1}}, m.Others()...)
	}
	return m.Others()
}

// scoreColumns heads a table of several models' leading scores, and returns what fills a row.
func scoreColumns(all []*metrics.Metrics) (names []string, cells func(*metrics.Metrics) []string) {
	for _, m := range all {
		for _, score := range leading(m) {
			if !slices.Contains(names, score.Name) {
				names = append(names, score.Name)
			}
		}
	}
	if names == nil {
		names = []string{"accuracy", "macro-F1"}
	}
	return names, func(m *metrics.Metrics) []string {
		row := slices.Repeat([]string{"-"}, len(names))
		for _, score := range leading(m) {
			row[slices.Index(names, score.Name)] = threePlaces(score.Value)
		}
		return row
	}
}

// printMetrics prints the overall scores, each class's scores and the confusion matrix.
func printMetrics(w io.Writer, m metrics.Metrics) {
	for _, name := range slices.Sorted(maps.Keys(m.Means)) {
		fmt.Fprintf(w, "Mean %s %.3f.\n", name, m.Means[name])
	}
	if len(m.Classes) == 0 {
		return
	}
	if m.Noise > 0 {
		fmt.Fprintf(w, "For privacy, each protected patient or image counts once, and each count of the matrix has noise of ±%.0f. There is no loss, and an AUC only for two classes.\n", m.Noise)
	} else if m.Noised {
		fmt.Fprintln(w, "Each site has moved its counts by an image or two, so that no other sum gives them away.")
	}
	if m.Multilabel() {
		printFindingScores(w, m)
		return
	}
	rows := [][]string{{"class", "images", "sensitivity", "specificity", "precision", "F1"}}
	present := 0
	for i, class := range m.Classes {
		images := m.Images(i)
		row := []string{class.Name, strconv.Itoa(images), "-", "-", threePlaces(class.Precision), threePlaces(class.F1)}
		if images > 0 {
			present++
			row[2] = threePlaces(class.Sensitivity)
		}
		if images < m.Count {
			row[3] = threePlaces(class.Specificity)
		}
		rows = append(rows, row)
	}
	auc, loss := aucText(m), ""
	if present < 2 {
		auc = "undefined (it needs two classes)"
	} else if len(m.Classes) == 2 && !m.HasAUC() {
		auc = "hidden by the privacy noise"
	}
	if m.Noise == 0 { // a private sum has none
		loss = ", loss " + threePlaces(m.Loss)
	}
	fmt.Fprintf(w, "Accuracy %.3f on %d images; always naming the commonest class scores %.3f.\n", m.Accuracy, m.Count, m.MajorityAccuracy)
	fmt.Fprintf(w, "AUC %s, macro-F1 %.3f%s.\n\n", auc, m.MacroF1, loss)
	printTable(w, rows)
	if len(m.Classes) <= maxConfusionShown {
		fmt.Fprintln(w)
		printTable(w, confusionRows(m))
	}
	printTables(w, namedModel{"the model", m})
}

func confusionRows(m metrics.Metrics) [][]string {
	rows := [][]string{{`true \ predicted`}}
	for i, class := range m.Classes {
		rows[0] = append(rows[0], class.Name)
		row := []string{class.Name}
		for _, n := range m.Confusion[i] {
			row = append(row, strconv.Itoa(n))
		}
		rows = append(rows, row)
	}
	return rows
}
