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

// An Explanation is the map of an image as it was given.
type Explanation struct {
	Map
	// Peak is the image's hottest pixel, or its centre if the map is blank.
	Peak image.Point
	// Unfamiliar is as in model.Classification.
	Unfamiliar *bool
	Caption    Caption

	image image.Image
}

// Explain maps an image of any size for a class, or for the one that the model's decision rule names if that is -1.
func Explain(m *model.Model, img image.Image, class int, method string) (Explanation, error) {
	if img.Bounds().Empty() {
		return Explanation{}, errors.New("the image has no pixels; give another")
	}
	if m.Spec().OfCases() {
		return Explanation{}, errOfCases
	}
	c := m.Classify(img)
	if class == -1 {
		class = c.Class
	}
	e, err := explain(m, img, class, method)
	if err == nil {
		e.answering(m, c, method)
	}
	return e, err
}

func explain(net network, img image.Image, class int, method string) (Explanation, error) {
	spec := net.Spec()
	if err := CheckMethod(method, spec); err != nil {
		return Explanation{}, err
	}
	if class < -1 || class >= len(spec.Classes) {
		return Explanation{}, fmt.Errorf("the model has no class %d; choose one from 0 to %d, or -1 for the predicted class", class, len(spec.Classes)-1)
	}
	f, err := examine(net, data.Input(img, spec.DataOptions()), class, method, explainControls, rand.New(rand.NewPCG(0, 0)))
	if err != nil {
		return Explanation{}, err
	}
	peak, _ := f.grid().peak(img.Bounds().Size())
	return Explanation{Map: f, Peak: img.Bounds().Min.Add(peak), image: img}, nil
}

// Over stretches the map over an image, and leaves cold regions as they are.
func (m Map) Over(img image.Image) image.Image {
	bounds := img.Bounds()
	overlay := image.NewRGBA(bounds)
	draw.Draw(overlay, bounds, image.Black, image.Point{}, draw.Src)
	draw.Draw(overlay, bounds, img, bounds.Min, draw.Over)
	_, hottest := m.grid().peak(bounds.Size())
	if hottest == 0 {
		return overlay
	}
	for y, row := range m.grid().enlarged(bounds.Size()) {
		for x, heat := range row {
			overlay.SetRGBA(bounds.Min.X+x, bounds.Min.Y+y, tinted(overlay.RGBAAt(bounds.Min.X+x, bounds.Min.Y+y), heat/hottest))
		}
	}
	return overlay
}

// KeyColour is how a heat from 0 to 1 looks over a middle grey.
func KeyColour(heat float32) color.RGBA { return tinted(color.RGBA{128, 128, 128, 255}, heat) }

func tinted(under color.RGBA, heat float32) color.RGBA {
	return blend(under, tint(heat), maxOpacity*min(1.5*heat, 1))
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
