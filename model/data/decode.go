package data

import (
	"encoding/binary"
	"errors"
	"fmt"
	"image"
	_ "image/jpeg" // registers the format
	_ "image/png"  // registers the format
	"io"
	"iter"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"

	_ "golang.org/x/image/bmp"  // registers the format
	_ "golang.org/x/image/tiff" // registers the format

	"consilium/model/data/dicom"
)

// windows are the usual ones for CT, in Hounsfield units.
var windows = map[string]dicom.Window{
	"": {}, "file": {},
	"lung": {Center: -600, Width: 1500}, "soft-tissue": {Center: 40, Width: 400},
	"bone": {Center: 400, Width: 1800}, "brain": {Center: 40, Width: 80},
}

// Windows says what Options.Window may be.
const Windows = "file, lung, soft-tissue, bone, brain, or CENTRE/WIDTH such as -600/1500"

func parseWindow(text string) (dicom.Window, error) {
	if window, named := windows[text]; named {
		return window, nil
	}
	before, after, _ := strings.Cut(text, "/")
	center, badCenter := strconv.ParseFloat(before, 64)
	width, badWidth := strconv.ParseFloat(after, 64)
	if badCenter != nil || badWidth != nil || !(math.Abs(center) < 1e9 && width >= 1 && width < 1e9) {
		return dicom.Window{}, fmt.Errorf("there is no window %q; choose %s", text, Windows)
	}
	return dicom.Window{Center: center, Width: width}, nil
}

// A Frame is one image of a file.
type Frame struct {
	image.Image
	Number  int // from 1, or 0 if the file holds no other
	patient string
}

// Frames decodes a PNG, JPEG, TIFF, BMP or DICOM file, which it knows by content. Of the options, it
// uses the window. An error ends the sequence, in words that fit Skipped.Reason and leave the path out.
func Frames(path string, o Options) iter.Seq2[Frame, error] {
	return func(yield func(Frame, error) bool) {
		window, err := parseWindow(o.Window)
		if err != nil {
			yield(Frame{}, err)
			return
		}
		file, err := os.Open(path)
		if err != nil {
			yield(Frame{}, errors.New(cause(err)))
			return
		}
		defer file.Close() //nolint:errcheck // only read
		head := make([]byte, 512)
		if n, _ := file.ReadAt(head, 0); !dicom.Sniff(head[:n]) { // a short file has a short head
			img, err := decode(file)
			yield(Frame{Image: img}, err)
			return
		}
		study, err := dicom.Read(file)
		if err != nil {
			yield(Frame{}, err)
			return
		}
		for i := range study.Frames {
			frame := Frame{patient: study.PatientID}
			if study.Frames > 1 {
				frame.Number = i + 1
			}
			if frame.Image, err = study.Frame(i, window); !yield(frame, err) || err != nil {
				return
			}
		}
	}
}

// decode reads any format but DICOM, and turns it upright.
func decode(file io.ReaderAt) (image.Image, error) {
	whole := func() io.ReadSeeker { return io.NewSectionReader(file, 0, math.MaxInt64) }
	config, format, err := image.DecodeConfig(whole())
	switch {
	case !slices.Contains([]string{"png", "jpeg", "tiff", "bmp"}, format):
		return nil, errors.New("not a PNG, JPEG, TIFF, BMP or DICOM image")
	case err != nil:
		return nil, undecodable(format, err)
	case config.Width < 1 || config.Height < 1:
		return nil, errors.New("an image with no pixels")
	case int64(config.Width)*int64(config.Height) > maxPixels || max(config.Width, config.Height) > maxSide:
		return nil, fmt.Errorf("%d×%d pixels, past the limit of %d in all and %d a side", config.Width, config.Height, maxPixels, maxSide)
	}
	img, _, err := image.Decode(whole())
	if err != nil {
		return nil, undecodable(format, err)
	}
	switch deep := img.(type) {
	case *image.Gray16:
		stretchNarrow(deep.Pix, 1)
	case *image.RGBA64:
		stretchNarrow(deep.Pix, 4)
	case *image.NRGBA64:
		stretchNarrow(deep.Pix, 4)
	}
	return obeyTags(img, whole(), format), nil
}

func undecodable(format string, err error) error {
	return fmt.Errorf("a damaged or unsupported %s (%w); export it again, or convert it to PNG", strings.ToUpper(format), err)
}

// stretchNarrow spreads 16-bit values that span under a quarter of their range over all of it.
// Scanners put 10 to 14 bits in such files, which would otherwise come out black.
func stretchNarrow(pix []byte, channels int) {
	colours := func(visit func(value []byte)) {
		for i := 0; i < len(pix); i += 2 {
			if isAlpha := channels == 4 && i%8 == 6; !isAlpha {
				visit(pix[i:])
			}
		}
	}
	low, high, eightBit := math.MaxUint16, 0, true
	colours(func(value []byte) {
		v := int(binary.BigEndian.Uint16(value))
		low, high, eightBit = min(low, v), max(high, v), eightBit && value[0] == value[1]
	})
	if eightBit || high == low || high-low >= 1<<14 {
		return
	}
	colours(func(value []byte) {
		binary.BigEndian.PutUint16(value, uint16((int(binary.BigEndian.Uint16(value))-low)*math.MaxUint16/(high-low)))
	})
}
