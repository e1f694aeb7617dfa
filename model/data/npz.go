package data

import (
	"archive/zip"
	"cmp"
	"context"
	"fmt"
	"image"
	"io"
	"maps"
	"os"
	"path"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sync/errgroup"
)

// An npzSplit is a pair of arrays such as train_images and train_labels, with checked headers.
type npzSplit struct {
	part                           part
	images                         *array
	labels                         []uint64
	count, height, width, channels int
}

func readNPZFile(ctx context.Context, path string, length int64, o Options) (*collection, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("%s cannot be opened (%s); check its permissions", path, cause(err))
	}
	defer file.Close() //nolint:errcheck // only read
	c, err := readNPZ(ctx, file, length, o)
	if err != nil {
		return nil, fmt.Errorf("%s %w", path, err)
	}
	return c, nil
}

// readNPZ reads a MedMNIST archive. Its errors read on from the file's name.
func readNPZ(ctx context.Context, file io.ReaderAt, length int64, o Options) (*collection, error) {
	archive, err := zip.NewReader(file, length)
	if err != nil {
		return nil, fmt.Errorf("is truncated or not an .npz (%w); download or save it again", err)
	}
	splits, err := findSplits(archive)
	if err != nil {
		return nil, err
	}
	c := &collection{size: cmp.Or(o.Size, min(max(splits[0].height, splits[0].width, minSize), maxSize))}
	count, channels := 0, 1
	labels := map[uint64]bool{}
	for _, s := range splits {
		count, channels = count+s.count, max(channels, s.channels)
		for _, label := range s.labels {
			labels[label] = true
		}
	}
	if len(labels) > maxClasses {
		return nil, fmt.Errorf("has %d different labels, and the limit is %d classes; check that the labels are class numbers", len(labels), maxClasses)
	}
	if err := checkMemory(count, c.size, min(channels, cmp.Or(o.Channels, 3))); err != nil {
		return nil, err
	}
	for _, label := range slices.Sorted(maps.Keys(labels)) {
		c.classes = append(c.classes, strconv.FormatUint(label, 10))
	}
	for _, s := range splits {
		records, err := s.read(ctx, c.size, o)
		if err != nil {
			return nil, err
		}
		c.records = append(c.records, records...)
	}
	return c, nil
}

func arrayName(file *zip.File) string { return strings.TrimSuffix(path.Base(file.Name), ".npy") }

// findSplits returns the splits that hold images: at least one.
func findSplits(archive *zip.Reader) ([]*npzSplit, error) {
	files := map[string]*zip.File{}
	for _, file := range archive.File {
		files[arrayName(file)] = file
	}
	var splits []*npzSplit
	for _, name := range slices.Sorted(maps.Keys(files)) {
		prefix, role, _ := strings.Cut(name, "_")
		if splitNamed(prefix) == unnamed || role != "images" && role != "labels" {
			continue
		}
		images, labels := files[prefix+"_images"], files[prefix+"_labels"]
		if images == nil || labels == nil {
			return nil, fmt.Errorf("has only one of %[1]s_images and %[1]s_labels; save it with both", prefix)
		}
		if role == "labels" {
			continue
		}
		s, err := openSplit(splitNamed(prefix), images, labels)
		if err != nil {
			return nil, err
		}
		if s.count > 0 {
			splits = append(splits, s)
		}
	}
	if len(splits) == 0 {
		return nil, fmt.Errorf("holds no images under MedMNIST's names; save train_images and train_labels, and likewise val_ and test_")
	}
	slices.SortStableFunc(splits, func(a, b *npzSplit) int { return cmp.Compare(a.part, b.part) })
	return splits, nil
}

func openSplit(part part, imageFile, labelFile *zip.File) (*npzSplit, error) {
	images, err := openArray(imageFile)
	if err != nil {
		return nil, err
	}
	s := &npzSplit{part: part, images: images}
	if len(images.shape) > 0 && images.shape[0] == 0 {
		return s, nil
	}
	if err := s.checkImages(); err != nil {
		return nil, err
	}
	labels, err := openArray(labelFile)
	if err != nil {
		return nil, err
	}
	if err := s.checkLabels(labels); err != nil {
		return nil, err
	}
	s.labels, err = labels.integers()
	return s, err
}

func (s *npzSplit) checkImages() error {
	a := s.images
	const wanted = "save 2-D images as (N, height, width) or (N, height, width, 3)"
	switch {
	case a.kind != 'u' || a.width != 1:
		return fmt.Errorf("has %s of type %s; scale them from 0 to 255 and save them as uint8", a.name, a.typeName())
	case len(a.shape) == 3:
		s.channels = 1
	case len(a.shape) == 4 && (a.shape[3] == 1 || a.shape[3] == 3):
		s.channels = a.shape[3]
	case len(a.shape) == 4 && (a.shape[1] == 1 || a.shape[1] == 3):
		return fmt.Errorf("has %s of shape %s, with the channels first; %s", a.name, a.shapeName(), wanted)
	case len(a.shape) == 4 && a.shape[3] > 4 || len(a.shape) == 5:
		return fmt.Errorf("has 3-D volumes in %s, of shape %s; %s", a.name, a.shapeName(), wanted)
	default:
		return fmt.Errorf("has %s of shape %s; %s", a.name, a.shapeName(), wanted)
	}
	s.count, s.height, s.width = a.shape[0], a.shape[1], a.shape[2]
	if min(s.height, s.width) < 1 || max(s.height, s.width) > maxSide || s.height*s.width > maxPixels {
		return fmt.Errorf("has %s of %d×%d pixels; resize them to between 1 and %d a side, and at most %d in all", a.name, s.width, s.height, maxSide, maxPixels)
	}
	return cmp.Or(checkMemory(s.count, 1, 1), a.checkLength())
}

func (s *npzSplit) checkLabels(a *array) error {
	const wanted = "save one class number for each image, as (N) or (N, 1)"
	switch {
	case !strings.ContainsRune("uib", rune(a.kind)) || !slices.Contains([]int{1, 2, 4, 8}, a.width):
		return fmt.Errorf("has %s of type %s; save them as integers", a.name, a.typeName())
	case len(a.shape) == 2 && a.shape[1] > 1:
		return fmt.Errorf("is multi-label or one-hot, with %s of shape %s; %s", a.name, a.shapeName(), wanted)
	case len(a.shape) != 1 && (len(a.shape) != 2 || a.shape[1] != 1):
		return fmt.Errorf("has %s of shape %s; %s", a.name, a.shapeName(), wanted)
	case a.shape[0] != s.count:
		return fmt.Errorf("has %d %s but %d %s; %s", s.count, s.images.name, a.shape[0], a.name, wanted)
	}
	return a.checkLength()
}

// read streams the images, so that only their resized pixels stay in memory.
func (s *npzSplit) read(ctx context.Context, size int, o Options) ([]record, error) {
	if s.images.fortran {
		if err := s.images.toRowMajor(); err != nil {
			return nil, err
		}
	}
	records := make([]record, s.count)
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	defer group.Wait() //nolint:errcheck // its functions cannot fail
	for i, label := range s.labels {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		raw := make([]byte, s.height*s.width*s.channels)
		if _, err := io.ReadFull(s.images.values, raw); err != nil {
			return nil, damaged(s.images.name, err)
		}
		records[i] = record{name: fmt.Sprintf("%s[%d]", s.images.name, i), class: strconv.FormatUint(label, 10), part: s.part}
		group.Go(func() error {
			records[i].fill(s.image(raw), size, o)
			return nil
		})
	}
	_, err := s.images.rest()
	return records, err
}

func (s *npzSplit) image(raw []byte) image.Image {
	bounds := image.Rect(0, 0, s.width, s.height)
	if s.channels == 1 {
		return &image.Gray{Pix: raw, Stride: s.width, Rect: bounds}
	}
	img := image.NewRGBA(bounds)
	for i := range s.width * s.height {
		copy(img.Pix[4*i:], raw[3*i:3*i+3])
		img.Pix[4*i+3] = 0xff
	}
	return img
}
