package model

import (
	"math"
	"slices"
	"testing"
)

func TestNormalisations(t *testing.T) {
	for _, c := range []struct {
		text        string
		channels    int
		image, want []float32
	}{
		{"", 1, []float32{0, 0.75}, []float32{-2, 1}},
		{"0/0.5", 1, []float32{0, 0.75}, []float32{0, 1.5}},
		{"0.1,0.2,0.3/0.5", 3, []float32{0.6, 0.2, 0.2}, []float32{1, 0, -0.2}},
		{"0.1,0.2,0.6/0.1,0.2,0.3", 1, []float32{0.5}, []float32{1}},
		{"image", 1, []float32{0.1, 0.3}, []float32{-1, 1}},
		{"image", 1, []float32{0.7, 0.7}, []float32{0, 0}},
		{"imagenet", 3, []float32{0.714, 0.456, 0.181}, []float32{1, 0, -1}},
	} {
		n, err := parseNormalisation(c.text, c.channels)
		got := make([]float32, len(c.image))
		n.apply(got, c.image)
		if err != nil || !slices.EqualFunc(got, c.want, func(a, b float32) bool { return math.Abs(float64(a-b)) < 1e-4 }) {
			t.Errorf("%q gave %v and %v, want %v", c.text, got, err, c.want)
		}
	}
	for _, text := range []string{"0.5", "0.5/0", "128/64", "NaN/1", "ImageNet/", "0.1,0.2/1", "0,0,0/1,0,1"} {
		if CheckNormalise(text) == nil {
			t.Errorf("%q was taken", text)
		}
	}
}
