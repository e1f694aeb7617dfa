package data

import (
	"cmp"
	"context"
	"errors"
	"image"
	"io"
	"os"

	"gonum.org/v1/gonum/spatial/r3"

	"consilium/model/data/internal/dicom"
	"consilium/model/data/internal/nifti"
	"consilium/model/data/internal/volume"
)

// scanFiles are the files that are read as one: a DICOM series, or any other file by itself.
type scanFiles []*member

// A Slice is one image of a case. Its Number counts from 1 in the case's own order, blank slices included.
type Slice struct {
	Frame
	// Path is its file, and is empty for one that is cut across the files of a series.
	// InFile counts from 1 in a file that stores several, and is otherwise zero.
	Path   string
	InFile int
}

// A FileError is why a case cannot be read, and the file where that shows. Its text leaves the path out.
type FileError struct {
	Path string
	error
}

func (e *FileError) Unwrap() error { return e.error }

// blame names the file, unless the error has one.
func blame(path string, err error) error {
	if _, has := errors.AsType[*FileError](err); has || err == nil {
		return err
	}
	return &FileError{path, err}
}

// withFile lends an open file to use.
func withFile(path string, use func(*io.SectionReader) error) error {
	file, err := os.Open(path)
	if err != nil {
		return blame(path, errors.New(cause(err)))
	}
	defer file.Close() //nolint:errcheck // only read
	info, err := file.Stat()
	if err != nil {
		return blame(path, errors.New(cause(err)))
	}
	return blame(path, use(io.NewSectionReader(file, 0, info.Size())))
}

// A scanReader hands on the slices of a scan, numbered from 1, in any order.
type scanReader struct {
	ctx     context.Context
	display dicom.Display
	use     func(Slice) error
}

func (r scanReader) read(s scanFiles) error {
	switch s[0].format {
	case niftiFormat:
		return r.readNIfTI(s[0].path)
	case dicomFormat:
		return r.readSeries(s)
	}
	return r.readPictures(s[0].path)
}

// openNIfTI reads the header alone. Each pass over the planes opens the file anew.
func openNIfTI(ctx context.Context, path string) (v volume.Volume, bits int, err error) {
	read := func(use func(*nifti.Reader) error) error {
		return withFile(path, func(file *io.SectionReader) error {
			reader, err := nifti.Open(file, file.Size())
			if err != nil {
				return err
			}
			return use(reader)
		})
	}
	err = read(func(file *nifti.Reader) error {
		for axis, step := range file.Steps { // NIfTI counts to the right and the front
			v.Steps[axis] = r3.Vec{X: -step[0], Y: -step[1], Z: step[2]}
		}
		v.Size, bits = file.Size, file.Bits
		return v.Check()
	})
	v.Planes = func(use func([]float32) error) error {
		return read(func(file *nifti.Reader) error {
			if file.Size != v.Size {
				return errors.New("a file that changed while it was read; try again")
			}
			plane := make([]float32, v.Size[0]*v.Size[1])
			for range v.Size[2] {
				if err := cmp.Or(ctx.Err(), file.Next(plane)); err != nil {
					return err
				}
				if err := use(plane); err != nil {
					return err
				}
			}
			return file.End()
		})
	}
	return v, bits, err
}

func (r scanReader) readNIfTI(path string) error {
	v, bits, err := openNIfTI(r.ctx, path)
	if err != nil {
		return err
	}
	values, err := v.Histogram()
	if err != nil {
		return err
	}
	scale, like := dicom.Scale{Hounsfield: values.LooksHounsfield()}, Frame{measured: values.ManyValues(), traits: traits{Modality: "NIfTI with no air in Hounsfield units", Bits: bits}}
	if scale.Hounsfield {
		like.traits.Modality, like.traits.Hounsfield = "CT", true
	}
	r.display.OnlyCT = false // the file names no modality, so a CT window is taken at its word
	black, white := values.Range()
	level, windowed := scale.Levels(r.display, black, white)
	like.traits.Windowed = windowed
	return v.Slices(level, func(i int, img *image.Gray) error { return r.use(Slice{like.showing(img, i), path, v.Plane(i) + 1}) })
}

// showing is the frame with one of its volume's slices, counted from 0.
func (f Frame) showing(img image.Image, slice int) Frame {
	f.Image, f.Number, f.blank = img, slice+1, isFlat(img)
	return f
}
