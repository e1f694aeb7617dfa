package dicom

import (
	"fmt"
	"math"
)

// The photometric interpretations that are read.
const (
	monochrome1   = "MONOCHROME1"
	monochrome2   = "MONOCHROME2"
	paletteColour = "PALETTE COLOR"
	rgb           = "RGB"
	ybrFull       = "YBR_FULL"
	ybrFull422    = "YBR_FULL_422"
)

// A layout says how a file's samples are arranged, and what they mean.
type layout struct {
	width, height, channels, frames int
	model                           string // the photometric interpretation
	allocated, stored, shift        int    // bits: of a cell, of the sample in it, and below the sample
	signed, planar                  bool
}

func (l layout) pixels() int  { return l.width * l.height }
func (l layout) samples() int { return l.pixels() * l.channels }

func readLayout(set *dataset) (layout, error) {
	l := layout{
		width:     set.short(columns, 0),
		height:    set.short(rows, 0),
		channels:  set.short(samplesPerPixel, 1),
		model:     set.text(photometric),
		allocated: set.short(bitsAllocated, 0),
		signed:    set.short(pixelRepresentation, 0) == 1,
		planar:    set.short(planarConfiguration, 0) == 1,
	}
	l.stored = set.short(bitsStored, l.allocated)
	l.shift = max(0, set.short(highBit, 0)+1-l.stored)
	frames := set.number(numberOfFrames, 1)
	switch {
	case set.err != nil:
		return l, set.err
	case l.width == 0 || l.height == 0 || l.allocated == 0:
		return l, damaged("its rows, columns or bits allocated are missing")
	case int64(l.width)*int64(l.height) > maxPixels || max(l.width, l.height) > maxSide:
		return l, fmt.Errorf("%d×%d pixels, past the limit of %d in all and %d a side; export it smaller", l.width, l.height, maxPixels, maxSide)
	case frames < 0 || frames != math.Trunc(frames):
		return l, damaged("its number of frames is not a count")
	case frames > maxFrames:
		return l, fmt.Errorf("a DICOM file past the limit of %d frames; export them as several files", maxFrames)
	case l.allocated != 1 && l.allocated != 8 && l.allocated != 16 && l.allocated != 32:
		return l, unread(fmt.Sprintf("a pixel cell of %d bits", l.allocated), reexport)
	case l.stored == 0 || l.stored+l.shift > l.allocated:
		return l, damaged("its bits stored and high bit do not fit in %d bits", l.allocated)
	}
	l.frames = max(1, int(frames))
	return l, nil
}

func (l layout) checkModel() error {
	channels := 1
	switch l.model {
	case monochrome1, monochrome2, paletteColour:
	case rgb, ybrFull, ybrFull422:
		channels = 3
		if l.signed {
			return unread("signed colour", reexport)
		}
	case "YBR_PARTIAL_420", "YBR_PARTIAL_422", "YBR_ICT", "YBR_RCT", "XYB", "HSV", "ARGB", "CMYK":
		return unread(l.model+" colour", reexport)
	default:
		return damaged("its photometric interpretation is missing or unknown")
	}
	if l.channels != channels {
		return damaged("%s cannot have %d samples a pixel", l.model, l.channels)
	}
	return nil
}

// limits returns the lowest and highest values that the stored bits allow.
func (l layout) limits() (lowest, highest int64) {
	if l.signed {
		lowest = -1 << (l.stored - 1)
	}
	return lowest, lowest + 1<<l.stored - 1
}

// A frame holds stored samples, pixel by pixel. Its colour model may differ from its file's.
type frame struct {
	layout
	cells []uint32
}

func newFrame(l layout) frame { return frame{l, make([]uint32, l.samples())} }

// sample returns the value in cell i. The bits around it may hold anything, such as an overlay.
func (f *frame) sample(i int) int64 {
	top := uint64(f.cells[i]) << (64 - f.stored - f.shift)
	if f.signed {
		return int64(top) >> (64 - f.stored)
	}
	return int64(top >> (64 - f.stored))
}
