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
	set := NewSet([]string{"a", "b", "c"}, 8, 3)
	for i, label := range []int{0, 2, 2} {
		set.Add(string(rune('x'+i)), label, greyImage(uint64(i)))
	}
	subset := set.Subset([]int{2, 0})
	equal(t, "counts", subset.Counts(), []int{1, 0, 1})
	equal(t, "names", names(subset), []string{"z", "x"})
	equal(t, "pixels", values(subset, 0), Input(greyImage(2), 8, 3))
}

func TestInputIsHeightWidthChannel(t *testing.T) {
	img := image.NewRGBA(image.Rect(5, 5, 7, 7))
	img.Set(6, 5, color.RGBA{255, 0, 51, 255})
	equal(t, "colour", Input(img, 2, 3), []float32{0, 0, 0, 1, 0, 0.2, 0, 0, 0, 0, 0, 0})
	equal(t, "grey", Input(img, 2, 1), []float32{0, 82.0 / 255, 0, 0})
}

func TestShrinkingDoesNotAlias(t *testing.T) {
	stripes := image.NewGray(image.Rect(0, 0, 128, 128))
	for i := 0; i < len(stripes.Pix); i += 4 {
		stripes.Pix[i] = 255
	}
	if got := Input(stripes, 8, 1)[3*8+3]; math.Abs(float64(got)-0.25) > 0.01 {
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
		img := must(decode(bytes.NewReader(pngOf(saved))))
		equal(t, "input", Input(img, 7, 1), Input(original, 7, 1))
		if keyedHash(img, 1) != keyedHash(original, 1) {
			t.Errorf("saved as %T, the image is no longer a duplicate", saved)
		}
	}
}

func TestOversizedImageIsRefusedFromItsHeader(t *testing.T) {
	header := pngOf(greyImage(0))[:33]
	binary.BigEndian.PutUint32(header[16:], 20000)
	binary.BigEndian.PutUint32(header[20:], 20000)
	binary.BigEndian.PutUint32(header[29:], crc32.ChecksumIEEE(header[12:29]))
	if _, err := decode(bytes.NewReader(header)); err == nil || !strings.Contains(err.Error(), "20000×20000 pixels, past the limit") {
		t.Errorf("got %v", err)
	}
}

func TestPhotographIsTurnedUpright(t *testing.T) {
	// An EXIF segment with one tag: orientation 6, a quarter turn clockwise.
	const exif = "\xff\xe1\x00\x22Exif\x00\x00MM\x00\x2a\x00\x00\x00\x08\x00\x01\x01\x12\x00\x03\x00\x00\x00\x01\x00\x06\x00\x00\x00\x00\x00\x00"
	file := jpegOf(greyImage(1))
	stored := must(decode(bytes.NewReader(file)))
	upright := must(decode(bytes.NewReader(slices.Concat(file[:2], []byte(exif), file[2:]))))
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
