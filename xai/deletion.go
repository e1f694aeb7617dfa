package xai

import (
	"cmp"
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
	removed := background(image, spec.Channels)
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
		steps, err := predict(net, deletions(image, removed, hottestFirst(heat, spec.Size, random)))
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
		control, err := area(shuffled(heat, random))
		if err != nil {
			return finding{}, err
		}
		f.faithfulness += (control - f.deletion) / float64(controls)
	}
	return f, nil
}

// background is what stands in for a removed pixel: the image's mean colour. Black would be a
// signal of its own, as it means air in an X-ray or a CT slice.
func background(image []float32, channels int) []float32 {
	sums := make([]float64, channels)
	for i, v := range image {
		sums[i%channels] += float64(v)
	}
	removed := make([]float32, len(image))
	for i := range removed {
		removed[i] = float32(sums[i%channels] / float64(len(image)/channels))
	}
	return removed
}

func shuffled(heat grid, random *rand.Rand) grid {
	heat.cells = slices.Clone(heat.cells)
	random.Shuffle(len(heat.cells), func(i, j int) { heat.cells[i], heat.cells[j] = heat.cells[j], heat.cells[i] })
	return heat
}

// hottestFirst orders an image's pixels by heat. Much of a map is often exactly zero. Those pixels
// go cell by cell in a random order, so that neither their place nor speckle decides the score.
func hottestFirst(heat grid, size int, random *rand.Rand) []int {
	cellRank := random.Perm(len(heat.cells))
	order, values, ties := make([]int, size*size), make([]float32, size*size), make([]int, size*size)
	for i := range order {
		x, y := i%size, i/size
		order[i], values[i] = i, heat.at(x, y, size, size)
		ties[i] = cellRank[y*heat.height/size*heat.width+x*heat.width/size]
	}
	slices.SortFunc(order, func(a, b int) int {
		return cmp.Or(cmp.Compare(values[b], values[a]), ties[a]-ties[b], a-b)
	})
	return order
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
