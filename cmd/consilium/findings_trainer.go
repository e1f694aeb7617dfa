package main

import (
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/spf13/cobra"

	"consilium/model/external"
	"consilium/model/metrics"
)

// runFindings is run for a multi-label model.
func (e trainersEvaluation) runFindings(cmd *cobra.Command, m *external.Model, program external.Program, r evaluation) error {
	ctx, w := cmd.Context(), cmd.OutOrStdout()
	if cmd.Flags().Changed("threshold") {
		if err := setFindingThreshold(m, m.ClassNames(), e.threshold); err != nil {
			return usageError(err)
		}
	}
	scores, err := m.Evaluate(ctx, program, r.Split)
	if err != nil {
		return err
	}
	if scores.Metrics.Count == 0 {
		return fmt.Errorf("the trainer has no %s cases; check its data, or choose another --split", r.Split)
	}
	detections := *scores.Detections
	r.Study, err = detections.Study(ctx, e.specificity, nil)
	if r.Result = scores.WithMeans(r.Result); err == nil && cmd.Flags().Changed("against") {
		r.Against = &against{Weights: e.other}
		r.Against.Comparison, err = e.compareFindings(cmd, program, r.Split, detections)
	}
	if cases := (trainersCases{scores, m.ClassNames(), r.Split}); err == nil && e.predictions != "" {
		err = predictionsFile(e.predictions).write(cmd.ErrOrStderr(), func(w io.Writer) error { return writeDetections(w, cases, detections) })
	}
	if err != nil {
		return err
	}
	if e.asJSON {
		return printJSON(w, r)
	}
	fmt.Fprintf(w, "On the trainer's %s cases:\n", r.Split)
	r.printFindings(w, e.weights, "")
	return nil
}

func (e trainersEvaluation) compareFindings(cmd *cobra.Command, program external.Program, split string, own metrics.Detections) (c metrics.Comparison, err error) {
	other, err := external.Load(e.other)
	if err != nil {
		return c, err
	}
	scores, err := other.Evaluate(cmd.Context(), program, split) // which the trainer refuses unless it has the same findings
	if err != nil {
		return c, fmt.Errorf("model %s: %w", e.other, err)
	}
	if !slices.EqualFunc(own.Marks, scores.Detections.Marks, slices.Equal) {
		return c, errors.New("the trainer gave other cases the second time; have it score them in one order, with no shuffling")
	}
	return own.Compare(cmd.Context(), *scores.Detections)
}
