package data

import (
	"context"
	"errors"
	"image"
	"io"
	"iter"
	"os"

	"consilium/model/data/internal/dicom"
	"consilium/model/data/internal/nifti"
)

// Formats names the kinds of file that are read.
const Formats = "PNG, JPEG, TIFF, BMP, WebP, GIF or DICOM"

// A Frame is one image of a file.
type Frame struct {
	image.Image
	Number  int // from 1, or 0 if the file holds no other
	patient string
	traits  traits
	// measured is set if the file holds more values than a mask would, however few the window shows.
	measured bool
	blank    bool
}

var errBlank = errors.New("a blank image")

// Frames decodes a file of one of the Formats, which it knows by content. Of the options, it uses the window.
// An error is in words that fit Skipped.Reason and leave the path out. It ends the sequence, unless it is of one blank frame.
func Frames(path string, o Options) iter.Seq2[Frame, error] {
	return func(yield func(Frame, error) bool) {
		for frame, err := range decodeFile(context.Background(), path, o) {
			if frame.blank {
				err = errBlank
			}
			if !yield(frame, err) {
				return
			}
		}
	}
}

// decodeFile gives blank frames too.
func decodeFile(ctx context.Context, path string, o Options) iter.Seq2[Frame, error] {
	display, err := parseWindow(o.Window)
	if err != nil {
		return failing(err)
	}
	return decodeAs(ctx, path, display)
}

func failing(err error) iter.Seq2[Frame, error] {
	return func(yield func(Frame, error) bool) { yield(Frame{}, err) }
}

func decodeAs(ctx context.Context, path string, display dicom.Display) iter.Seq2[Frame, error] {
	return func(yield func(Frame, error) bool) {
		file, err := os.Open(path)
		if err != nil {
			yield(Frame{}, errors.New(cause(err)))
			return
		}
		defer file.Close() //nolint:errcheck // only read
		count, decode, err := openFrames(ctx, file, display)
		if err != nil {
			yield(Frame{}, err)
			return
		}
		for i := range count {
			frame, err := decode(i)
			if frame.blank = err == nil && isFlat(frame.Image); count > 1 && err == nil {
				frame.Number = i + 1
			}
			if !yield(frame, err) || err != nil {
				return
			}
		}
	}
}

// A decoder returns a file's frames, which must be asked for in order.
type decoder func(i int) (Frame, error)

func openFrames(ctx context.Context, file *os.File, d dicom.Display) (count int, _ decoder, _ error) {
	info, err := file.Stat()
	if err != nil {
		return 0, nil, errors.New(cause(err))
	}
	head := make([]byte, 512)
	n, _ := file.ReadAt(head, 0) // a short file has a short head
	switch {
	case dicom.Sniff(head[:n]):
	case nifti.Sniff(head[:n]):
		return 0, nil, errNIfTI
	default:
		return openRaster(io.NewSectionReader(file, 0, info.Size()), head[:n], d)
	}
	study, err := dicom.Read(ctx, file)
	if err != nil {
		return 0, nil, err
	}
	return study.Frames, func(i int) (Frame, error) {
		p, err := study.Frame(i, d)
		return dicomFrame(study.Header, p), err
	}, nil
}

func dicomFrame(h dicom.Header, p dicom.Picture) Frame {
	return Frame{Image: p.Image, patient: h.PatientID, measured: p.ManyValues, traits: traits{
		Modality: h.Modality, Manufacturer: h.Manufacturer, Window: h.Window, Bits: h.Bits, BurnedIn: h.BurnedIn,
		Hounsfield: p.Hounsfield, LooksSigned: p.LooksSigned, Windowed: p.Windowed,
	}}
}
