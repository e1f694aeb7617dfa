package dicom

import (
	"image"
	"image/color"
	"image/draw"
	"math"
	"slices"
)

func readPalette(set *dataset) (palette [3]*lut) {
	switch {
	case !set.has(redSegments) || set.has(redData):
	case set.short(bitsAllocated, 0) == 16:
		set.fail(segmentedPalette)
	default: // gdcmconv aborts on it
		set.fail(unread("a segmented palette for 8-bit pixels", reexport))
	}
	var brightest uint16
	for c := range palette {
		if palette[c] = readLUT(set, redDescriptor+tag(c), redData+tag(c)); palette[c] == nil {
			set.fail(damaged("its palette is missing"))
			return palette
		}
		brightest = max(brightest, slices.Max(palette[c].entries))
	}
	if brightest <= 0xff { // 8-bit colours that claim 16 bits would all be black
		for _, table := range palette {
			table.peak = min(table.peak, 0xff)
		}
	}
	return palette
}

func renderPalette(f frame, palette [3]*lut) image.Image {
	return paint(f.layout, palette[0].peak > 0xff, func(pixel int) (r, g, b float64) {
		level := func(table *lut) float64 { return table.at(float64(f.sample(pixel)), f.signed) / table.peak }
		return level(palette[0]), level(palette[1]), level(palette[2])
	})
}

func renderColour(f frame) image.Image {
	peak := float64(int64(1)<<f.stored - 1)
	return paint(f.layout, f.stored > 8, func(pixel int) (r, g, b float64) {
		r, g, b = float64(f.sample(3*pixel)), float64(f.sample(3*pixel+1)), float64(f.sample(3*pixel+2))
		if f.model != rgb {
			r, g, b = fromYBR(r, g-(peak+1)/2, b-(peak+1)/2)
		}
		return r / peak, g / peak, b / peak
	})
}

// fromYBR inverts ITU-R BT.601 at full range. color.YCbCrToRGB has 8 bits only, and rounds otherwise.
func fromYBR(y, cb, cr float64) (r, g, b float64) {
	const red, green, blue = 0.299, 0.587, 0.114
	r, b = y+2*(1-red)*cr, y+2*(1-blue)*cb
	g = (y - red*r - blue*b) / green
	return math.Round(r), math.Round(g), math.Round(b)
}

// paint makes an opaque image, of 16 bits a channel if deep, from colours between 0 and 1.
func paint(l layout, deep bool, colour func(pixel int) (r, g, b float64)) image.Image {
	var img draw.RGBA64Image
	if bounds := image.Rect(0, 0, l.width, l.height); deep {
		img = image.NewRGBA64(bounds)
	} else {
		img = image.NewRGBA(bounds)
	}
	for y := range l.height {
		for x := range l.width {
			r, g, b := colour(y*l.width + x)
			img.SetRGBA64(x, y, color.RGBA64{R: quantise(r), G: quantise(g), B: quantise(b), A: 0xffff})
		}
	}
	return img
}

// quantise clips a level to between 0 and 1, and rounds it to 16 bits.
func quantise(level float64) uint16 { return uint16(min(max(level, 0), 1)*0xffff + 0.5) }
