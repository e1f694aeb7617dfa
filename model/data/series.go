package data

import (
	"context"
	"errors"
	"fmt"
	"image"
	"io"
	"path/filepath"
	"slices"

	"consilium/model/data/internal/dicom"
	"consilium/model/data/internal/volume"
)

// A series is the frames of some DICOM files, in order. It keeps one file in memory at a time.
type series struct {
	volume.Volume
	ctx         context.Context
	planes      []storedFrame
	path        string // of the open file
	file        *dicom.File
	looksSigned bool
}

// A storedFrame is where one plane lies. inFile is as in Slice.
type storedFrame struct {
	path   string
	inFile int
}

func openSeries(ctx context.Context, files scanFiles) (*series, error) {
	s := &series{ctx: ctx}
	var planes []storedFrame
	var places []volume.Place
	for _, m := range files {
		planes, places = append(planes, storedFrame{path: m.path}), append(places, m.Place)
	}
	if files[0].Frames > 1 {
		err := s.open(files[0].path)
		if err == nil {
			places, err = s.file.Places()
		}
		if err != nil {
			return nil, blame(files[0].path, err)
		}
		planes = nil
		for i := range places {
			planes = append(planes, storedFrame{s.path, i + 1})
		}
	}
	order, grid, err := volume.Stack(places)
	if fault, is := errors.AsType[*volume.Fault](err); is {
		if slices.ContainsFunc(files, func(m *member) bool { return filepath.Dir(m.path) != filepath.Dir(files[0].path) }) {
			err = fmt.Errorf("%w. Files in several folders have its UID and PatientID; if those are copies or other scans, name one folder, or give each a UID of its own", err)
		}
		return nil, blame(planes[fault.Plane].path, err)
	}
	for _, i := range order {
		s.planes = append(s.planes, planes[i])
	}
	s.Volume = volume.Volume{Grid: grid, Planes: s.values}
	return s, blame(files[0].path, s.Check())
}

func (s *series) open(path string) error {
	if err := s.ctx.Err(); err != nil || s.path == path {
		return err
	}
	return withFile(path, func(file *io.SectionReader) (err error) {
		if s.file, err = dicom.Read(s.ctx, file); err == nil {
			s.path = path
		}
		return err
	})
}

func (s *series) values(use func([]float32) error) error {
	values := make([]float32, s.Size[0]*s.Size[1])
	for _, p := range s.planes {
		if err := s.open(p.path); err != nil {
			return err
		}
		looksSigned, err := s.file.Values(max(0, p.inFile-1), values)
		if s.looksSigned = s.looksSigned || looksSigned; err == nil {
			err = use(values)
		}
		if err != nil {
			return blame(p.path, err)
		}
	}
	return nil
}

func (r scanReader) readSeries(files scanFiles) error {
	s, err := openSeries(r.ctx, files)
	if err != nil {
		return err
	}
	if err := s.open(s.planes[len(s.planes)/2].path); err != nil {
		return err
	}
	like := dicomFrame(s.file.Header, dicom.Picture{ManyValues: true})
	scale, grey := s.file.Scale()
	if radiographs := files[0].Frames == 1 && slices.Contains([]string{"CR", "DX", "MG"}, s.file.Modality); radiographs || !grey || s.Len() == 0 {
		return r.readViews(s)
	}
	var black, white float64
	if !scale.Hounsfield { // whose levels are fixed, which saves a pass
		values, err := s.Histogram()
		if err != nil {
			return err
		}
		black, white = values.Range()
		like.measured = values.ManyValues()
	}
	level, windowed := scale.Levels(r.display, black, white)
	return s.Slices(level, func(i int, img *image.Gray) error {
		like.traits.Hounsfield, like.traits.Windowed, like.traits.LooksSigned = scale.Hounsfield, windowed, s.looksSigned
		var from storedFrame
		if stored := s.Plane(i); stored >= 0 {
			from = s.planes[stored]
		} else if len(files) == 1 {
			from.path = s.path
		}
		return r.use(Slice{like.showing(img, i), from.path, from.inFile})
	})
}

// readViews shows each frame by itself: radiographs, and images in colour or of several sizes.
func (r scanReader) readViews(s *series) error {
	for i, p := range s.planes {
		if err := s.open(p.path); err != nil {
			return err
		}
		picture, err := s.file.Frame(max(0, p.inFile-1), r.display)
		if err != nil {
			return blame(p.path, err)
		}
		if err := r.use(Slice{dicomFrame(s.file.Header, picture).showing(picture.Image, i), p.path, p.inFile}); err != nil {
			return err
		}
	}
	return nil
}
