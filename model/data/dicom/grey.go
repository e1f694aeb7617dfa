package dicom

import (
	"encoding/binary"
	"image"
	"math"
)

// A greyscale says how a file's stored values become grey levels.
type greyscale struct {
	shared   contrast
	perFrame []reader // an enhanced file's functional groups, parsed when their frame is wanted
	padding  [2]int64 // the lowest and highest stored values that are not part of the image
	inverted bool
}

var noPadding = [2]int64{1, 0}

// A contrast takes a stored value to a modality's units, and those to a level from 0 to 1.
// In each step a table goes before a formula.
type contrast struct {
	modality         *lut
	slope, intercept float64
	voi              *lut
	window           Window
	function         string
}

func readGreyscale(set *dataset, l layout) greyscale {
	g := greyscale{
		shared:   contrast{slope: 1},
		padding:  noPadding,
		inverted: l.model == monochrome1 || set.text(presentationShape) == "INVERSE",
	}
	g.shared.update(set, set)
	groups := set.first(sharedGroups)
	g.shared.update(groups.first(frameRescale), groups.first(frameVOI))
	var err error
	if g.perFrame, err = set.elements[perFrameGroups].items(l.frames); len(g.perFrame) > 0 && len(g.perFrame) < l.frames {
		err = damaged("it describes %d of its %d frames", len(g.perFrame), l.frames)
	}
	set.fail(err)
	if set.has(paddingValue) {
		value := set.short(paddingValue, 0)
		a, b := widen(uint16(value), l.signed), widen(uint16(set.short(paddingLimit, value)), l.signed)
		g.padding = [2]int64{min(a, b), max(a, b)}
	}
	return g
}

// update replaces each step of c that the attributes describe.
func (c *contrast) update(rescale, view *dataset) {
	modality := readLUT(rescale.first(modalityLUTs), lutDescriptor, lutData)
	if modality != nil || rescale.has(rescaleSlope) || rescale.has(rescaleIntercept) {
		c.modality, c.slope, c.intercept = modality, rescale.number(rescaleSlope, 1), rescale.number(rescaleIntercept, 0)
		if c.slope == 0 && modality == nil {
			rescale.fail(damaged("its rescale slope is 0"))
		}
	}
	voi := readLUT(view.first(voiLUTs), lutDescriptor, lutData)
	window := Window{view.number(windowCenter, 0), view.number(windowWidth, 0)}
	if voi != nil || window.Width > 0 && view.has(windowCenter) {
		c.voi, c.window, c.function = voi, window, view.text(windowFunction)
	}
}

func (c *contrast) rescale(stored int64, signed bool) float64 {
	if c.modality != nil {
		return c.modality.at(float64(stored), signed)
	}
	return float64(stored)*c.slope + c.intercept
}

func (g *greyscale) render(f frame, index int, w Window) (image.Image, error) {
	c := g.shared
	if len(g.perFrame) > 0 {
		groups := g.perFrame[index].dataset()
		if c.update(groups.first(frameRescale), groups.first(frameVOI)); groups.err != nil {
			return nil, groups.err
		}
	}
	if w != (Window{}) {
		c.voi, c.window, c.function = nil, w, "LINEAR"
	}
	curve := g.curve(&c, &f)
	img := image.NewGray16(image.Rect(0, 0, f.width, f.height))
	for i := range f.cells {
		level := quantise(curve(c.rescale(f.sample(i), f.signed)))
		if g.inverted {
			level = ^level
		}
		binary.BigEndian.PutUint16(img.Pix[2*i:], level)
	}
	return img, nil
}

// curve returns the map from rescaled values to levels, which may fall outside 0 to 1.
func (g *greyscale) curve(c *contrast, f *frame) func(float64) float64 {
	center, width := c.window.Center, c.window.Width
	switch {
	case c.voi != nil:
		signed := c.modality == nil && (f.signed || c.intercept < 0 || c.slope < 0)
		return func(x float64) float64 { return c.voi.at(x, signed) / c.voi.peak }
	case width == 0:
		low, high := c.span(f, g.padding)
		if low >= high { // such as a mask whose background is padding
			low, high = c.span(f, noPadding)
		}
		// A picture that fills a good part of its bits is shown as a PNG would be, and alike in every slice.
		if first, last := c.fullRange(f); c.modality == nil && (f.stored <= 8 || 4*(high-low) >= last-first) {
			low, high = first, last
		}
		return ramp(low, high-low)
	case c.function == "SIGMOID":
		return func(x float64) float64 { return 1 / (1 + math.Exp(-4*(x-center)/width)) }
	case c.function == "LINEAR_EXACT" || width < 1: // LINEAR is not defined below 1
		return ramp(center-width/2, width)
	}
	return ramp(center-width/2, width-1)
}

// ramp rises from 0 at low to 1 at low+width. With no width it is a step.
func ramp(low, width float64) func(float64) float64 {
	width = max(width, math.SmallestNonzeroFloat32)
	return func(x float64) float64 { return (x - low) / width }
}

// fullRange returns the lowest and highest rescaled values that the stored bits allow.
func (c *contrast) fullRange(f *frame) (low, high float64) {
	var lowest int64
	if f.signed {
		lowest = -1 << (f.stored - 1)
	}
	a, b := c.rescale(lowest, f.signed), c.rescale(lowest+1<<f.stored-1, f.signed)
	return min(a, b), max(a, b)
}

// span returns the lowest and highest rescaled values of the pixels that are not padding.
func (c *contrast) span(f *frame, padding [2]int64) (low, high float64) {
	low, high = math.Inf(1), math.Inf(-1)
	for i := range f.cells {
		if stored := f.sample(i); stored < padding[0] || stored > padding[1] {
			x := c.rescale(stored, f.signed)
			low, high = min(low, x), max(high, x)
		}
	}
	return low, high
}
