package xai

import (
	"errors"
	"math/rand/v2"
	"slices"
)

// deletionSteps is the number of equal steps in which an image is removed.
const deletionSteps = 8

var errDiverged = errors.New("the model's output is not a number; its weights are damaged or its training diverged, so use another checkpoint")

// A finding is one image's heat map, with its scores.
type finding struct {
	class        int
	probability  float64
	heat         grid
	deletion     float64
	faithfulness float64
}

// examine maps one image for a class, or for the predicted class if that is negative, and scores
// the map against the mean of some controls: the same cells, shuffled.
func examine(net network, image []float32, class, controls int, random *rand.Rand) (finding, error) {
	spec := net.Spec()
	removed := blurred(image, spec.Size, spec.Channels)
	// Every curve starts and ends at the same two images.
	ends, err := predict(net, slices.Concat(image, removed))
	if err != nil {
		return finding{}, err
	}
	if class < 0 {
		class = slices.Index(ends[0], slices.Max(ends[0]))
	}
	heat, err := gradCAM(net, image, class)
	if err != nil {
		return finding{}, err
	}
	f := finding{class: class, probability: float64(ends[0][class]), heat: heat}
	if heat.flat() {
		// With no order to remove pixels in, the map gets the worst area and no credit over chance.
		f.deletion = 1
		return f, nil
	}
	area := func(heat grid) (float64, error) {
		steps, err := predict(net, deletions(image, removed, heat.hottestFirst(spec.Size, random)))
		sum := float64(ends[0][class]+ends[1][class]) / 2
		for _, probabilities := range steps {
			sum += float64(probabilities[class])
		}
		return sum / deletionSteps, err
	}
	if f.deletion, err = area(heat); err != nil {
		return finding{}, err
	}
	for range controls {
		control, err := area(heat.shuffled(random))
		if err != nil {
			return finding{}, err
		}
		f.faithfulness += (control - f.deletion) / float64(controls)
	}
	return f, nil
}

// blurred is what stands in for removed pixels. A flat fill would add edges, and black is a signal
// of its own: in an X-ray or a CT slice it means air. Three box blurs each way come close to a
// Gaussian whose deviation is an eighth of the side.
func blurred(image []float32, size, channels int) []float32 {
	radius := size / 8
	result := slices.Clone(image)
	sums := make([]float64, size+1)
	boxBlur := func(line []float32, stride int) {
		for i := range size {
			sums[i+1] = sums[i] + float64(line[i*stride])
		}
		for i := range size {
			from, to := max(i-radius, 0), min(i+radius+1, size)
			line[i*stride] = float32((sums[to] - sums[from]) / float64(to-from))
		}
	}
	for range 3 {
		for line := range size * channels {
			boxBlur(result[line/channels*size*channels+line%channels:], channels)
		}
		for column := range size * channels {
			boxBlur(result[column:], size*channels)
		}
	}
	return result
}

// deletions returns the images between the whole one and the wholly removed one.
func deletions(image, removed []float32, order []int) []float32 {
	channels := len(image) / len(order)
	current := slices.Clone(image)
	steps := make([]float32, 0, (deletionSteps-1)*len(image))
	for step := range deletionSteps - 1 {
		for _, pixel := range order[step*len(order)/deletionSteps : (step+1)*len(order)/deletionSteps] {
			copy(current[pixel*channels:(pixel+1)*channels], removed[pixel*channels:])
		}
		steps = append(steps, current...)
	}
	return steps
}

// predict returns each image's class probabilities.
func predict(net network, images []float32) ([][]float32, error) {
	output, err := net.Predict(batchOf(net.Spec(), images))
	if err != nil {
		return nil, err
	}
	probabilities := slices.Clone(output.Float32s())
	if slices.ContainsFunc(probabilities, func(p float32) bool { return !(p >= 0 && p <= 1) }) {
		return nil, errDiverged
	}
	return slices.Collect(slices.Chunk(probabilities, output.Shape()[1])), nil
}
