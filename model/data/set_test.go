package data

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"image"
	"image/color"
	"image/draw"
	"image/jpeg"
	"math"
	"slices"
	"strings"
	"testing"
)

func TestSubsetKeepsLabelsNamesAndPixels(t *testing.T) {
	set := NewSet(Options{Classes: []string{"a", "b", "c"}, Size: 8, Channels: 3})
	for i, label := range []int{0, 2, 2} {
		set.Add(string(rune('x'+i)), label, greyImage(uint64(i)))
	}
	subset := set.Subset([]int{2, 0})
	equal(t, "counts", subset.Counts(), []int{1, 0, 1})
	equal(t, "names", names(subset), []string{"z", "x"})
	equal(t, "pixels", values(subset, 0), input(greyImage(2), 8, 3))
}

func TestInputIsHeightWidthChannel(t *testing.T) {
	img := image.NewRGBA(image.Rect(5, 5, 7, 7))
	img.Set(6, 5, color.RGBA{255, 0, 51, 255})
	equal(t, "colour", input(img, 2, 3), []float32{0, 0, 0, 1, 0, 0.2, 0, 0, 0, 0, 0, 0})
	equal(t, "grey", input(img, 2, 1), []float32{0, 82.0 / 255, 0, 0})
}

func TestShrinkingDoesNotAlias(t *testing.T) {
	stripes := image.NewGray(image.Rect(0, 0, 128, 128))
	for i := 0; i < len(stripes.Pix); i += 4 {
		stripes.Pix[i] = 255
	}
	if got := input(stripes, 8, 1)[3*8+3]; math.Abs(float64(got)-0.25) > 0.01 {
		t.Errorf("one white column in four shrank to %v, want 0.25", got)
	}
}

func TestEveryWayOfSavingGreyGivesTheSameInput(t *testing.T) {
	original := greyImage(1)
	var greys color.Palette
	for level := range 256 {
		greys = append(greys, color.Gray{Y: uint8(255 - level)})
	}
	for _, saved := range []draw.Image{
		image.NewRGBA(original.Rect), image.NewGray16(original.Rect), image.NewNRGBA64(original.Rect), image.NewPaletted(original.Rect, greys),
	} {
		draw.Draw(saved, original.Rect, original, image.Point{}, draw.Src)
		img := shownAs(t, pngOf(saved), "")
		equal(t, "input", input(img, 7, 1), input(original, 7, 1))
		if digestOf(img) != digestOf(original) {
			t.Errorf("saved as %T, the image is no longer a duplicate", saved)
		}
	}
}

func TestOversizedImageIsRefusedFromItsHeader(t *testing.T) {
	header := pngOf(greyImage(0))[:33]
	binary.BigEndian.PutUint32(header[16:], 20000)
	binary.BigEndian.PutUint32(header[20:], 20000)
	binary.BigEndian.PutUint32(header[29:], crc32.ChecksumIEEE(header[12:29]))
	if _, err := framesOf(t, header, ""); err == nil || !strings.Contains(err.Error(), "20000×20000 pixels, past the limit") {
		t.Errorf("got %v", err)
	}
}

// quarterTurn is an EXIF segment with one tag: orientation 6, clockwise.
const quarterTurn = "\xff\xe1\x00\x22Exif\x00\x00MM\x00\x2a\x00\x00\x00\x08\x00\x01\x01\x12\x00\x03\x00\x00\x00\x01\x00\x06\x00\x00\x00\x00\x00\x00"

func TestPhotographIsTurnedUpright(t *testing.T) {
	file := jpegOf(greyImage(1))
	stored := shownAs(t, file, "")
	upright := shownAs(t, slices.Concat(file[:2], []byte(quarterTurn), file[2:]), "")
	if upright.Bounds() != image.Rect(0, 0, 10, 12) || color.GrayModel.Convert(upright.At(9, 3)) != stored.At(3, 0) {
		t.Errorf("a 12×10 photograph on its side came out as %v", upright.Bounds())
	}
}

func jpegOf(img image.Image) []byte {
	var file bytes.Buffer
	if err := jpeg.Encode(&file, img, nil); err != nil {
		panic(err)
	}
	return file.Bytes()
}

func digestOf(img image.Image) digest {
	f, _ := newFrame(Frame{Image: img}, Options{Size: 8})
	return f.Digest
}

func TestTwelveBitsInASixteenBitFileAreNotBlack(t *testing.T) {
	deep := image.NewGray16(image.Rect(0, 0, 2, 2))
	for i, level := range []uint16{1000, 1800, 3400, 5000} {
		deep.SetGray16(i%2, i/2, color.Gray16{Y: level})
	}
	equal(t, "input", input(shownAs(t, pngOf(deep), ""), 2, 1), []float32{0, 0.2, 0.6, 1})
}

func TestCLAHE(t *testing.T) {
	// Each half is faint noise about its own level, which no one curve could spread in both.
	halves := image.NewGray(image.Rect(0, 0, 64, 64))
	for i, v := range noise(len(halves.Pix), 1) {
		halves.Pix[i] = 40 + v%16 + byte(i%64/32*150)
	}
	spread := func(limit float64, column int) (levels float32) {
		var seen []float32
		for row := range slices.Chunk(Input(halves, Options{Size: 64, Channels: 1, CLAHE: limit}), 64) {
			seen = append(seen, row[column])
		}
		return 255 * (slices.Max(seen) - slices.Min(seen))
	}
	for _, column := range []int{3, 60} {
		// The slope is at most the limit, plus the share of what was clipped.
		if off, mild, full := spread(0, column), spread(2, column), spread(MaxCLAHE, column); off > 15.1 || mild < 35 || mild > 50 || full < 220 {
			t.Errorf("column %d spans %v levels, %v at limit 2 and %v with no limit", column, off, mild, full)
		}
	}
}
