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

	"consilium/model/head"
	"consilium/model/metrics"
)

// printResult is the brief form, which follows the scores by image.
func printResult(w io.Writer, r metrics.Result) {
	if printPatients(w, r); r.Calibration != nil {
		fmt.Fprintln(w, r.Calibration.Sentence())
	}
}

func printPatients(w io.Writer, r metrics.Result) {
	if r.Patients == nil {
		return
	}
	fmt.Fprintf(w, "\n%s\n", strings.Join(r.Sentences(), "\n"))
	printTable(w, r.DiagnosticTable())
}

func printStudy(w io.Writer, s metrics.Study, column string) {
	printMetrics(w, s.Metrics)
	printPatients(w, s.Result)
	if s.Calibration != nil && !s.Multilabel() { // whose table has it
		printCalibration(w, *s.Calibration)
	}
	if len(s.AtSpecificity) > 0 {
		rows := [][]string{{"class", "named above", "specificity", "sensitivity", "95% interval"}}
		for _, p := range s.AtSpecificity {
			rows = append(rows, []string{p.Class, fmt.Sprintf("%.4g", p.Threshold), threePlaces(p.Specificity), threePlaces(p.Sensitivity), p.Interval.String()})
		}
		fmt.Fprintln(w, "\nAt the chosen --specificity, with thresholds fitted to these very images:")
		printTable(w, rows)
	}
	if len(s.Groups) > 0 {
		rows := [][]string{{column, "images", "accuracy", "AUC", "macro-F1"}}
		for _, g := range s.Groups {
			rows = append(rows, []string{cmp.Or(g.Value, "(empty)"), strconv.Itoa(g.Count), threePlaces(g.Accuracy), aucText(g.Metrics), threePlaces(g.MacroF1)})
		}
		fmt.Fprintln(w)
		printTable(w, rows)
	}
}

func printCalibration(w io.Writer, c metrics.Calibration) {
	fmt.Fprintf(w, "\nConfidence and accuracy differ by %.3f on average (expected calibration error). The Brier score is %.3f.\n", c.Error, c.Brier)
	rows, shown := [][]string{{"calibration of", "slope", "intercept", "observed over expected"}}, c.Classes
	if len(shown) > 2 {
		shown = append(slices.Clone(shown), metrics.ClassCalibration{Name: "(the likeliest)", WeakCalibration: c.WeakCalibration})
	}
	for _, class := range shown {
		rows = append(rows, []string{class.Name, metrics.Text(class.Slope), metrics.Text(class.Intercept), metrics.Text(class.ObservedOverExpected)})
	}
	printTable(w, append(rows, []string{"(if perfect)", "1", "0", "1"}))
}

// printDecision is silent for a model that names the likeliest class.
func printDecision(w io.Writer, d *head.Decision, classes []string) {
	switch {
	case d == nil:
	case d.Threshold > 0:
		fmt.Fprintf(w, "\nThe decision rule (%s) names %s above a probability of %.4g.\n", plain(d.Rule), plain(classes[d.Class]), d.Threshold)
	default:
		fmt.Fprintf(w, "\nThe decision rule (%s) names the class whose probability is highest against its prevalence in training.\n", plain(d.Rule))
	}
}

// printAgainst calls the two models by the column headings that it is given.
func printAgainst(w io.Writer, own metrics.Metrics, c metrics.Comparison, name, other string) {
	rows := [][]string{{"", name, other, "difference", "95% interval"}}
	for i, f := range own.Leading() {
		if d, defined := c.Differences[f.Key]; defined {
			rows = append(rows, []string{f.Name, threePlaces(f.Value), threePlaces(c.Other.Leading()[i].Value), fmt.Sprintf("%+.3f", d.Value), d.Interval.String()})
		}
	}
	printTable(w, rows)
	corrects := func(errors metrics.Corrections, maker, corrector string) {
		if errors.Count == 0 {
			fmt.Fprintf(w, "%s makes no error.\n", plain(maker))
		} else {
			fmt.Fprintf(w, "%s corrects %d of the %d errors of %s (%.0f%%).\n", plain(corrector), errors.Corrected, errors.Count, plain(maker), 100*errors.Share)
		}
	}
	corrects(c.OtherErrors, other, name)
	corrects(c.Errors, name, other)
}

func aucText(m metrics.Metrics) string {
	if !m.HasAUC() {
		return "-"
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

// predicted is what a table of predictions says of its cases.
type predicted interface {
	Classes() []string
	Name(i int) string
	Patient(i int) string
	Label(i int) int
}

func writePredictions(w io.Writer, set predicted, outcomes []metrics.Outcome) error {
	classes, header := set.Classes(), slices.Clone(predictionColumns)
	for _, class := range classes {
		header = append(header, inert("p_"+class))
	}
	rows := [][]string{header}
	for i, o := range outcomes {
		row := []string{inert(set.Name(i)), inert(set.Patient(i)), inert(classes[set.Label(i)]), inert(classes[o.Predicted])}
		for _, v := range o.Scores {
			row = append(row, strconv.FormatFloat(v, 'f', 6, 64))
		}
		rows = append(rows, row)
	}
	return csv.NewWriter(w).WriteAll(rows)
}
