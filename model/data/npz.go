package data

import (
	"archive/zip"
	"cmp"
	"context"
	"errors"
	"fmt"
	"image"
	"io"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"
)

// An npzSplit is a pair of arrays such as train_images and train_labels, with checked headers.
type npzSplit struct {
	part                           part
	images                         *array
	labels                         []uint64
	cells                          [][]string // in their place, by image and finding
	count, height, width, channels int
}

func openArchive(path string, o Options) (*zip.ReadCloser, error) {
	if err := o.refuseColumns(path); err != nil {
		return nil, err
	}
	if o.Layout != "" || len(o.Exclude) > 0 {
		return nil, fmt.Errorf("%s is an archive, with no folders or files in it; leave out --layout and --exclude", path)
	}
	archive, err := zip.OpenReader(path)
	if errors.Is(err, fs.ErrPermission) {
		return nil, fmt.Errorf("%s cannot be opened (%s); check its permissions", path, cause(err))
	}
	if err != nil {
		return nil, fmt.Errorf("%s is truncated or not an .npz (%w); download or save it again", path, err)
	}
	return archive, nil
}

func listArchive(_ context.Context, path string, o Options) (*listing, error) {
	archive, err := openArchive(path, o)
	if err != nil {
		return nil, err
	}
	release := func() { _ = archive.Close() } // only read
	l, err := listArrays(path, &archive.Reader, o)
	if err != nil {
		release()
		return nil, fmt.Errorf("%s %w", path, err)
	}
	l.close = release
	return l, nil
}

// listArrays reads a MedMNIST archive's headers and labels. Its errors read on from the file's name.
func listArrays(path string, archive *zip.Reader, options Options) (*listing, error) {
	splits, err := findSplits(archive)
	if err != nil {
		return nil, err
	}
	l, count := newListing(), 0
	l.size = min(max(splits[0].height, splits[0].width, minSize), maxSize)
	for _, s := range splits {
		if count += s.count; count > maxImages {
			return nil, errTooManyImages
		}
		if s.cells != nil && !options.Multilabel {
			return nil, severalFindings(fmt.Sprintf("has %d labels for each of its %s", len(s.cells[0]), s.images.name), "save one class number for each image, as (N) or (N, 1)")
		}
		o := original{path: path, tags: tags{name: s.images.name, part: s.part}, frames: s.frames}
		for _, label := range s.labels {
			o.classes = append(o.classes, strconv.FormatUint(label, 10))
		}
		l.originals = append(l.originals, o)
	}
	if options.Multilabel {
		err = l.markArrays(splits, options)
	}
	return l, err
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
	if len(labels.shape) == 2 && labels.shape[1] > 1 {
		return s, s.readMarks(labels)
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
	if s.count > maxImages {
		return errTooManyImages
	}
	return a.checkLength()
}

func (s *npzSplit) checkLabels(a *array) error {
	const wanted = "save one class number for each image, as (N) or (N, 1), or its findings as (N, findings)"
	switch {
	case !strings.ContainsRune("uib", rune(a.kind)) || !slices.Contains([]int{1, 2, 4, 8}, a.width):
		return fmt.Errorf("has %s of type %s; save them as integers", a.name, a.typeName())
	case len(a.shape) == 2 && a.shape[1] > maxClasses:
		return fmt.Errorf("has %s of shape %s, and the limit is %d findings; save fewer", a.name, a.shapeName(), maxClasses)
	case len(a.shape) != 1 && (len(a.shape) != 2 || a.shape[1] < 1):
		return fmt.Errorf("has %s of shape %s; %s", a.name, a.shapeName(), wanted)
	case a.shape[0] != s.count:
		return fmt.Errorf("has %d %s but %d %s; %s", s.count, s.images.name, a.shape[0], a.name, wanted)
	}
	return a.checkLength()
}

// frames streams the images.
func (s *npzSplit) frames(yield func(Frame, error) bool) {
	if s.images.fortran {
		if err := s.images.toRowMajor(); err != nil {
			yield(Frame{}, err)
			return
		}
	}
	bounds, raw := image.Rect(0, 0, s.width, s.height), make([]byte, s.height*s.width*s.channels)
	for range s.count {
		if _, err := io.ReadFull(s.images.values, raw); err != nil {
			yield(Frame{}, damaged(s.images.name, err))
			return
		}
		var img image.Image = &image.Gray{Pix: raw, Stride: s.width, Rect: bounds}
		if s.channels == 3 {
			img = rgbImage(raw, bounds)
		}
		if !yield(Frame{Image: img}, nil) {
			return
		}
	}
	if _, err := s.images.rest(); err != nil {
		yield(Frame{}, err)
	}
}
