package xai

import (
	"errors"
	"math/rand/v2"
	"slices"
)

// deletionSteps is the number of equal steps in which an image is removed.
const deletionSteps = 8

var errDiverged = errors.New("the model's output is not a number; its weights are damaged or its training diverged, so use another checkpoint")

// keptShare of the pixels, the hottest, stay for the increase in confidence.
const keptShare = 0.2

// A Map is one image's heat map for one class, with its scores. Its fields are a stored format.
type Map struct {
	Image       int     `cbor:"1,keyasint"` // its index, if it is of a set
	Class       int     `cbor:"2,keyasint"` // an index into the model's classes
	Probability float64 `cbor:"3,keyasint"`
	// These are as in Summary.
	DeletionAUC          float64 `cbor:"4,keyasint"`
	Faithfulness         float64 `cbor:"5,keyasint"`
	IncreaseInConfidence float64 `cbor:"6,keyasint"`
	// Cells run from 0 to 1, row by row, Width to a row.
	Width int       `cbor:"7,keyasint"`
	Cells []float32 `cbor:"8,keyasint"`
	// Slice is the one that was mapped, if the image is a case. It is an index into Set.Case.
	Slice int `cbor:"9,keyasint,omitempty"`
}

func (m Map) grid() grid { return grid{m.Width, len(m.Cells) / m.Width, m.Cells} }

// Blank reports whether no part of the image speaks for the class more than another.
func (m Map) Blank() bool { return m.grid().flat() }

// Sound reports whether a map that was stored can be drawn.
func (m Map) Sound() bool { return m.Width > 0 && len(m.Cells) >= m.Width && m.Class >= 0 }

// examine maps one image for a class, or for the predicted class if that is negative, and scores
// the map against the mean of some controls: the same cells, shuffled.
func examine(net network, image []float32, class int, method string, controls int, random *rand.Rand) (Map, error) {
	spec := net.Spec()
	removed := blurred(image, spec.Size, spec.Channels)
	// Every curve starts and ends at the same two images.
	ends, err := predict(net, slices.Concat(image, removed))
	if err != nil {
		return Map{}, err
	}
	if class < 0 {
		class = slices.Index(ends[0], slices.Max(ends[0]))
	}
	heat, err := heatMap(net, image, class, method)
	if err != nil {
		return Map{}, err
	}
	f := Map{Class: class, Probability: float64(ends[0][class]), Width: heat.width, Cells: heat.cells}
	if heat.flat() {
		// With no order to remove pixels in, the map gets the worst area and no credit over chance.
		f.DeletionAUC = 1
		return f, nil
	}
	// One batch holds the map's steps, each control's, and the image that keeps only the hottest pixels.
	order := heat.hottestFirst(spec.Size, random)
	batch := deletions(image, removed, order)
	for range controls {
		batch = append(batch, deletions(image, removed, heat.shuffled(random).hottestFirst(spec.Size, random))...)
	}
	for _, pixel := range order[:int(keptShare*float64(len(order)))] {
		copy(removed[pixel*spec.Channels:][:spec.Channels], image[pixel*spec.Channels:])
	}
	steps, err := predict(net, append(batch, removed...))
	if err != nil {
		return Map{}, err
	}
	area := func(curve int) float64 {
		sum := float64(ends[0][class]+ends[1][class]) / 2
		for _, probabilities := range steps[curve*(deletionSteps-1):][:deletionSteps-1] {
			sum += float64(probabilities[class])
		}
		return sum / deletionSteps
	}
	f.DeletionAUC, f.IncreaseInConfidence = area(0), float64(steps[len(steps)-1][class]-ends[1][class])
	for control := range controls {
		f.Faithfulness += (area(1+control) - f.DeletionAUC) / float64(controls)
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
