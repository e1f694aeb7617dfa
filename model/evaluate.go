package model

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"consilium/model/data"
	"consilium/model/internal/nn"
	"consilium/model/metrics"
)

// casesAtOnce bounds the features that scoring holds.
const casesAtOnce = 4096

// Evaluate scores the model on a set. The metrics hold the exact AUC; the tally is for summing
// with other sites'. An empty set gives zeros.
func (m *Model) Evaluate(ctx context.Context, set *data.Set) (metrics.Metrics, metrics.Tally, error) {
	outcomes, err := m.Outcomes(ctx, set)
	if err != nil {
		return metrics.Metrics{}, metrics.Tally{}, err
	}
	scores, tally := metrics.Measure(outcomes, m.spec.Classes)
	return scores, tally, nil
}

// Outcomes predicts each image of a set, in the set's order.
func (m *Model) Outcomes(ctx context.Context, set *data.Set) ([]metrics.Outcome, error) {
	spec := m.Spec()
	if spec.Multilabel {
		return nil, errors.New("the model names several findings, and this takes one that names a class; choose a model of task=classify")
	}
	if set.Size() != spec.Size || set.Channels() != spec.Channels || !slices.Equal(set.Classes(), spec.Classes) {
		return nil, fmt.Errorf("the images are %d px with %d channels and classes %q, but the model takes %d px with %d and %q; open the data with the model's settings",
			set.Size(), set.Channels(), set.Classes(), spec.Size, spec.Channels, spec.Classes)
	}
	outcomes, probabilities := make([]metrics.Outcome, 0, set.Len()), make([]float32, len(spec.Classes))
	for part := range slices.Chunk(slices.Sorted(slices.Values(slices.Concat(set.Units()...))), casesAtOnce) {
		cases, err := m.Cases(ctx, set.Subset(part), nil)
		if err != nil {
			return nil, err
		}
		for i, logits := range cases.Logits {
			nn.Softmax(probabilities, logits)
			outcomes = append(outcomes, m.Outcome(cases.Labels[i], probabilities))
		}
	}
	return outcomes, nil
}
