// Package xai draws heat maps of what a model looked at, and scores how faithful they are.
package xai

import (
	"math"
	"slices"

	"gorgonia.org/tensor"

	"consilium/model"
)

// A network is what an explanation needs of a model.
type network interface {
	Spec() model.Spec
	Predict(images *tensor.Dense) (*tensor.Dense, error)
	Saliency(images *tensor.Dense, classes []int) (activations, gradients *tensor.Dense, err error)
}

// gradCAM returns the map of one image for one class (Selvaraju et al. 2017): the feature maps,
// each weighted by the mean of its gradient, summed and cut off below zero.
func gradCAM(net network, image []float32, class int) (grid, error) {
	activations, gradients, err := net.Saliency(batchOf(net.Spec(), image), []int{class})
	if err != nil {
		return grid{}, err
	}
	shape := activations.Shape() // [1, height, width, features]
	heat := grid{width: shape[2], height: shape[1]}
	weights := make([]float64, shape[3])
	for cell := range slices.Chunk(gradients.Float32s(), len(weights)) {
		for feature, gradient := range cell {
			weights[feature] += float64(gradient)
		}
	}
	var sums []float64
	for cell := range slices.Chunk(activations.Float32s(), len(weights)) {
		var sum float64
		for feature, activation := range cell {
			sum += weights[feature] * float64(activation)
		}
		sums = append(sums, max(sum, 0))
	}
	heat.cells = make([]float32, len(sums))
	// A NaN anywhere makes the maximum NaN, and leaves the map blank.
	if hottest := slices.Max(sums); hottest > 0 && !math.IsInf(hottest, 1) {
		for i, sum := range sums {
			heat.cells[i] = float32(sum / hottest)
		}
	}
	return heat, nil
}

func batchOf(spec model.Spec, values []float32) *tensor.Dense {
	count := len(values) / (spec.Size * spec.Size * spec.Channels)
	return tensor.New(tensor.WithShape(count, spec.Size, spec.Size, spec.Channels), tensor.WithBacking(values))
}
