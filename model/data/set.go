// Package data reads labelled images into memory, at the size that a model takes.
package data

import (
	"image"
	"slices"
)

// A Set is a list of labelled square images, held as 8-bit pixels. Once built, it is safe for
// concurrent reads.
type Set struct {
	classes  []string
	size     int
	channels int
	samples  []sample
}

type sample struct {
	name   string
	label  int
	pixels pixels
}

// NewSet returns an empty set of images with the given side and 1 or 3 channels.
func NewSet(classes []string, size, channels int) *Set {
	return &Set{classes: slices.Clone(classes), size: size, channels: channels}
}

// Add resizes and converts img, and appends it. label is an index into Classes.
func (s *Set) Add(name string, label int, img image.Image) {
	s.samples = append(s.samples, sample{name, label, resize(img, s.size, s.channels)})
}

// Len returns the number of images.
func (s *Set) Len() int { return len(s.samples) }

// Label returns the class of image i, as an index into Classes.
func (s *Set) Label(i int) int { return s.samples[i].label }

// Name says where image i came from.
func (s *Set) Name(i int) string { return s.samples[i].name }

// Classes returns the class names in label order.
func (s *Set) Classes() []string { return slices.Clone(s.classes) }

// Size returns the side of every image, in pixels.
func (s *Set) Size() int { return s.size }

// Channels returns 1 for grey and 3 for colour.
func (s *Set) Channels() int { return s.channels }

// Counts returns the number of images in each class.
func (s *Set) Counts() []int {
	counts := make([]int, len(s.classes))
	for _, sample := range s.samples {
		counts[sample.label]++
	}
	return counts
}

// Image writes image i to dst, as [Size, Size, Channels] values from 0 to 1.
func (s *Set) Image(i int, dst []float32) {
	s.samples[i].pixels.floats(dst[:s.size*s.size*s.channels])
}

// Subset returns the images at the given indices, in that order. It shares their pixels with s.
func (s *Set) Subset(indices []int) *Set {
	subset := NewSet(s.classes, s.size, s.channels)
	subset.samples = make([]sample, len(indices))
	for to, from := range indices {
		subset.samples[to] = s.samples[from]
	}
	return subset
}
