// Package dicom reads the images in DICOM files. docs/images.md says what is read and what is refused.
//
// No error quotes free text from a file, so none can hold a patient's name or id.
package dicom

import (
	"errors"
	"fmt"
	"image"
	"io"
	"math"
	"strings"
)

const (
	maxPixels    = 1 << 26 // in one frame
	maxSide      = 1 << 15
	maxFrames    = 100_000
	maxFragments = 1_000_000
	maxNesting   = 64
	maxBytes     = 2 << 30 // as stored, and as inflated

	// A file may unpack to freeSize bytes or samples, or to maxRatio times its length if that is more.
	freeSize = 1 << 24
	maxRatio = 256
)

// ErrNoImage is wrapped for a sound file that holds no image (DICOMDIR, a report, a plan, a waveform):
// it is not data, and not damage.
var ErrNoImage = errors.New("a DICOM file with no image")

// A File is a parsed DICOM image. Several goroutines may decode its frames at once.
type File struct {
	PatientID string // trimmed; empty if the file has none
	Frames    int

	layout
	codec     codec
	native    []byte     // all frames, little endian, if they are not compressed
	fragments [][][]byte // the pieces of each frame, if they are
	grey      greyscale
	palette   [3]*lut
}

// Window is in rescaled units, such as Hounsfield's. The zero Window means the file's own.
type Window struct{ Center, Width float64 }

// Read parses a file and decodes no frame yet.
func Read(r io.Reader) (*File, error) {
	data, err := load(r)
	if err != nil {
		return nil, err
	}
	allowance := max(freeSize, maxRatio*int64(len(data)))
	set, codec, err := parseFile(data, allowance)
	if err != nil {
		return nil, err
	}
	f := &File{PatientID: set.text(patientID), codec: codec}
	if f.layout, err = readLayout(set); err != nil {
		return nil, err
	}
	f.Frames = f.frames
	if int64(f.frames)*int64(f.samples()) > allowance {
		return nil, errRatio
	}
	if codec == uncompressed {
		err = f.findNative(set.elements[pixelData])
	} else {
		f.fragments, err = findFragments(set.elements[pixelData], f.frames)
	}
	if err != nil {
		return nil, err
	}
	switch f.model {
	case monochrome1, monochrome2:
		f.grey = readGreyscale(set, f.layout)
	case paletteColour:
		f.palette = readPalette(set)
	}
	if set.err != nil {
		return nil, set.err
	}
	return f, nil
}

// Frame is one frame, counted from 0, as it is meant to be seen (MONOCHROME1 inverted): *image.Gray16
// or an opaque RGB image. A window applies to grey images only.
func (f *File) Frame(i int, w Window) (image.Image, error) {
	if i < 0 || i >= f.frames {
		return nil, fmt.Errorf("there is no frame %d; choose one from 0 to %d", i, f.frames-1)
	}
	if sum := w.Center + w.Width; w != (Window{}) && (w.Width <= 0 || math.IsNaN(sum) || math.IsInf(sum, 0)) {
		return nil, fmt.Errorf("a window at %g of width %g shows nothing; give a finite centre and a width above 0", w.Center, w.Width)
	}
	stored, err := f.decode(i)
	if err != nil {
		return nil, err
	}
	switch f.model {
	case monochrome1, monochrome2:
		return f.grey.render(stored, i, w)
	case paletteColour:
		return renderPalette(stored, f.palette), nil
	}
	return renderColour(stored), nil
}

const (
	convert  = "convert it with `gdcmconv --raw IN.dcm OUT.dcm`"
	reexport = "export it as an ordinary grey or RGB image"
)

var (
	errRatio     = fmt.Errorf("a DICOM file that unpacks to over %d times its size, which is the limit; if it is sound, %s", maxRatio, convert)
	errFragments = fmt.Errorf("a DICOM file past the limit of %d fragments; %s", maxFragments, convert)
)

func damaged(format string, args ...any) error {
	return fmt.Errorf("a damaged DICOM file (%s); export it again", fmt.Sprintf(format, args...))
}

func unread(what, nextStep string) error {
	return fmt.Errorf("a DICOM file with %s, which is not read; %s", what, nextStep)
}

// withoutPixels tells a file that never held an image from one that has lost it.
func withoutPixels(set *dataset, class string) error {
	if set.has(floatPixelData) || set.has(doublePixelData) {
		return unread("floating-point pixel data", "export it with integer pixels")
	}
	const storage = "1.2.840.10008.5.1.4.1.1."
	family, _, _ := strings.Cut(strings.TrimPrefix(class, storage), ".")
	kind := "another kind of object"
	switch {
	case class == "1.2.840.10008.1.3.10":
		kind = "a DICOMDIR"
	case class == storage+"4.2":
		kind = "an MR spectrum"
	case class == "" || set.has(bitsAllocated):
		return damaged("its pixel data is missing")
	case strings.HasPrefix(class, storage):
		switch family {
		case "1", "2", "3", "4", "6", "7", "12", "13", "20", "77", "128", "130": // X-ray, CT, ultrasound, MR and so on
			return damaged("its pixel data is missing")
		case "9":
			kind = "a waveform"
		case "11":
			kind = "a presentation state"
		case "88":
			kind = "a report"
		case "104":
			kind = "a document"
		case "481":
			kind = "a radiotherapy plan, structure set or record"
		}
	}
	return fmt.Errorf("%w (%s)", ErrNoImage, kind)
}
