// Package xai draws heat maps of what a model looked at, and scores how faithful they are.
package xai

import (
	"fmt"
	"image"
	"math"
	"slices"
	"strings"

	"gorgonia.org/tensor"

	"consilium/model"
)

// The methods that make a map.
const (
	GradCAM         = "gradcam"
	GradCAMPlusPlus = "gradcam++"
	Rollout         = "rollout"
)

// Methods lists them.
var Methods = []string{GradCAM, GradCAMPlusPlus, Rollout}

// CheckMethod refuses a method that the model has nothing for.
func CheckMethod(method string, spec model.Spec) error {
	switch {
	case !slices.Contains(Methods, method):
		return fmt.Errorf("there is no method %q; choose one of %s", method, strings.Join(Methods, ", "))
	case method == Rollout && !spec.HasViT():
		return fmt.Errorf("rollout follows a ViT's attention, and %s has none; choose gradcam or gradcam++", spec.Name)
	}
	return nil
}

// A network is what an explanation needs of a model.
type network interface {
	Spec() model.Spec
	Predict(images *tensor.Dense) (*tensor.Dense, error)
	Saliency(images *tensor.Dense, classes []int) ([]model.Branch, error)
	Attention(image *tensor.Dense) (*tensor.Dense, error)
}

// heatMap is the mean of the branches' maps, each scaled to its own peak, on the finest of their grids.
func heatMap(net network, pixels []float32, class int, method string) (grid, error) {
	input := batchOf(net.Spec(), pixels)
	branches, err := net.Saliency(input, []int{class})
	if err != nil {
		return grid{}, err
	}
	var maps []grid
	for _, b := range branches {
		if method != Rollout || !b.Tokens {
			maps = append(maps, gradCAM(b, method == GradCAMPlusPlus))
			continue
		}
		attention, err := net.Attention(input)
		if err != nil {
			return grid{}, err
		}
		maps = append(maps, rollout(attention))
	}
	if len(maps) == 1 {
		return maps[0], nil
	}
	finest := slices.MaxFunc(maps, func(a, b grid) int { return a.width - b.width })
	sums := make([]float64, len(finest.cells))
	for _, m := range maps {
		cells := m.cells
		if m.width != finest.width {
			cells = nil
			for _, row := range m.enlarged(image.Pt(finest.width, finest.height)) {
				cells = append(cells, row...)
			}
		}
		for i, hottest := 0, slices.Max(cells); i < len(cells) && hottest > 0; i++ {
			sums[i] += float64(cells[i] / hottest)
		}
	}
	return scaled(finest.width, sums), nil
}

// gradCAM weights each feature map by its gradient, and cuts their sum off below zero (Selvaraju et al. 2017).
// With plusPlus only positive gradients count, and a feature that is active all over counts for less (Chattopadhay et al. 2018).
func gradCAM(b model.Branch, plusPlus bool) grid {
	const stabiliser = 1e-6        // as in the grad-cam package
	shape := b.Activations.Shape() // [1, height, width, features]
	weights, totals := make([]float64, shape[3]), make([]float64, shape[3])
	for i, activation := range b.Activations.Float32s() {
		totals[i%len(totals)] += float64(activation)
	}
	for i, gradient := range b.Gradients.Float32s() {
		feature, g := i%len(weights), float64(gradient)
		if plusPlus {
			g = max(g, 0)
			g *= g * g / (2*g*g + totals[feature]*g*g*g + stabiliser)
		}
		weights[feature] += g
	}
	sums := make([]float64, shape[1]*shape[2])
	for i, activation := range b.Activations.Float32s() {
		sums[i/len(weights)] += weights[i%len(weights)] * float64(activation)
	}
	return scaled(shape[2], sums)
}

// rollout follows the class token's attention back through the layers, with half of each token going
// round by the residual (Abnar and Zuidema 2020). It is the same for every class.
func rollout(attention *tensor.Dense) grid {
	tokens := attention.Shape()[1]
	share := make([]float64, tokens)
	share[0] = 1
	for _, layer := range slices.Backward(slices.Collect(slices.Chunk(attention.Float32s(), tokens*tokens))) {
		earlier := make([]float64, tokens)
		for query, part := range share {
			earlier[query] += part / 2
			for key, weight := range layer[query*tokens:][:tokens] {
				earlier[key] += part / 2 * float64(weight)
			}
		}
		share = earlier
	}
	return scaled(int(math.Sqrt(float64(tokens-1))), share[1:])
}

// scaled makes a grid that peaks at one. A NaN anywhere makes the maximum NaN, and leaves it blank.
func scaled(width int, values []float64) grid {
	heat := grid{width, len(values) / width, make([]float32, len(values))}
	if hottest := slices.Max(values); hottest > 0 && !math.IsInf(hottest, 1) {
		for i, v := range values {
			heat.cells[i] = float32(max(v, 0) / hottest)
		}
	}
	return heat
}

func batchOf(spec model.Spec, values []float32) *tensor.Dense {
	count := len(values) / (spec.Size * spec.Size * spec.Channels)
	return tensor.New(tensor.WithShape(count, spec.Size, spec.Size, spec.Channels), tensor.WithBacking(values))
}
