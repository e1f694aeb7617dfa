package main

import (
	"cmp"
	"context"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"consilium/model"
	"consilium/model/data"
	"consilium/model/head"
	"consilium/model/metrics"
)

// A findingsEvaluation is the command evaluate for a multi-label model, once its flags are read.
type findingsEvaluation struct {
	result       evaluation
	images       *labelled
	model, other *model.Model
	specificity  float64
	predictions  string
	asJSON       bool
}

func (e findingsEvaluation) run(cmd *cobra.Command, set *data.Set) error {
	ctx, w, r := cmd.Context(), cmd.OutOrStdout(), e.result
	detections, err := e.model.Detections(ctx, set)
	if err != nil {
		return err
	}
	groups := make([]string, set.Len())
	for i := range groups {
		groups[i] = set.Site(i)
	}
	if r.Study, err = detections.Study(ctx, e.specificity, groups); err == nil && e.other != nil {
		r.Against = &against{Weights: e.images.models[1]}
		if r.Against.Comparison, err = e.images.compareFindings(ctx, detections, set, e.other); err != nil {
			err = fmt.Errorf("model %s: %w", r.Against.Weights, err)
		}
	}
	if err == nil && e.predictions != "" {
		err = predictionsFile(e.predictions).write(cmd.ErrOrStderr(), func(w io.Writer) error { return writeDetections(w, set, detections) })
	}
	if err != nil {
		return err
	}
	if e.asJSON {
		return printJSON(w, r)
	}
	fmt.Fprint(w, e.images.heading())
	r.printFindings(w, e.images.models[0], e.images.by)
	return nil
}

func (r evaluation) printFindings(w io.Writer, name, column string) {
	if printStudy(w, r.Study, column); r.Against != nil {
		fmt.Fprintln(w, "\nBoth models, on the same resamples of the same patients:")
		printFindingsAgainst(w, r.Metrics, r.Against.Comparison, name, r.Against.Weights)
	}
}

// A detector is a multi-label model, of the node's or of a trainer's.
type detector interface {
	Thresholds() []float64
	SetDetectors([]head.Detector)
}

// setFindingThreshold reads P, which is for every finding, or P:FINDING.
func setFindingThreshold(m detector, findings []string, text string) error {
	thresholds := m.Thresholds()
	p, name, named, err := parseThreshold(text, findings[0])
	if err != nil {
		return err
	}
	if named && !slices.Contains(findings, name) {
		return fmt.Errorf("the model has no finding %q; choose one of %s", name, strings.Join(findings, ", "))
	}
	detectors := make([]head.Detector, len(findings))
	for i, finding := range findings {
		if detectors[i].Threshold = thresholds[i]; !named || finding == name {
			detectors[i].Threshold = p
		}
	}
	m.SetDetectors(detectors)
	return nil
}

// compareFindings is compare for multi-label models.
func (l *labelled) compareFindings(ctx context.Context, own metrics.Detections, set *data.Set, other *model.Model) (c metrics.Comparison, err error) {
	src, err := l.open(ctx, other.Spec())
	if err != nil {
		return c, err
	}
	others, err := other.DetectionsLike(ctx, set, src.All)
	if err = errors.Join(err, src.Close()); err != nil {
		return c, err
	}
	return own.Compare(ctx, others)
}

func printFindingsAgainst(w io.Writer, own metrics.Metrics, c metrics.Comparison, name, other string) {
	rows := [][]string{{"AUC of", name, other, "difference", "95% interval"}}
	for i, class := range own.Classes {
		if d, defined := c.Differences[class.Name]; defined {
			rows = append(rows, []string{class.Name, metrics.Text(class.AUC), metrics.Text(c.Other.Classes[i].AUC), fmt.Sprintf("%+.3f", d.Value), d.Interval.String()})
		}
	}
	if own.HasAUC() {
		rows = append(rows, []string{"(mean)", threePlaces(own.AUC), threePlaces(c.Other.AUC), fmt.Sprintf("%+.3f", own.AUC-c.Other.AUC), "-"})
	}
	printTable(w, rows)
}

// writeDetections is writePredictions with each finding's label too, which is empty where it is unknown. Its probabilities lose no digit, so that they rank alike.
func writeDetections(w io.Writer, set predicted, d metrics.Detections) error {
	header := slices.Clone(predictionColumns)
	for _, finding := range d.Findings {
		header = append(header, inert("label_"+finding), inert("p_"+finding))
	}
	rows := [][]string{header}
	for i, probabilities := range d.Probabilities {
		var present, named, cells []string
		for finding, p := range probabilities {
			if d.Marks[i][finding] == head.Present {
				present = append(present, d.Findings[finding])
			}
			if p > d.Thresholds[finding] {
				named = append(named, d.Findings[finding])
			}
			cells = append(cells, map[int8]string{head.Absent: "0", head.Present: "1"}[d.Marks[i][finding]], strconv.FormatFloat(p, 'f', -1, 64))
		}
		list := func(findings []string) string { return inert(cmp.Or(strings.Join(findings, "|"), noFinding)) }
		rows = append(rows, append([]string{inert(set.Name(i)), inert(set.Patient(i)), list(present), list(named)}, cells...))
	}
	return csv.NewWriter(w).WriteAll(rows)
}
