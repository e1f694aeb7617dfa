package data

import (
	"encoding/binary"
	"fmt"
	"image"
	"math"
	"strconv"
	"strings"

	"consilium/model/data/internal/dicom"
	"consilium/model/data/internal/levels"
)

const (
	// DefaultWindow shows CT through one fixed curve, and other images through their files' windows or by their own range.
	DefaultWindow = "auto"
	// Windows says what Options.Window may be.
	Windows = "auto, file, lung, soft-tissue, bone, brain, or CENTRE/WIDTH such as -600/1500"
)

// ctWindows are the usual ones, in Hounsfield units.
var ctWindows = map[string]dicom.Window{
	"lung": {Center: -600, Width: 1500}, "soft-tissue": {Center: 40, Width: 400},
	"bone": {Center: 400, Width: 1800}, "brain": {Center: 40, Width: 80},
}

func parseWindow(text string) (dicom.Display, error) {
	if text == "" || text == DefaultWindow || text == "file" {
		return dicom.Display{AsFile: text == "file"}, nil
	}
	before, after, _ := strings.Cut(text, "/")
	center, badCenter := strconv.ParseFloat(before, 64)
	width, badWidth := strconv.ParseFloat(after, 64)
	given := dicom.Window{Center: center, Width: width}
	for name, window := range ctWindows {
		if text == name || given == window {
			return dicom.Display{Window: window, OnlyCT: true}, nil
		}
	}
	if badCenter != nil || badWidth != nil || !(math.Abs(center) < 1e9 && width >= 1 && width < 1e9) {
		return dicom.Display{}, fmt.Errorf("there is no window %q; choose %s", text, Windows)
	}
	// Only Hounsfield's scale has its middle below zero.
	return dicom.Display{Window: given, OnlyCT: center < 0}, nil
}

// showDeep gives an image of 16 bits a channel its black and white, in place, and returns the bits of any image.
func showDeep(img image.Image, d dicom.Display) (bits int) {
	var pix []byte
	colours, cell := 3, 8
	switch deep := img.(type) {
	case *image.Gray16:
		pix, colours, cell = deep.Pix, 1, 2
	case *image.RGBA64:
		pix = deep.Pix
	case *image.NRGBA64:
		pix = deep.Pix
	default:
		return 8
	}
	at := func(i int) []byte { return pix[i/colours*cell+i%colours*2:] }
	values, widened := levels.Image{Values: make([]float32, len(pix)/cell*colours), Width: img.Bounds().Dx() * colours}, true
	for i := range values.Values {
		v := at(i)
		values.Values[i], widened = float32(binary.BigEndian.Uint16(v)), widened && v[0] == v[1]
	}
	switch low, high := values.Extremes(); {
	case widened:
	case !d.AsFile || d.Range != nil:
		black, white := rangeOf(values, d)
		for i, v := range values.Values {
			binary.BigEndian.PutUint16(at(i), level(v, black, white))
		}
	case low < high && high-low < 1<<14: // the window "file" stretches what spans under a quarter of its bits
		for i, v := range values.Values {
			binary.BigEndian.PutUint16(at(i), uint16((float64(v)-low)*math.MaxUint16/(high-low)))
		}
	}
	return 16
}

// showValues makes a grey image of values that 16 unsigned bits cannot hold.
func showValues(values levels.Image, d dicom.Display) *image.Gray16 {
	img := image.NewGray16(image.Rect(0, 0, values.Width, len(values.Values)/values.Width))
	black, white := rangeOf(values, d)
	for i, v := range values.Values {
		binary.BigEndian.PutUint16(img.Pix[2*i:], level(v, black, white))
	}
	return img
}

func rangeOf(values levels.Image, d dicom.Display) (black, white float64) {
	if d.Range != nil {
		return d.Range(values)
	}
	return values.Range()
}

// level shows NaN as black.
func level(value float32, black, white float64) uint16 {
	if !(float64(value) > black) {
		return 0
	}
	return uint16(min((float64(value)-black)/(white-black), 1)*math.MaxUint16 + 0.5)
}
