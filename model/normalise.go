package model

import (
	"cmp"
	"fmt"
	"math"
	"strconv"
	"strings"
)

// DefaultNormalise owes nothing to any site's data.
const DefaultNormalise = "0.5/0.25"

// Normalisations says what Spec.Normalise may be.
const Normalisations = "MEAN/STD such as " + DefaultNormalise + " or R,G,B/R,G,B, imagenet, or image for each image's own"

// minImageStd keeps the noise of a flat image from being blown up.
const minImageStd = 0.01

// A normalisation is by channel: the network sees (pixel − mean) / std. The zero value stands for each image's own.
type normalisation struct{ mean, std [3]float32 }

func evenly(mean, std float64) normalisation {
	m, s := float32(mean), float32(std)
	return normalisation{[3]float32{m, m, m}, [3]float32{s, s, s}}
}

// CheckNormalise refuses what Spec.Normalise cannot be.
func CheckNormalise(text string) error {
	_, err := parseNormalisation(text, 1)
	return err
}

func parseNormalisation(text string, channels int) (normalisation, error) {
	switch {
	case text == "image":
		return normalisation{}, nil
	case text == "imagenet" && channels == 1:
		return evenly(0.449, 0.226), nil
	case text == "imagenet":
		return normalisation{[3]float32{0.485, 0.456, 0.406}, [3]float32{0.229, 0.224, 0.225}}, nil
	}
	before, after, _ := strings.Cut(cmp.Or(text, DefaultNormalise), "/")
	mean, goodMean := byChannel(before, channels, 0)
	std, goodStd := byChannel(after, channels, 1e-3)
	if !goodMean || !goodStd {
		return normalisation{}, fmt.Errorf("there is no normalisation %q; choose %s, with pixels running from 0 to 1", text, Normalisations)
	}
	return normalisation{mean, std}, nil
}

// byChannel reads one number or three, each from least to 1. A grey image takes the mean of three.
func byChannel(text string, channels int, least float64) (values [3]float32, good bool) {
	parts := strings.Split(text, ",")
	if len(parts) != 1 && len(parts) != 3 {
		return values, false
	}
	var sum float64
	for c := range values {
		value, err := strconv.ParseFloat(parts[c%len(parts)], 64)
		if err != nil || !(value >= least && value <= 1) {
			return values, false
		}
		values[c], sum = float32(value), sum+value
	}
	if grey := float32(sum / 3); channels == 1 && len(parts) == 3 {
		values = [3]float32{grey, grey, grey}
	}
	return values, true
}

// of settles the normalisation of one image.
func (n normalisation) of(image []float32) normalisation {
	if n != (normalisation{}) {
		return n
	}
	var sum, squares float64
	for _, v := range image {
		sum, squares = sum+float64(v), squares+float64(v)*float64(v)
	}
	mean := sum / float64(len(image))
	return evenly(mean, math.Sqrt(max(squares/float64(len(image))-mean*mean, minImageStd*minImageStd)))
}

// apply sets dst to one normalised image. A grey one's three means are the same, so it too goes by threes.
func (n normalisation) apply(dst, image []float32) {
	n = n.of(image)
	mean, red, green, blue := n.mean, 1/n.std[0], 1/n.std[1], 1/n.std[2]
	for ; len(image) >= 3; dst, image = dst[3:], image[3:] {
		dst[2], dst[1], dst[0] = (image[2]-mean[2])*blue, (image[1]-mean[1])*green, (image[0]-mean[0])*red
	}
	for i, v := range image {
		dst[i] = (v - mean[0]) * red
	}
}
