package dicom

import (
	"image"
	"math"
	"testing"
)

func table(first, bits uint16, data any, count uint16) sequence {
	return sequence{{lutDescriptor: words{count, first, bits}, lutData: data}}
}

func window(center, width string) attrs { return attrs{windowCenter: center, windowWidth: width} }

const minus1, minus2 = 0xffff, 0xfffe

var greyCases = map[string]struct {
	file   attrs
	window Window
	want   []float64
}{
	"own range":      {file: grey(10, 15, 30), want: []float64{0, .25, 1}},
	"full range":     {file: grey(0x3333, 0xcccc), want: []float64{.2, .8}},
	"signed range":   {file: grey(0x8000+0x3333, 0xcccc-0x8000).with(attrs{pixelRepresentation: 1, rescaleSlope: "3"}), want: []float64{.2, .8}},
	"eight bits":     {file: eightBit(monochrome2, 2, 1, []byte{51, 52}), want: []float64{.2, .2039}},
	"flat":           {file: grey(7, 7), want: []float64{0, 0}},
	"MONOCHROME1":    {file: grey(10, 15, 30).with(attrs{photometric: monochrome1}), want: []float64{1, .75, 0}},
	"INVERSE":        {file: grey(10, 30).with(attrs{presentationShape: "INVERSE"}), want: []float64{1, 0}},
	"inverted once":  {file: grey(10, 30).with(attrs{photometric: monochrome1, presentationShape: "INVERSE"}), want: []float64{1, 0}},
	"negative slope": {file: grey(10, 15, 30).with(attrs{rescaleSlope: "-2"}), want: []float64{1, .75, 0}},
	"padding": {
		file: grey(0x10000-2000, 10, 15, 30).with(attrs{pixelRepresentation: 1, paddingValue: -2000}),
		want: []float64{0, 0, .25, 1},
	},
	"padding range":       {file: grey(0, 5, 10, 15, 30).with(attrs{paddingValue: 5, paddingLimit: 0}), want: []float64{0, 0, 0, .25, 1}},
	"mask on padding":     {file: grey(0, 1).with(attrs{paddingValue: 0}), want: []float64{0, 1}},
	"nothing but padding": {file: grey(3, 3).with(attrs{paddingValue: 3}), want: []float64{0, 0}},
	"first window":        {file: grey(0, 8, 9, 12, 99).with(window(`10.5\50`, `5\9`)), want: []float64{0, 0, .25, 1, 1}},
	"threshold":           {file: grey(9, 10).with(window("10", "1")), want: []float64{0, 1}},
	"window of no width":  {file: grey(10, 30).with(window("0", "0")), want: []float64{0, 1}},
	"LINEAR_EXACT":        {file: grey(8, 9, 12).with(window("10", "4")).with(attrs{windowFunction: "LINEAR_EXACT"}), want: []float64{0, .25, 1}},
	"SIGMOID":             {file: grey(10, 11).with(window("10", "4")).with(attrs{windowFunction: "SIGMOID"}), want: []float64{.5, .7311}},
	"given window": {
		file:   grey(0, 212, 587).with(attrs{rescaleSlope: "2", rescaleIntercept: " -1024 ", voiLUTs: table(0, 8, words{9}, 1)}),
		window: Window{-599.5, 1501},
		want:   []float64{326. / 1500, .5, 1},
	},
	"modality table": {
		file: grey(minus2, minus1, 0, 9).with(attrs{pixelRepresentation: 1, rescaleSlope: "-1", modalityLUTs: table(minus1, 16, words{100, 110, 140}, 3)}),
		want: []float64{0, 0, .25, 1},
	},
	"VOI table before window": {
		file: grey(0, 1, 2).with(window("99", "9")).with(attrs{rescaleIntercept: "-2", voiLUTs: table(minus2, 12, words{0, 819, 4095}, 3)}),
		want: []float64{0, .2, 1},
	},
	"VOI table that ends past its bits": {file: grey(0, 1, 2).with(attrs{voiLUTs: table(0, 12, words{0, 819, 4096}, 3)}), want: []float64{0, .2, 1}},
	"VOI table short of its bits":       {file: grey(0, 1, 2).with(attrs{voiLUTs: table(0, 16, words{0, 819, 4095}, 3)}), want: []float64{0, .2, 1}},
	"bright padding":                    {file: grey(99, 9, 12).with(window("10.5", "5")).with(attrs{paddingValue: 99}), want: []float64{0, .25, 1}},
	"padding among the values":          {file: grey(8, 9, 12).with(window("10.5", "5")).with(attrs{paddingValue: 9}), want: []float64{0, .25, 1}},
	"VOI table of bytes":                {file: grey(5, 6, 7).with(attrs{voiLUTs: table(5, 8, words{0x3300, 0x00ff}, 3)}), want: []float64{0, .2, 1}},
	"functional groups": {
		file: grey(1, 1, 1).with(attrs{
			columns: 1, numberOfFrames: "3",
			sharedGroups: open{{frameRescale: open{{rescaleIntercept: "8"}}, frameVOI: sequence{window("10.5", "5")}}},
			perFrameGroups: sequence{
				{},
				{frameRescale: sequence{{rescaleSlope: "11"}}},
				{frameVOI: unknown{window("9.5", "3")}},
			},
		}),
		want: []float64{.25, .75, .5},
	},
}

func TestGreyLevelsAsTheFileAsks(t *testing.T) {
	for name, c := range greyCases {
		for _, syntax := range []string{implicitSyntax, explicitSyntax, bigEndianSyntax} {
			t.Run(name+" "+syntax, func(t *testing.T) {
				f := read(t, build(syntax, c.file))
				var levels []float64
				for i, v := range shown(t, f, Display{Window: c.window, AsFile: true}) {
					if i%3 == 0 {
						levels = append(levels, float64(v)/0xffff)
					}
				}
				near(t, "levels", levels, c.want, 1e-4)
			})
		}
	}
}

func TestTableOf65536Entries(t *testing.T) {
	entries := make(words, 1<<16)
	entries[0xffff] = 0x9234
	f := read(t, build(explicitSyntax, grey(0xffff).with(attrs{voiLUTs: table(0, 16, entries, 0)})))
	equal(t, "level", shown(t, f, Display{AsFile: true})[0], 0x9234)
}

func palette(bits uint16, red, green, blue any) attrs {
	descriptor := words{2, 5, bits}
	return eightBit(paletteColour, 2, 1, []byte{0, 6}).with(attrs{
		redDescriptor: descriptor, redDescriptor + 1: descriptor, redDescriptor + 2: descriptor,
		redData: red, redData + 1: green, redData + 2: blue,
	})
}

var colourCases = map[string]struct {
	file attrs
	want []uint16 // in 8 bits
}{
	"RGB":               {eightBit(rgb, 2, 1, []byte{1, 2, 3, 4, 5, 6}), []uint16{1, 2, 3, 4, 5, 6}},
	"planar frames":     {eightBit(rgb, 2, 1, []byte{1, 4, 2, 5, 3, 6, 7, 10, 8, 11, 9, 12}).with(attrs{planarConfiguration: 1, numberOfFrames: "2"}), []uint16{1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12}},
	"YBR_FULL":          {eightBit(ybrFull, 2, 1, []byte{76, 85, 255, 50, 128, 128}), []uint16{254, 0, 0, 50, 50, 50}},
	"YBR_FULL_422":      {eightBit(ybrFull422, 2, 1, []byte{100, 110, 128, 138}), []uint16{114, 93, 100, 124, 103, 110}},
	"422 at full size":  {eightBit(ybrFull422, 2, 1, []byte{76, 85, 255, 50, 128, 128}), []uint16{254, 0, 0, 50, 50, 50}},
	"palette of words":  {palette(16, words{0x0101, 0x0404}, words{0x0202, 0x0505}, words{0x0303, 0x0606}), []uint16{1, 2, 3, 4, 5, 6}},
	"palette of bytes":  {palette(8, []byte{1, 4}, []byte{2, 5}, []byte{3, 6}), []uint16{1, 2, 3, 4, 5, 6}},
	"palette claims 16": {palette(16, words{1, 4}, words{2, 5}, words{3, 6}), []uint16{1, 2, 3, 4, 5, 6}},
	"palette claims 8":  {palette(8, words{0x0101, 0x0404}, words{0x0202, 0x0505}, words{0x0303, 0x0606}), []uint16{1, 2, 3, 4, 5, 6}},
}

func TestColourTakesNoWindow(t *testing.T) {
	for name, c := range colourCases {
		t.Run(name, func(t *testing.T) {
			got := shown(t, read(t, build(explicitSyntax, c.file)), Display{Window: Window{40, 400}})
			for i := range got {
				got[i] /= 257
			}
			equal(t, "colours", got, c.want)
		})
	}
}

func TestFrameArguments(t *testing.T) {
	f := read(t, build(explicitSyntax, grey(1, 2)))
	if img, err := f.Frame(0, Display{}); err != nil || img.Image.(*image.Gray16).Rect != image.Rect(0, 0, 2, 1) {
		t.Errorf("got %v, %v", img, err)
	}
	for _, i := range []int{-1, 1} {
		if _, err := f.Frame(i, Display{}); err == nil {
			t.Errorf("frame %d was given", i)
		}
	}
	for _, w := range []Window{{40, 0}, {40, -1}, {math.NaN(), 1}, {0, math.Inf(1)}} {
		if _, err := f.Frame(0, Display{Window: w}); err == nil {
			t.Errorf("window %v was taken", w)
		}
	}
}
