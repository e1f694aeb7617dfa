package main

import (
	"context"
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
	scores, err := scoreCases(ctx, m, program, r.Split)
	if err != nil {
		return err
	}
	detections := *scores.Detections
	r.Study, err = detections.Study(ctx, e.specificity, nil)
	if r.Result = scores.WithMeans(r.Result); err == nil && cmd.Flags().Changed("against") {
		r.Against = &against{Weights: e.other}
		r.Against.Comparison, err = e.compareFindings(ctx, program, r.Split, detections)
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

func (e trainersEvaluation) compareFindings(ctx context.Context, program external.Program, split string, own metrics.Detections) (metrics.Comparison, error) {
	scores, err := e.scoreOther(ctx, program, split, func(other external.Evaluation) bool {
		return slices.EqualFunc(own.Marks, other.Detections.Marks, slices.Equal)
	})
	if err != nil {
		return metrics.Comparison{}, err
	}
	return own.Compare(ctx, *scores.Detections)
}
