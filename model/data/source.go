package data

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"image"
	"slices"
	"strings"

	"golang.org/x/image/draw"
)

// part is the split that the data itself puts an image in.
type part int

const (
	unnamed part = iota
	train
	validation
	test
)

// greyTolerance is the colour, in 8-bit levels, that JPEG rounding can give a grey image.
const greyTolerance = 3

// A record is an image that has been read, but has no label number or final split yet.
type record struct {
	name   string
	class  string
	part   part
	pixels pixels
	bucket uint64 // from 0 to 9, by keyed hash
}

// A collection is what a reader found, whatever the format.
type collection struct {
	records []record
	classes []string // those that the records name, in label order
	size    int
	skipped []Skipped
}

// fill sets the record's pixels and bucket.
func (r *record) fill(img image.Image, size int, o Options) {
	r.pixels = resize(img, size, o.Channels)
	r.bucket = keyedHash(img, o.Seed) % 10
}

// keyedHash hashes the decoded pixels at their own size. So copies of an image fall in one split
// whatever their names and file formats, and a split does not change with the model's size.
func keyedHash(img image.Image, seed uint64) uint64 {
	hash := sha256.New()
	hash.Write(binary.LittleEndian.AppendUint64(nil, seed))
	bounds := img.Bounds()
	row := image.NewRGBA(image.Rect(0, 0, bounds.Dx(), 1))
	for y := bounds.Min.Y; y < bounds.Max.Y; y++ {
		draw.Draw(row, row.Rect, img, image.Pt(bounds.Min.X, y), draw.Src)
		hash.Write(row.Pix)
	}
	return binary.LittleEndian.Uint64(hash.Sum(nil))
}

// source gives every record its label and split.
func (c *collection) source(path string, o Options) (*Source, error) {
	classes, labels, err := c.labels(o.Classes)
	if err != nil {
		return nil, fmt.Errorf("%s %w", path, err)
	}
	channels := o.Channels
	if channels == 0 {
		channels = c.channels()
	}
	named := map[part]bool{}
	for _, r := range c.records {
		named[r.part] = true
	}
	all := NewSet(classes, c.size, channels)
	members := map[part][]int{}
	for i, r := range c.records {
		if len(r.pixels) > c.size*c.size*channels {
			r.pixels = r.pixels.luma()
		}
		all.samples = append(all.samples, sample{r.name, labels[r.class], r.pixels})
		split := r.split(named)
		members[split] = append(members[split], i)
	}
	if o.Classes == nil && len(members[train]) == 0 {
		return nil, fmt.Errorf("%s has no images left for training; add images, under train if the data names its splits", path)
	}
	return &Source{
		Train:      all.Subset(members[train]),
		Validation: all.Subset(members[validation]),
		Test:       all.Subset(members[test]),
		All:        all,
		NamedTest:  named[test],
		Skipped:    c.skipped,
	}, nil
}

// split carves a tenth of the training images off for each split that the data does not name.
func (r record) split(named map[part]bool) part {
	switch {
	case r.part == validation || r.part == test:
		return r.part
	case r.bucket == 0 && !named[validation]:
		return validation
	case r.bucket == 1 && !named[test]:
		return test
	}
	return train
}

func (c *collection) channels() int {
	for _, r := range c.records {
		if len(r.pixels) > c.size*c.size && r.pixels.chroma() > greyTolerance {
			return 3
		}
	}
	return 1
}

// labels returns the classes, which are the model's if it has any, and the label for each name found.
func (c *collection) labels(model []string) ([]string, map[string]int, error) {
	classes := model
	if model == nil {
		classes = c.classes
		if len(classes) < 2 {
			return nil, nil, fmt.Errorf("holds one class only (%q), and a model needs two or more; "+
				"add another class, or name the folder that holds the class folders", classes[0])
		}
	}
	labels := map[string]int{}
	for _, name := range c.classes {
		label := findClass(classes, name)
		if label < 0 {
			return nil, nil, fmt.Errorf("has a class %q that the model does not know; give it one of the model's names (%s) or leave it out",
				name, strings.Join(classes, ", "))
		}
		labels[name] = label
	}
	return classes, labels, nil
}

// findClass returns the index of name, or else of a name that differs only in letter case, or -1.
func findClass(classes []string, name string) int {
	if exact := slices.Index(classes, name); exact >= 0 {
		return exact
	}
	return slices.IndexFunc(classes, func(class string) bool { return strings.EqualFold(class, name) })
}
