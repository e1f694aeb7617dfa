package main

import (
	"encoding/json"
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"
	"unicode"

	"github.com/spf13/cobra"

	"consilium/model"
)

// maxConfusionShown is the most classes whose confusion matrix still fits a terminal.
const maxConfusionShown = 12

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
	_ = table.Flush() // as with Fprintln, there is nowhere to report a closed terminal
}

func threePlaces(v float64) string { return strconv.FormatFloat(v, 'f', 3, 64) }

// printMetrics prints the overall scores, each class's scores and the confusion matrix.
func legible(m *model.Metrics) bool { return m != nil && m.Legible() }

func printMetrics(w io.Writer, m model.Metrics) {
	if m.Noise > 0 {
		fmt.Fprintf(w, "For privacy, a patient counts once, and each count of the matrix has noise of ±%.0f. There is no loss, and an AUC only for two classes.\n", m.Noise)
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
	auc := threePlaces(m.AUC)
	if present < 2 {
		auc = "undefined (it needs two classes)"
	}
	fmt.Fprintf(w, "Accuracy %.3f on %d images; always naming the commonest class scores %.3f.\n", m.Accuracy, m.Count, m.MajorityAccuracy)
	fmt.Fprintf(w, "AUC %s, macro-F1 %.3f, loss %.3f.\n\n", auc, m.MacroF1, m.Loss)
	printTable(w, rows)
	if len(m.Classes) <= maxConfusionShown {
		fmt.Fprintln(w)
		printTable(w, confusionRows(m))
	}
}

func confusionRows(m model.Metrics) [][]string {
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
