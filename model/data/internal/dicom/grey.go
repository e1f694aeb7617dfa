package dicom

import (
	"encoding/binary"
	"fmt"
	"image"
	"math"
	"slices"

	"consilium/model/data/internal/levels"
)

// A greyscale says how a file's stored values become grey levels.
type greyscale struct {
	shared     contrast
	perFrame   []reader // an enhanced file's functional groups, parsed when their frame is wanted
	padding    [2]int64 // the lowest and highest stored values that are not part of the image
	inverted   bool
	hounsfield bool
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

func readGreyscale(set *dataset, l layout, h Header) greyscale {
	g := greyscale{
		shared:     contrast{slope: 1},
		padding:    noPadding,
		inverted:   l.model == monochrome1 || set.text(presentationShape) == "INVERSE",
		hounsfield: inHounsfieldUnits(set, h),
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
	if voi != nil {
		voi.fitPeak()
	}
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

func (g *greyscale) contrastOf(index int) (contrast, error) {
	c := g.shared
	if len(g.perFrame) == 0 {
		return c, nil
	}
	groups := g.perFrame[index].dataset()
	c.update(groups.first(frameRescale), groups.first(frameVOI))
	return c, groups.err
}

func (c *contrast) describeWindow() string {
	switch {
	case c.voi != nil:
		return "a VOI table"
	case c.window.Width > 0:
		return fmt.Sprintf("%g/%g", c.window.Center, c.window.Width)
	}
	return ""
}

// A curve takes a stored value to a level, which may fall outside 0 to 1.
type curve func(stored int64) float64

func (g *greyscale) render(f frame, index int, d Display) (Picture, error) {
	c, err := g.contrastOf(index)
	if err != nil {
		return Picture{}, err
	}
	p := Picture{Hounsfield: g.hounsfield, ManyValues: f.hasManyValues(), LooksSigned: f.looksSigned(g.padding, g.hounsfield)}
	if p.LooksSigned && g.hounsfield {
		f.signed = true // no tissue is as dense as the air would be
	}
	padding := f.paddingAtAnEnd(g.padding)
	level := g.choose(&c, &f, padding, d, &p)
	img := image.NewGray16(image.Rect(0, 0, f.width, f.height))
	for i := range f.cells {
		if stored := f.sample(i); !within(stored, padding) {
			binary.BigEndian.PutUint16(img.Pix[2*i:], quantise(level(stored)))
		}
	}
	p.Image = img
	return p, nil
}

// choose picks the first that fits of the display's window, the CT curve, the file's window and the frame's own range.
func (g *greyscale) choose(c *contrast, f *frame, padding [2]int64, d Display, p *Picture) curve {
	given := *c
	given.voi, given.window, given.function = nil, d.Window, "LINEAR"
	switch {
	case g.hounsfield && d.Window != (Window{}):
		p.Windowed = true
		return given.windowed(f.signed)
	case g.hounsfield && !d.AsFile:
		return func(stored int64) float64 { return hounsfieldLevel(c.rescale(stored, f.signed)) }
	case d.Window != (Window{}) && !d.OnlyCT && f.shownBy(given.windowed(f.signed), padding):
		p.Windowed = true
		return g.upright(given.windowed(f.signed))
	case c.describeWindow() != "" && (d.AsFile || f.shownBy(c.windowed(f.signed), padding)):
		return g.upright(c.windowed(f.signed))
	case d.AsFile:
		return g.upright(c.storedRange(f, padding))
	}
	return g.ownRange(c, f, padding)
}

func (g *greyscale) upright(level curve) curve {
	if !g.inverted {
		return level
	}
	return func(stored int64) float64 { return float64(^quantise(level(stored))) / 0xffff }
}

// ctCurve joins Hounsfield values to levels. It is steepest over brain and soft tissue, and clips neither lung nor bone.
var ctCurve = []struct{ hu, level float64 }{{-1000, 0}, {-200, 0.22}, {0, 0.38}, {100, 0.62}, {300, 0.78}, {1500, 1}}

func hounsfieldLevel(hu float64) float64 {
	i := 1
	for i < len(ctCurve)-1 && hu > ctCurve[i].hu {
		i++
	}
	a, b := ctCurve[i-1], ctCurve[i]
	return a.level + (hu-a.hu)*(b.level-a.level)/(b.hu-a.hu)
}

// windowed applies the contrast's table or window.
func (c *contrast) windowed(signed bool) curve {
	center, width := c.window.Center, c.window.Width
	level := ramp(center-width/2, width-1)
	switch {
	case c.voi != nil:
		signedInput := c.modality == nil && (signed || c.intercept < 0 || c.slope < 0)
		level = func(x float64) float64 { return c.voi.at(x, signedInput) / c.voi.peak }
	case c.function == "SIGMOID":
		level = func(x float64) float64 { return 1 / (1 + math.Exp(-4*(x-center)/width)) }
	case c.function == "LINEAR_EXACT" || width < 1: // LINEAR is not defined below 1
		level = ramp(center-width/2, width)
	}
	return func(stored int64) float64 { return level(c.rescale(stored, signed)) }
}

// ramp rises from 0 at low to 1 at low+width. With no width it is a step.
func ramp(low, width float64) func(float64) float64 {
	width = max(width, math.SmallestNonzeroFloat32)
	return func(x float64) float64 { return (x - low) / width }
}

// storedRange keeps the levels of a frame that spans a quarter of its bits, and stretches any other between its extremes.
func (c *contrast) storedRange(f *frame, padding [2]int64) curve {
	low, high := math.Inf(1), math.Inf(-1)
	for i := range f.cells {
		if stored := f.sample(i); !within(stored, padding) {
			x := c.rescale(stored, f.signed)
			low, high = min(low, x), max(high, x)
		}
	}
	if low >= high && padding != noPadding { // such as a mask whose background is padding
		return c.storedRange(f, noPadding)
	}
	lowest, highest := f.limits()
	if a, b := c.rescale(lowest, f.signed), c.rescale(highest, f.signed); c.modality == nil && (f.stored <= 8 || 4*(high-low) >= math.Abs(b-a)) {
		low, high = min(a, b), max(a, b)
	}
	level := ramp(low, high-low)
	return func(stored int64) float64 { return level(c.rescale(stored, f.signed)) }
}

// ownRange shows a frame as a PNG of the same values would be shown.
func (g *greyscale) ownRange(c *contrast, f *frame, padding [2]int64) curve {
	lowest, highest := f.limits()
	// A rescale moves black and white with the values, so only its direction counts.
	value := func(stored int64) float64 { return float64(stored) }
	switch backwards := g.inverted != (c.modality == nil && c.slope < 0); {
	case c.modality != nil && backwards:
		value = func(stored int64) float64 { return c.modality.peak - c.rescale(stored, f.signed) }
	case c.modality != nil:
		value = func(stored int64) float64 { return c.rescale(stored, f.signed) }
	case backwards:
		value = func(stored int64) float64 { return float64(lowest + highest - stored) }
	}
	black, white := float64(lowest), float64(highest)
	if f.stored > 8 || c.modality != nil {
		values := levels.Image{Values: slices.Repeat([]float32{float32(math.NaN())}, len(f.cells)), Width: f.width}
		for i := range f.cells {
			if stored := f.sample(i); !within(stored, padding) {
				values.Values[i] = float32(value(stored))
			}
		}
		if black, white = values.Range(); black == white && padding != noPadding { // a mask whose background is padding
			black--
		}
	}
	level := ramp(black, white-black)
	return func(stored int64) float64 { return level(value(stored)) }
}
