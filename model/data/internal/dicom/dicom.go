// Package dicom reads the images in DICOM files. docs/images.md says what is read and what is refused.
//
// No error quotes free text from a file, so none can hold a patient's name or id.
package dicom

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"image"
	"io"
	"math"

	"consilium/model/data/internal/levels"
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

// ErrNoImage is wrapped for a sound file that holds no diagnostic image (DICOMDIR, a report, a localiser, a segmentation):
// it is not data, and not damage.
var ErrNoImage = errors.New("a DICOM file with no image")

// A File is a parsed DICOM image. Several goroutines may decode its frames at once.
type File struct {
	Header
	Frames int

	layout
	codec     codec
	native    []byte     // all frames, little endian, if they are not compressed
	fragments [][][]byte // the pieces of each frame, if they are
	grey      greyscale
	palette   [3]*lut

	attributes *dataset // for Places
}

// Window is in rescaled units, such as Hounsfield's.
type Window struct{ Center, Width float64 }

// A Display says how grey values become levels. The zero Display shows CT through one fixed curve,
// and any other image through its file's window or else by its own range.
type Display struct {
	Window Window // if not zero, it goes first, for CT and for any other image that it does not miss
	OnlyCT bool   // the window is for CT alone
	AsFile bool   // the file's window holds for CT too, and even if it misses the pixels
	// Range, if set, gives black and white to a deep image that is not DICOM, as to the others of its case.
	Range func(levels.Image) (black, white float64)
}

// A Picture is one frame as it is meant to be seen: an *image.Gray16 or an opaque RGB image.
type Picture struct {
	image.Image
	Hounsfield  bool // its values were Hounsfield's
	ManyValues  bool // it has more than a mask would
	Windowed    bool // the display's window applied
	LooksSigned bool // its header says unsigned; CT was read as signed all the same
}

// Read parses a file that holds a diagnostic image. It decodes no frame yet, unless that takes GDCM.
func Read(ctx context.Context, r io.Reader) (*File, error) {
	data, err := load(r)
	if err != nil {
		return nil, err
	}
	return openFile(ctx, data, notAnImage)
}

// openFile parses a file that screen lets pass, by way of GDCM if it must.
func openFile(ctx context.Context, data []byte, screen func(*dataset) error) (*File, error) {
	f, err := parse(data, screen)
	if encoding, forGDCM := errors.AsType[foreign](err); forGDCM {
		if data, err = encoding.decompress(ctx, data, f.layout); err == nil {
			f, err = parse(data, screen)
		}
	}
	if err != nil {
		return nil, err
	}
	return f, nil
}

// parse returns, beside a foreign error, a file whose layout is within the limits.
func parse(data []byte, screen func(*dataset) error) (*File, error) {
	allowance := max(freeSize, maxRatio*int64(len(data)))
	set, codec, refusal := parseFile(data, allowance)
	if set == nil || set.err != nil {
		return nil, refusal
	}
	if err := screen(set); err != nil {
		return nil, err
	}
	if _, forGDCM := errors.AsType[foreign](refusal); refusal != nil && !forGDCM {
		return nil, refusal
	}
	l, err := readLayout(set)
	if err != nil {
		return nil, err
	}
	if int64(l.frames)*int64(l.samples()) > allowance {
		return nil, errRatio
	}
	f := &File{Header: readHeader(set, l), Frames: l.frames, layout: l, codec: codec, attributes: set}
	if err := cmp.Or(refusal, l.checkModel()); err != nil {
		return f, err
	}
	if codec == uncompressed {
		err = f.findNative(set.elements[pixelData])
	} else if f.fragments, err = findFragments(set.elements[pixelData], f.frames); err == nil && codec == anyJPEG {
		err = checkJPEGProcess(f.fragments[0][0], l)
	}
	if err != nil {
		return f, err
	}
	switch f.model {
	case monochrome1, monochrome2:
		f.grey = readGreyscale(set, f.layout, f.Header)
		first, _ := f.grey.contrastOf(0) // Frame reports a fault
		f.Window = first.describeWindow()
	case paletteColour:
		f.palette = readPalette(set)
	}
	return f, set.err
}

// Frame returns one frame, counted from 0. The display applies to grey images only.
func (f *File) Frame(i int, d Display) (Picture, error) {
	if i < 0 || i >= f.frames {
		return Picture{}, fmt.Errorf("there is no frame %d; choose one from 0 to %d", i, f.frames-1)
	}
	if w := d.Window; w != (Window{}) && (w.Width <= 0 || math.IsNaN(w.Center+w.Width) || math.IsInf(w.Center+w.Width, 0)) {
		return Picture{}, fmt.Errorf("a window at %g of width %g shows nothing; give a finite centre and a width above 0", w.Center, w.Width)
	}
	stored, err := f.decode(i)
	if err != nil {
		return Picture{}, err
	}
	switch f.model {
	case monochrome1, monochrome2:
		return f.grey.render(stored, i, d)
	case paletteColour:
		return Picture{Image: renderPalette(stored, f.palette)}, nil
	}
	return Picture{Image: renderColour(stored)}, nil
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
func withoutPixels(set *dataset) error {
	if set.has(floatPixelData) || set.has(doublePixelData) {
		return unread("floating-point pixel data", "export it with integer pixels")
	}
	kind := "another kind of object"
	switch class := set.class; {
	case class == "1.2.840.10008.1.3.10":
		kind = "a DICOMDIR"
	case class == storage+"4.2":
		kind = "an MR spectrum"
	case class == "" || set.has(bitsAllocated):
		return damaged("its pixel data is missing")
	default:
		switch family(class) {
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
