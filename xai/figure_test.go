package xai

import (
	"image"
	"image/color"
	"slices"
	"strings"
	"testing"

	"consilium/model"
	"consilium/model/head"
)

func TestFigureHasTheOriginalBesideTheMap(t *testing.T) {
	grey, hot := color.RGBA{77, 77, 77, 255}, Map{Width: 2, Cells: []float32{1, 1, 1, 0.9}}
	for _, bounds := range []image.Rectangle{image.Rect(5, 5, 33, 33), image.Rect(0, 0, 1, 50), image.Rect(0, 0, 5000, 20)} {
		img := &image.Gray{Pix: slices.Repeat([]byte{grey.R}, bounds.Dx()*bounds.Dy()), Stride: bounds.Dx(), Rect: bounds}
		figure := hot.Figure(img, Caption{Title: strings.Repeat("W", 100)})
		size, row := figure.Rect.Size(), 0
		for y := range size.Y {
			if row == 0 && figure.RGBAAt(size.X/4+2, y) == grey && figure.RGBAAt(size.X/4+2, y+3) == grey {
				row = y + 3
			}
		}
		if right := figure.RGBAAt(size.X*3/4-2, row); row == 0 || right.R < right.B+50 || size.X > 3*mostSide || !figure.Opaque() {
			t.Errorf("%v gives a figure of %v, with the original in row %d beside %v", bounds, size, row, right)
		}
	}
}

func TestCaptionDoesNotPassAQuestionOffAsTheAnswer(t *testing.T) {
	spec := model.Spec{Name: "cnn_small", Size: 28, Channels: 1, Classes: []string{"bénin", "肺炎", "c"}}
	single, _ := model.New(spec, 1)
	spec.Multilabel = true
	several, _ := model.New(spec, 1)
	several.SetDetectors([]head.Detector{{Threshold: 0.1}, {Threshold: 0.8}, {Threshold: 1}})
	answer := model.Classification{Probabilities: []float32{0.2, 0.7, 0.1}, Findings: []int{0}}
	for _, c := range []struct {
		m     *model.Model
		class int
		want  string
	}{
		{single, 0, "Class bénin, probability 0.200. Model: cnn_small. Heat map: gradcam. The decision rule names this class, although another is likelier. RESEARCH USE ONLY"},
		{single, 1, "Class 2 of 3 (??), probability 0.700."},
		{single, 1, "not the model's answer, which is class bénin."},
		{several, 0, "gradcam. RESEARCH"},
		{several, 1, "does not name this finding: its threshold is 0.800."},
		{several, 2, "never names it"},
	} {
		e := Explanation{Map: Map{Class: c.class, Probability: float64(answer.Probabilities[c.class]), Width: 2, Cells: []float32{1, 0, 0, 0}}}
		if e.answering(c.m, answer, GradCAM); !strings.Contains(e.Caption.String(), c.want) {
			t.Errorf("%q lacks %q", e.Caption, c.want)
		}
	}
}
