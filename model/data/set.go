// Package data reads labelled images, splits them by patient, and serves them at the size that a model takes.
package data

import (
	"image"
	"slices"
	"sync"
)

// A Set is a list of labelled square images. Once built, it is safe for concurrent reads.
type Set struct {
	classes  []string
	size     int
	channels int
	clahe    float64
	samples  []sample

	multilabel bool
}

type sample struct {
	name, patient, site string
	report              string
	label               int
	marks               string // of a multi-label image
	named               part   // by the data itself
	frame               *frame
	alter               Alteration
}

// An Alteration changes a square image in place. It has one or three bytes a pixel.
type Alteration func(pixels []byte, size int)

// NewSet returns an empty set in memory, with the options' classes, size, channels and CLAHE.
func NewSet(o Options) *Set {
	return &Set{classes: slices.Clone(o.Classes), size: o.Size, channels: o.Channels, clahe: o.CLAHE, multilabel: o.Multilabel}
}

// Add resizes and converts img, and appends it. label is an index into Classes.
func (s *Set) Add(name string, label int, img image.Image) {
	s.samples = append(s.samples, sample{name: name, label: label, frame: &frame{held: resize(img, s.size, s.channels)}})
}

// Len returns the number of images.
func (s *Set) Len() int { return len(s.samples) }

// Label returns the class of image i, as an index into Classes.
func (s *Set) Label(i int) int { return s.samples[i].label }

// Name says where image i came from.
func (s *Set) Name(i int) string { return s.samples[i].name }

// Patient is the same for all images of one patient, and empty where that is unknown.
func (s *Set) Patient(i int) string { return s.samples[i].patient }

// Report is image i's cell in a manifest's column "report", and empty where there is none.
func (s *Set) Report(i int) string { return s.samples[i].report }

// Site is image i's cell in the column that Options.SiteColumn or GroupColumn named, in lower case.
func (s *Set) Site(i int) string { return s.samples[i].site }

// Classes returns the class names in label order.
func (s *Set) Classes() []string { return slices.Clone(s.classes) }

// Size returns the side of every image, in pixels.
func (s *Set) Size() int { return s.size }

// Channels returns 1 for grey and 3 for colour.
func (s *Set) Channels() int { return s.channels }

// Counts returns the number of images in each class, or with each finding.
func (s *Set) Counts() []int {
	counts := make([]int, len(s.classes))
	for _, sample := range s.samples {
		for _, label := range sample.labels() {
			counts[label]++
		}
	}
	return counts
}

func (s *Set) names() (names []string) {
	for _, sample := range s.samples {
		names = append(names, sample.name)
	}
	return names
}

// buffers keeps an epoch from leaving the whole data set behind as garbage.
var buffers = sync.Pool{New: func() any { return new(pixels) }}

// Image writes image i to dst as a model takes it: [Size, Size, Channels] values from 0 to 1.
func (s *Set) Image(i int, dst []float32) error {
	buffer := buffers.Get().(*pixels)
	defer buffers.Put(buffer)
	p, err := s.read(i, buffer)
	if err == nil {
		p.equalise(s.size, s.clahe).floats(dst[:s.size*s.size*s.channels])
	}
	return err
}

// Picture returns image i at the set's size, before CLAHE. Input makes of it what Image gives.
func (s *Set) Picture(i int) (image.Image, error) {
	p, err := s.read(i, new(pixels))
	if err != nil {
		return nil, err
	}
	return p.picture(s.size), nil
}

func (s *Set) read(i int, buffer *pixels) (p pixels, err error) {
	sample := s.samples[i]
	if *buffer, err = sample.frame.read(*buffer); err != nil {
		return nil, err
	}
	if p = *buffer; len(p) > s.size*s.size*s.channels {
		p = p.luma()
	}
	if sample.alter != nil {
		sample.alter(p, s.size)
	}
	return p, nil
}

// Subset returns the images at the given indices, in that order. It shares their pixels with s.
func (s *Set) Subset(indices []int) *Set {
	subset := *s
	subset.samples = make([]sample, len(indices))
	for to, from := range indices {
		subset.samples[to] = s.samples[from]
	}
	return &subset
}

// WithReports returns a set in which image i has report(i).
func (s *Set) WithReports(report func(i int) string) *Set {
	changed := *s
	changed.samples = slices.Clone(s.samples)
	for i := range changed.samples {
		changed.samples[i].report = report(i)
	}
	return &changed
}

// Altered returns a set in which image i passes through alteration(i) whenever it is read.
func (s *Set) Altered(alteration func(i int) Alteration) *Set {
	altered := *s
	altered.samples = slices.Clone(s.samples)
	for i := range altered.samples {
		altered.samples[i].alter = alteration(i)
	}
	return &altered
}

// Units lists the images of each patient. An image that has none is a unit by itself.
func (s *Set) Units() (units [][]int) {
	places := map[string]int{}
	for i, sample := range s.samples {
		place, known := places[sample.patient]
		if !known || sample.patient == "" {
			place, places[sample.patient], units = len(units), len(units), append(units, nil)
		}
		units[place] = append(units[place], i)
	}
	return units
}

// Patients counts the patients, and with them each image that has none.
func (s *Set) Patients() int { return len(s.Units()) }

// Join returns the images of some parts of one set, in their order.
func Join(first *Set, others ...*Set) *Set {
	joined := *first
	for _, other := range others {
		joined.samples = slices.Concat(joined.samples, other.samples)
	}
	return &joined
}
