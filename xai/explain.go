package xai

import (
	"errors"
	"fmt"
	"image"
	"image/color"
	"image/draw"
	"math/rand/v2"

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

	image   image.Image
	heat    grid
	hottest float32 // the enlarged map at Peak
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
	f, err := examine(net, data.Input(img, spec.DataOptions()), class, explainControls, rand.New(rand.NewPCG(0, 0)))
	if err != nil {
		return Explanation{}, err
	}
	peak, hottest := f.heat.peak(img.Bounds().Size())
	return Explanation{
		Class:        f.class,
		Probability:  f.probability,
		DeletionAUC:  f.deletion,
		Faithfulness: f.faithfulness,
		Peak:         img.Bounds().Min.Add(peak),
		MapSize:      image.Pt(f.heat.width, f.heat.height),
		Blank:        f.heat.flat(),
		image:        img,
		heat:         f.heat,
		hottest:      hottest,
	}, nil
}

// Overlay returns the image at its own size, tinted by the map. Cold regions are left as they are.
func (e Explanation) Overlay() image.Image {
	bounds := e.image.Bounds()
	overlay := image.NewRGBA(bounds)
	draw.Draw(overlay, bounds, image.Black, image.Point{}, draw.Src)
	draw.Draw(overlay, bounds, e.image, bounds.Min, draw.Over)
	if e.hottest == 0 {
		return overlay
	}
	for y, row := range e.heat.enlarged(bounds.Size()) {
		for x, heat := range row {
			heat /= e.hottest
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
