package data

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"image"
	"image/color"
	_ "image/jpeg" // registers the format
	_ "image/png"  // registers the format
	"io"
	"slices"
	"strings"

	_ "golang.org/x/image/bmp"  // registers the format
	_ "golang.org/x/image/webp" // registers the format

	"consilium/model/data/internal/dicom"
)

const maxPages = 100_000 // of a TIFF or a GIF

// openRaster opens any format but DICOM.
func openRaster(file *io.SectionReader, head []byte, d dicom.Display) (count int, _ decoder, _ error) {
	whole := func() *io.SectionReader { return io.NewSectionReader(file, 0, file.Size()) }
	switch string(head[:min(4, len(head))]) {
	case "II*\x00", "MM\x00*":
		return openTIFF(file, d)
	case "II+\x00", "MM\x00+":
		return 0, nil, unread("a BigTIFF", "save it as an ordinary TIFF, or as PNG")
	}
	config, format, err := image.DecodeConfig(whole())
	switch {
	case !slices.Contains([]string{"png", "jpeg", "bmp", "webp", "gif"}, format):
		return 0, nil, errors.New("not a " + Formats + " image")
	case err != nil:
		return 0, nil, undecodable(format, err)
	case isAnimation(file, head, format):
		return 0, nil, unread("an animated "+formatName(format), "save each frame as a PNG")
	}
	if err := checkSides(config.Width, config.Height); err != nil {
		return 0, nil, err
	}
	if format == "gif" {
		return openGIF(file, config)
	}
	return 1, func(int) (Frame, error) {
		img, _, err := image.Decode(whole())
		if err != nil {
			return Frame{}, undecodable(format, err)
		}
		switch format {
		case "bmp":
			dropSpareByte(img, head)
		case "webp":
			img = fromStudioRange(img)
		}
		bits := showDeep(img, d)
		return Frame{Image: turnUpright(img, exifOrientation(whole(), format)), traits: traits{Bits: bits}}, nil
	}, nil
}

func checkSides(width, height int) error {
	switch {
	case width < 1 || height < 1:
		return errors.New("an image with no pixels")
	case int64(width)*int64(height) > maxPixels || max(width, height) > maxSide:
		return fmt.Errorf("%d×%d pixels, past the limit of %d in all and %d a side", width, height, maxPixels, maxSide)
	}
	return nil
}

func formatName(format string) string {
	return strings.Replace(strings.ToUpper(format), "WEBP", "WebP", 1)
}

func undecodable(format string, err error) error {
	return fmt.Errorf("a damaged or unsupported %s (%w); export it again, or convert it to PNG", formatName(format), err)
}

func unread(what, nextStep string) error {
	return fmt.Errorf("%s, which is not read; %s", what, nextStep)
}

// isAnimation knows the files of which the decoders would give the first frame or none.
func isAnimation(file io.ReaderAt, head []byte, format string) bool {
	if format == "webp" {
		const animationFlag = 2
		return len(head) > 20 && string(head[12:16]) == "VP8X" && head[20]&animationFlag != 0
	}
	var chunk [12]byte // its length, its name, and in acTL the number of frames
	for at := int64(8); format == "png" && string(chunk[4:8]) != "IDAT"; at += 12 + int64(binary.BigEndian.Uint32(chunk[:])) {
		if _, err := file.ReadAt(chunk[:], at); err != nil {
			return false
		}
		if string(chunk[4:8]) == "acTL" {
			return binary.BigEndian.Uint32(chunk[8:]) > 1
		}
	}
	return false
}

// dropSpareByte undoes package bmp's taking the fourth byte of a pixel for alpha when the header gives alpha no mask.
func dropSpareByte(img image.Image, head []byte) {
	const alphaMask = 66
	deep, is32 := img.(*image.NRGBA)
	if !is32 || len(head) < alphaMask+4 {
		return
	}
	used := false
	for i := 3; i < len(deep.Pix) && !used; i += 4 {
		used = deep.Pix[i] != 0
	}
	if !used || bytes.Equal(head[alphaMask:alphaMask+4], make([]byte, 4)) {
		for i := 3; i < len(deep.Pix); i += 4 {
			deep.Pix[i] = 0xff
		}
	}
}

// fromStudioRange converts lossy WebP, whose luma runs from 16 to 235. Package webp returns it in
// a type that stands for JPEG's 0 to 255, so black would be grey.
func fromStudioRange(img image.Image) image.Image {
	planes, isLossy := img.(*image.YCbCr)
	alpha := func(int, int) byte { return 0xff }
	if translucent, ok := img.(*image.NYCbCrA); ok {
		planes, alpha = &translucent.YCbCr, func(x, y int) byte { return translucent.A[translucent.AOffset(x, y)] }
	} else if !isLossy {
		return img
	}
	expand := func(v byte, zero, span, newZero float64) byte {
		return byte(min(max((float64(v)-zero)*255/span+newZero+0.5, 0), 255))
	}
	full := image.NewNRGBA(planes.Rect)
	for y := range full.Rect.Dy() {
		for x := range full.Rect.Dx() {
			c := planes.YCbCrAt(x, y)
			r, g, b := color.YCbCrToRGB(expand(c.Y, 16, 219, 0), expand(c.Cb, 128, 224, 128), expand(c.Cr, 128, 224, 128))
			full.SetNRGBA(x, y, color.NRGBA{r, g, b, alpha(x, y)})
		}
	}
	return full
}
