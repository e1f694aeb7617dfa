package model

import (
	"context"
	"fmt"
	"slices"

	"gorgonia.org/tensor"

	"consilium/model/data"
	"consilium/model/metrics"
)

// evaluatePixels bounds one batch, and so both memory and the wait after a cancellation.
const evaluatePixels = 32 * 32 * 32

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
	if set.Size() != spec.Size || set.Channels() != spec.Channels || !slices.Equal(set.Classes(), spec.Classes) {
		return nil, fmt.Errorf("the images are %d px with %d channels and classes %q, but the model takes %d px with %d and %q; open the data with the model's settings",
			set.Size(), set.Channels(), set.Classes(), spec.Size, spec.Channels, spec.Classes)
	}
	values, classes := spec.Size*spec.Size*spec.Channels, len(spec.Classes)
	batch := max(evaluatePixels/(spec.Size*spec.Size), 8)
	buffer := make([]float32, batch*values)
	outcomes := make([]metrics.Outcome, 0, set.Len())
	for first := 0; first < set.Len(); first += batch {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		count := min(batch, set.Len()-first)
		for i := range count {
			if err := set.Image(first+i, buffer[i*values:]); err != nil {
				return nil, err
			}
		}
		images := tensor.New(tensor.WithShape(count, spec.Size, spec.Size, spec.Channels), tensor.WithBacking(buffer[:count*values]))
		probabilities, err := m.Predict(images)
		if err != nil {
			return nil, err
		}
		for i := range count {
			outcomes = append(outcomes, metrics.NewOutcome(set.Label(first+i), probabilities.Float32s()[i*classes:(i+1)*classes]))
		}
	}
	return outcomes, nil
}
