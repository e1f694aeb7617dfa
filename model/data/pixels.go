package data

import (
	"image"

	"golang.org/x/image/draw"
)

// pixels is a square image, row by row, with one or three bytes a pixel. An image with no colour
// takes one byte a pixel even in a colour set.
type pixels []byte

// greyTolerance is the colour, in 8-bit levels, that JPEG rounding can give a grey image.
const greyTolerance = 3

// Input returns img as a model takes it: [Size, Size, Channels] values from 0 to 1, the same that
// a Set holding img would give.
func Input(img image.Image, o Options) []float32 {
	input := make([]float32, o.Size*o.Size*o.Channels)
	resize(img, o.Size, o.Channels).equalise(o.Size, o.CLAHE).floats(input)
	return input
}

// resize stretches the whole of img to a square. Cropping could cut off a finding.
func resize(img image.Image, size, channels int) pixels {
	square := image.NewRGBA(image.Rect(0, 0, size, size))
	if img.Bounds().Size() == square.Rect.Size() {
		draw.Draw(square, square.Rect, img, img.Bounds().Min, draw.Src)
	} else {
		// Unlike ApproxBiLinear, this kernel widens when it shrinks, so every source pixel counts.
		draw.BiLinear.Scale(square, square.Rect, img, img.Bounds(), draw.Src, nil)
	}
	rgb := make(pixels, 3*size*size)
	for i := range size * size {
		copy(rgb[3*i:3*i+3], square.Pix[4*i:])
	}
	if channels == 1 || rgb.chroma() == 0 {
		return rgb.luma()
	}
	return rgb
}

// chroma returns the widest gap between two channels of one pixel in an RGB image.
func (p pixels) chroma() byte {
	var widest byte
	for i := 0; i < len(p); i += 3 {
		widest = max(widest, max(p[i], p[i+1], p[i+2])-min(p[i], p[i+1], p[i+2]))
	}
	return widest
}

// luma turns an RGB image grey, with the weights of ITU-R BT.601 in 16-bit fixed point.
func (p pixels) luma() pixels {
	grey := make(pixels, len(p)/3)
	for i := range grey {
		r, g, b := uint32(p[3*i]), uint32(p[3*i+1]), uint32(p[3*i+2])
		grey[i] = byte((19595*r + 38470*g + 7471*b + 1<<15) >> 16)
	}
	return grey
}

// floats fills dst with values from 0 to 1, repeating a grey pixel if dst has three channels.
func (p pixels) floats(dst []float32) {
	if len(dst) == len(p) {
		for i, v := range p {
			dst[i] = float32(v) / 255
		}
		return
	}
	for i, v := range p {
		grey := float32(v) / 255
		dst[3*i], dst[3*i+1], dst[3*i+2] = grey, grey, grey
	}
}

// picture shares a grey image's memory.
func (p pixels) picture(size int) image.Image {
	bounds := image.Rect(0, 0, size, size)
	if len(p) == size*size {
		return &image.Gray{Pix: p, Stride: size, Rect: bounds}
	}
	return rgbImage(p, bounds)
}

func rgbImage(rgb []byte, bounds image.Rectangle) image.Image {
	img := image.NewRGBA(bounds)
	for i := range len(rgb) / 3 {
		copy(img.Pix[4*i:], rgb[3*i:3*i+3])
		img.Pix[4*i+3] = 0xff
	}
	return img
}
