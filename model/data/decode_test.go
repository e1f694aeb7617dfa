package data

import (
	"bytes"
	"encoding/binary"
	"image"
	"image/draw"
	"image/jpeg"
	"math"
	"path/filepath"
	"slices"
	"testing"

	"github.com/disintegration/imaging"
	"golang.org/x/image/bmp"
	"golang.org/x/image/tiff"
)

// scan is a smooth picture with no symmetry, which reaches neither black nor white.
func scan() *image.Gray {
	img := image.NewGray(image.Rect(0, 0, 48, 32))
	for i := range img.Pix {
		img.Pix[i] = byte(120 + 60*math.Sin(float64(i%48)/9) + float64(i/48))
	}
	return img
}

// dicomOf writes 16-bit frames with implicit VR and no preamble. Further elements must be of group 0028, above 0103.
func dicomOf(patient, model string, signed uint16, stored func(level byte) int, further []byte, frames ...*image.Gray) []byte {
	short := func(number uint16, value int) []byte {
		return element(0x28, number, string(binary.LittleEndian.AppendUint16(nil, uint16(value))))
	}
	var cells []byte
	for _, frame := range frames {
		for _, level := range frame.Pix {
			cells = binary.LittleEndian.AppendUint16(cells, uint16(stored(level)))
		}
	}
	return slices.Concat(element(8, 0x60, "MR"), element(0x10, 0x20, patient), element(0x28, 4, model), element(0x28, 8, string(rune('0'+len(frames)))),
		short(0x10, frames[0].Rect.Dy()), short(0x11, frames[0].Rect.Dx()), short(0x100, 16), short(0x103, int(signed)), further, element(0x7fe0, 0x10, string(cells)))
}

func element(group, number uint16, value string) []byte {
	value += " "[:len(value)%2]
	return append(must(binary.Append(nil, binary.LittleEndian, []uint16{group, number, uint16(len(value)), 0})), value...)
}

func widened(level byte) int { return 257 * int(level) }

func TestOnePictureInEveryFormat(t *testing.T) {
	original, deep := scan(), image.NewGray16(scan().Rect)
	draw.Draw(deep, deep.Rect, original, image.Point{}, draw.Src)
	var tiffFile, bmpFile, sideways bytes.Buffer
	check(t, tiff.Encode(&tiffFile, deep, &tiff.Options{Compression: tiff.Deflate}))
	check(t, bmp.Encode(&bmpFile, original))
	check(t, jpeg.Encode(&sideways, imaging.Rotate90(original), &jpeg.Options{Quality: 100}))
	rescale := slices.Concat(element(0x28, 0x1052, "-1000"), element(0x28, 0x1053, "2"))
	doubled := func(level byte) int { return 2*int(level) + 400 } // from −200 to 820 once rescaled
	for name, c := range map[string]struct {
		file      []byte
		window    string
		tolerance float64
	}{
		"16-bit PNG":   {file: pngOf(deep)},
		"TIFF":         {file: tiffFile.Bytes()},
		"BMP":          {file: bmpFile.Bytes()},
		"turned JPEG":  {file: slices.Concat(sideways.Bytes()[:2], []byte(quarterTurn), sideways.Bytes()[2:]), tolerance: 1.5},
		"MONOCHROME2":  {file: dicomOf("", "MONOCHROME2", 0, widened, nil, original)},
		"MONOCHROME1":  {file: dicomOf("", "MONOCHROME1", 0, func(level byte) int { return widened(^level) }, nil, original)},
		"signed":       {file: dicomOf("", "MONOCHROME2", 1, func(level byte) int { return widened(level) - 1<<15 }, rescale, original)},
		"own window":   {file: dicomOf("", "MONOCHROME2", 1, doubled, slices.Concat(element(0x28, 0x1050, "310.5"), element(0x28, 0x1051, "1021"), rescale), original)},
		"given window": {file: dicomOf("", "MONOCHROME2", 1, doubled, rescale, original), window: "310.5/1021"},
	} {
		frames := 0
		for frame, err := range Frames(filepath.Join(tree{"IM0001": c.file}.write(t), "IM0001"), Options{Window: c.window}) {
			check(t, err)
			frames++
			if !slices.EqualFunc(input(frame.Image, 28, 3), input(original, 28, 3), func(a, b float32) bool { return 255*math.Abs(float64(a-b)) <= c.tolerance }) {
				t.Errorf("%s gives the model another input", name)
			}
		}
		equal(t, name, []int{frames}, []int{1})
	}
}

func TestDICOMNamesItsPatient(t *testing.T) {
	file := func(patient string, frames ...*image.Gray) []byte {
		return dicomOf(patient, "MONOCHROME2", 0, widened, nil, frames...)
	}
	all := open(t, tree{
		"a/1": file("P-17", greyImage(1)), "b/2": file("p-17 ", greyImage(2), greyImage(3)), "b/3": file("Anonymous", greyImage(4)),
		"DICOMDIR": nil, "a/DICOMDIR": nil,
	}.write(t), Options{Size: 8}).All
	equal(t, "images", described(all), []string{"a/1 a p-17", "b/2[1] b p-17", "b/2[2] b p-17", "b/3 b "})
	equal(t, "the second frame", values(all, 2), input(greyImage(3), 8, 1))
}
