package data

import (
	"image"
	"image/draw"
	"math"
	"math/rand/v2"
	"strings"
	"testing"
)

func TestOneHounsfieldValueIsOneLevel(t *testing.T) {
	slice := anatomy(32, 1)
	want := shownAs(t, slice.ct().encode(), "")
	for name, file := range map[string]header{
		"a lung window":   slice.ct().with(header{tagCenter: "-600", tagWidth: "1500"}),
		"no window":       slice.ct().with(header{tagCenter: nil, tagWidth: nil}),
		"a VOI table":     slice.ct().with(header{tagVOI: voiTable(12, 4095)}),
		"signed":          slice.ct().with(header{tagSigned: 1, tagIntercept: nil, tagPixels: slice.words()}),
		"halves":          slice.ct().with(header{tagSlope: "0.5", tagPixels: slice.mapped(func(v int) int { return 2 * (v + 1024) }).words()}),
		"MONOCHROME1":     slice.ct().with(header{tagPhotometric: "MONOCHROME1"}),
		"no modality":     slice.ct().with(header{tagModality: nil}),
		"a plain capture": slice.ct().with(header{tagClass: storageClass + "7"}),
	} {
		alike(t, name, shownAs(t, file.encode(), ""), want, 0)
	}
	// Emphysema and lung, fat and water, white and grey matter, clot, and two densities of bone.
	tissues := plane{-950, -850, -100, 0, 28, 38, 70, 400, 1000}
	shown := shownAs(t, tissues.ct().encode(), "auto")
	for i, level := range []int{3, 10, 76, 97, 114, 120, 140, 204, 232} {
		if got := greyAt(shown, i%3, i/3); got != level {
			t.Errorf("%d HU is level %d, not %d", tissues[i], got, level)
		}
	}
}

func TestWindowFileFollowsTheHeader(t *testing.T) {
	file := plane{-160, 40, 239, 0}.ct()
	equal(t, "40 HU", []int{
		greyAt(shownAs(t, file.encode(), "file"), 1, 0),
		greyAt(shownAs(t, file.with(header{tagCenter: "-600", tagWidth: "1500"}).encode(), "file"), 1, 0),
	}, []int{128, 237})

	root, o := tree{"a/1": anatomy(16, 1).ct().encode()}.write(t), Options{Size: 16, Channels: 1, Cache: t.TempDir()}
	for _, o.Window = range []string{"file", "auto", "lung"} {
		equal(t, "through the cache, "+o.Window, values(open(t, root, o).All, 0), input(shownAs(t, anatomy(16, 1).ct().encode(), o.Window), 16, 1))
	}
}

func TestCTWindowAppliesToCTAlone(t *testing.T) {
	radiograph := uptake(3800).xray().encode()
	for _, window := range []string{"soft-tissue", "bone", "400/1800", "-500/1400", "50/100"} {
		alike(t, window, shownAs(t, radiograph, window), shownAs(t, radiograph, "auto"), 0)
	}
	equal(t, "a window of its own values", []int{greyAt(shownAs(t, radiograph, "3800/7600"), 30, 34)}, []int{128})

	src := open(t, tree{"a/ct": anatomy(32, 1).ct().encode(), "a/dx": radiograph}.write(t), Options{Size: 32, Window: "soft-tissue"})
	says(t, src, "Mixed modalities", "CT (1 file), X-ray (1 file)")
	says(t, src, "The window soft-tissue cannot apply", "1 file (a/dx)")
}

func says(t *testing.T, src *Source, start, want string) {
	t.Helper()
	if !strings.Contains(warned(src, start), want) {
		t.Errorf("no warning of %q says %q: %q", start, want, src.Warnings)
	}
}

func TestWindowThatMissesThePixels(t *testing.T) {
	bright := uptake(1500).plus(12000).mr()
	for _, center := range []string{"3000", "30000"} {
		alike(t, center, shownAs(t, bright.with(header{tagCenter: center, tagWidth: "2400"}).encode(), ""), shownAs(t, bright.encode(), ""), 0)
	}
	equal(t, "a window that fits", []int{greyAt(shownAs(t, bright.with(header{tagCenter: "13500", tagWidth: "3000"}).encode(), ""), 30, 34)}, []int{128})
}

func TestDeclaredPaddingIsBlack(t *testing.T) {
	breast := anatomy(32, 1).mapped(func(v int) int { return max(0, 1500+8*v) })
	padded := func(model string, padding int) header {
		return breast.mapped(func(v int) int {
			if v == 0 {
				return padding
			} else if model == "MONOCHROME1" {
				return 4095 - v
			}
			return v
		}).xray().with(header{tagPhotometric: model, tagPadding: padding})
	}
	for _, file := range []header{padded("MONOCHROME2", 4095), padded("MONOCHROME1", 0), padded("MONOCHROME1", 4095)} {
		alike(t, "a padded image", shownAs(t, file.encode(), ""), shownAs(t, breast.xray().encode(), ""), 0)
	}
}

// voiTable rises evenly to top over 4,096 entries.
func voiTable(bits, top int) header {
	entries := make(plane, 4096)
	for i := range entries {
		entries[i] = i * top / 4095
	}
	return header{0x0028_3002: plane{4096, 0, bits}.words(), 0x0028_3006: entries.words()}
}

func TestOnePictureInEveryDepth(t *testing.T) {
	plain := shownAs(t, uptake(16000).mr().encode(), "")
	for name, file := range map[string][]byte{
		"signed":         uptake(32767).mr().with(header{tagSigned: 1, tagSlope: "0.5"}).encode(),
		"below zero":     uptake(16000).plus(-9000).mr().with(header{tagSigned: 1}).encode(),
		"MONOCHROME1":    uptake(4095).mapped(func(v int) int { return 4095 - v }).mr().with(header{tagPhotometric: "MONOCHROME1"}).encode(),
		"10-bit PNG":     pngOf(uptake(1023).deep()),
		"16-bit PNG":     pngOf(uptake(65535).deep()),
		"raised PNG":     pngOf(uptake(4000).plus(32768).deep()),
		"16-bit TIFF":    tiffFile(uptake(4095).page(16, 1)),
		"signed TIFF":    tiffFile(uptake(4095).plus(-1024).page(16, 2)),
		"32-bit TIFF":    tiffFile(uptake(1e6).page(32, 1)),
		"floating point": tiffFile(uptake(4095).plus(-1024).page(32, 3)),
	} {
		alike(t, name, shownAs(t, file, ""), plain, 1)
	}
	tabled := func(bits, top int) image.Image {
		return shownAs(t, uptake(4095).mr().with(header{tagVOI: voiTable(bits, top)}).encode(), "")
	}
	alike(t, "a table that ends at 4096", tabled(12, 4096), tabled(12, 4095), 1)
	alike(t, "12 bits in a table of 16", tabled(16, 4095), tabled(12, 4095), 0)
	alike(t, "a straight table", tabled(12, 4095), plain, 26) // a hundredth of this cone is a tenth of its height
}

func TestEightBitsSavedAtSixteen(t *testing.T) {
	original, marker := uptake(150).plus(40), image.Rect(2, 2, 5, 5)
	want := original.mapped(func(v int) int { return 257 * v }).deep()
	for _, factor := range []int{1, 256, 257} {
		wide := original.mapped(func(v int) int { return factor * v })
		alike(t, "PNG", shownAs(t, pngOf(wide.deep()), ""), want, 0)
		alike(t, "DICOM", shownAs(t, wide.mr().encode(), ""), want, 0)
		alike(t, "with a marker", shownAs(t, pngOf(wide.painted(marker, 60000).deep()), ""), want, 0, marker)
	}
}

func TestDeepLevelsStayPut(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for name, slice := range map[string]plane{
		"drawn":       anatomy(64, 1),
		"lesion":      anatomy(64, 2).painted(image.Rect(20, 20, 30, 30), 240),
		"noisy air":   anatomy(64, 3).mapped(func(v int) int { return v + int(8*random.NormFloat64()) }),
		"smooth cone": uptake(2000).plus(-1000),
	} {
		slice = slice.plus(32768)
		want := shownAs(t, pngOf(slice.deep()), "")
		for _, c := range []struct {
			area  image.Rectangle
			value int
		}{
			{image.Rect(40, 30, 42, 32), 35768}, {image.Rect(40, 30, 47, 37), 35768}, {image.Rect(2, 2, 12, 12), 65535}, // clips and a marker
			{image.Rect(0, 0, 4, 4), 29744}, {image.Rect(3, 3, 6, 6), 0}, {image.Rect(0, 0, 64, 6), 0}, {image.Rect(0, 0, 64, 6), 65535}, // padding
		} {
			alike(t, name+" with "+c.area.String(), shownAs(t, pngOf(slice.painted(c.area, c.value).deep()), ""), want, 3, c.area)
		}
		for _, padding := range []int{0, 31268, 65535} {
			framed := make(plane, 96*96).plus(padding).deep()
			draw.Draw(framed, image.Rect(16, 16, 80, 80), slice.deep(), image.Point{}, draw.Src)
			alike(t, name+" in a frame", shownAs(t, pngOf(framed), "").(*image.Gray16).SubImage(image.Rect(16, 16, 80, 80)), want, 0)
		}
		circle := slice.plus(0)
		for i := range circle {
			if math.Hypot(float64(i%64)-31.5, float64(i/64)-31.5) > 32 {
				circle[i] = 31268
			}
		}
		alike(t, name+" in a circle", shownAs(t, pngOf(circle.deep()), ""), want, 3, image.Rect(0, 0, 64, 10), image.Rect(0, 54, 64, 64), image.Rect(0, 0, 10, 64), image.Rect(54, 0, 64, 64))
	}
	src := open(t, tree{"a/1.png": pngOf(anatomy(32, 1).plus(32768).deep())}.write(t), Options{Size: 8, Window: "lung"})
	says(t, src, "The window lung cannot apply", "1 file (a/1.png)")
}

func TestDeepLevelsHaveNoCliff(t *testing.T) {
	sweep := func(what string, steps int, image func(step int) plane) {
		before := -1
		for step := range steps {
			img := image(step).deep()
			showDeep(img, must(parseWindow("auto")))
			level := greyAt(img, 38, 38)
			if before >= 0 && max(level-before, before-level) > 6 {
				t.Errorf("%s: the tissue goes from %d to %d at step %d", what, before, level, step)
			}
			before = level
		}
	}
	growth := func(step int) int { return int(100 * math.Pow(1.02, float64(step))) }
	sweep("the whole image", 320, func(step int) plane { return uptake(growth(step)) })
	sweep("one pixel", 320, func(step int) plane { return uptake(3000).painted(image.Rect(9, 9, 10, 10), growth(step)) })
	sweep("a marker", 320, func(step int) plane { return uptake(3000).painted(image.Rect(3, 3, 10, 10), growth(step)) })
}

func TestSmallFindingStandsOutOfADeepImage(t *testing.T) {
	shown := shownAs(t, pngOf(anatomy(64, 1).painted(image.Rect(30, 30, 33, 33), 240).plus(32768).deep()), "")
	if lesion, tissue := greyAt(shown, 31, 31), greyAt(shown, 40, 31); lesion < tissue+30 {
		t.Errorf("the lesion is %d and the tissue %d", lesion, tissue)
	}
}
