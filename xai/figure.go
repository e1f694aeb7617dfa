package xai

import (
	"image"
	"image/color"
	"strings"
	"sync"

	"golang.org/x/image/draw"
	"golang.org/x/image/font"
	"golang.org/x/image/font/gofont/gobold"
	"golang.org/x/image/font/gofont/goregular"
	"golang.org/x/image/font/opentype"
	"golang.org/x/image/math/fixed"
)

const (
	// An image's longer side is brought within these, so that text fits beside it and a PACS takes the whole.
	leastSide, mostSide = 384, 2048
	// linesToASide sizes the text, so that it can be read when the figure is fitted to a screen.
	linesToASide = 18
)

var (
	regular, bold = embeddedFont(goregular.TTF), embeddedFont(gobold.TTF)

	plainInk, warningInk = color.RGBA{230, 230, 230, 255}, color.RGBA{255, 200, 60, 255}
)

func embeddedFont(ttf []byte) func() *opentype.Font {
	return sync.OnceValue(func() *opentype.Font {
		parsed, _ := opentype.Parse(ttf) // it is a part of the program
		return parsed
	})
}

// Figure draws an image beside its heat map, with the caption above, and the colour key and the notice below.
func (m Map) Figure(img image.Image, c Caption) *image.RGBA {
	size := img.Bounds().Size()
	longer := max(size.X, size.Y)
	side := min(max(longer, leastSide), mostSide)
	shown := image.NewRGBA(image.Rect(0, 0, max(1, size.X*side/longer), max(1, size.Y*side/longer)))
	draw.BiLinear.Scale(shown, shown.Rect, img, img.Bounds(), draw.Src, nil)

	line, panel := side/linesToASide, max(shown.Rect.Dx(), side*3/4)
	margin := line / 2
	f := figure{line: line, left: margin, width: 2*panel + margin, y: margin}
	f.paragraph(c.Title, bold(), plainInk)
	for _, note := range c.Notes {
		f.paragraph(note, regular(), plainInk)
	}
	for _, warning := range c.Warnings {
		f.paragraph(warning, bold(), warningInk)
	}
	f.y += margin
	for i, picture := range []image.Image{shown, m.Over(shown)} {
		f.put(picture, image.Pt(margin+i*(panel+margin)+(panel-shown.Rect.Dx())/2, f.y))
	}
	f.y += shown.Rect.Dy() + margin
	f.key(panel+2*margin, panel)
	f.paragraph(notice, bold(), warningInk)

	whole := image.NewRGBA(image.Rect(0, 0, f.width+2*margin, f.y+margin))
	draw.Draw(whole, whole.Rect, image.Black, image.Point{}, draw.Src)
	for _, paint := range f.painters {
		paint(whole)
	}
	return whole
}

// A figure is laid out from the top, and painted once its height is known.
type figure struct {
	line, left, width, y int
	painters             []func(*image.RGBA)
}

func (f *figure) put(picture image.Image, at image.Point) {
	f.painters = append(f.painters, func(dst *image.RGBA) { draw.Draw(dst, picture.Bounds().Add(at), picture, image.Point{}, draw.Over) })
}

func (f *figure) face(typeface *opentype.Font) font.Face {
	face, _ := opentype.NewFace(typeface, &opentype.FaceOptions{Size: 0.72 * float64(f.line), DPI: 72}) // it never fails
	return face
}

// write puts text on the present line.
func (f *figure) write(text string, x int, face font.Face, ink color.Color) {
	dot := fixed.P(x, f.y+f.line*3/4)
	f.painters = append(f.painters, func(dst *image.RGBA) {
		(&font.Drawer{Dst: dst, Src: image.NewUniform(ink), Face: face, Dot: dot}).DrawString(text)
	})
}

// paragraph breaks lines at spaces, or within a word that is longer than a line.
func (f *figure) paragraph(text string, typeface *opentype.Font, ink color.Color) {
	for face := f.face(typeface); text != ""; f.y += f.line {
		end := 0
		for i := range text + " " {
			if font.MeasureString(face, text[:i]).Ceil() <= f.width {
				end = i
			}
		}
		if space := strings.LastIndexByte(text[:end], ' '); space > 0 && end < len(text) {
			end = space
		}
		f.write(text[:end], f.left, face, ink)
		text = strings.TrimLeft(text[end:], " ")
	}
}

func (f *figure) key(left, width int) {
	face, bar := f.face(regular()), image.NewRGBA(image.Rect(0, 0, width, f.line*2/3))
	for x := range width {
		for y := range bar.Rect.Dy() {
			bar.SetRGBA(x, y, KeyColour(float32(x)/float32(width-1)))
		}
	}
	f.write("Original", f.left, face, plainInk)
	f.put(bar, image.Pt(left, f.y))
	f.y += bar.Rect.Dy()
	const low, high = "counted least", "most in this image"
	f.write(low, left, face, plainInk)
	f.write(high, left+width-font.MeasureString(face, high).Ceil(), face, plainInk)
	f.y += f.line
}
