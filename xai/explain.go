package xai

import (
	"errors"
	"fmt"
	"image"
	"image/color"
	"image/draw"
	"math/rand/v2"
	"slices"

	"consilium/model"
	"consilium/model/data"
)

const (
	// explainControls shuffles are averaged for one image, as a single one is noisy.
	explainControls = 4
	// maxOpacity keeps the anatomy visible under the hottest cell.
	maxOpacity = 0.55
)

// An Explanation is a Grad-CAM heat map of one image for one class, with its scores.
type Explanation struct {
	Class       int // an index into the model's classes
	Probability float64
	// DeletionAUC and Faithfulness are as in Summary.
	DeletionAUC, Faithfulness float64
	// Peak is the hottest pixel of the image as given, or its centre if the map is blank.
	Peak image.Point
	// MapSize is the map's own width and height, in cells.
	MapSize image.Point
	// Blank is true if no part of the image speaks for the class more than another.
	Blank bool

	image image.Image
	heat  grid
}

// Explain maps an image of any size for a class, or for the predicted class if that is -1.
func Explain(m *model.Model, img image.Image, class int) (Explanation, error) {
	return explain(m, img, class)
}

func explain(net network, img image.Image, class int) (Explanation, error) {
	spec := net.Spec()
	if class < -1 || class >= len(spec.Classes) {
		return Explanation{}, fmt.Errorf("the model has no class %d; choose one from 0 to %d, or -1 for the predicted class", class, len(spec.Classes)-1)
	}
	if img.Bounds().Empty() {
		return Explanation{}, errors.New("the image has no pixels; give another")
	}
	f, err := examine(net, data.Input(img, spec.Size, spec.Channels), class, explainControls, rand.New(rand.NewPCG(0, 0)))
	if err != nil {
		return Explanation{}, err
	}
	return Explanation{
		Class:        f.class,
		Probability:  f.probability,
		DeletionAUC:  f.deletion,
		Faithfulness: f.faithfulness,
		Peak:         f.heat.peak(img.Bounds()),
		MapSize:      image.Pt(f.heat.width, f.heat.height),
		Blank:        f.heat.flat(),
		image:        img,
		heat:         f.heat,
	}, nil
}

// peak returns the pixel at the centre of the hottest cell, where the interpolated map is highest.
func (g grid) peak(bounds image.Rectangle) image.Point {
	if g.flat() {
		return bounds.Min.Add(bounds.Size().Div(2))
	}
	cell := slices.Index(g.cells, slices.Max(g.cells))
	x, y := cell%g.width, cell/g.width
	return bounds.Min.Add(image.Pt((2*x+1)*bounds.Dx()/(2*g.width), (2*y+1)*bounds.Dy()/(2*g.height)))
}

// Overlay returns the image at its own size, tinted by the map. Cold regions are left as they are.
func (e Explanation) Overlay() image.Image {
	bounds := e.image.Bounds()
	overlay := image.NewRGBA(bounds)
	draw.Draw(overlay, bounds, image.Black, image.Point{}, draw.Src)
	draw.Draw(overlay, bounds, e.image, bounds.Min, draw.Over)
	if e.Blank {
		return overlay
	}
	for y := range bounds.Dy() {
		for x := range bounds.Dx() {
			heat := e.heat.at(x, y, bounds.Dx(), bounds.Dy())
			under := overlay.RGBAAt(bounds.Min.X+x, bounds.Min.Y+y)
			overlay.SetRGBA(bounds.Min.X+x, bounds.Min.Y+y, blend(under, tint(heat), maxOpacity*min(1.5*heat, 1)))
		}
	}
	return overlay
}

// tint runs from blue through orange to yellow. Its lightness rises all the way and it never sets
// red against green, so it reads the same with the common kinds of colour blindness.
func tint(heat float32) color.RGBA {
	blue, orange, yellow := color.RGBA{40, 40, 200, 255}, color.RGBA{240, 120, 20, 255}, color.RGBA{255, 240, 40, 255}
	const turn = 0.65
	if heat < turn {
		return blend(blue, orange, heat/turn)
	}
	return blend(orange, yellow, (heat-turn)/(1-turn))
}

func blend(from, to color.RGBA, t float32) color.RGBA {
	mix := func(a, b uint8) uint8 { return uint8(float32(a) + (float32(b)-float32(a))*t + 0.5) }
	return color.RGBA{mix(from.R, to.R), mix(from.G, to.G), mix(from.B, to.B), 255}
}
