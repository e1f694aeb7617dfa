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
const Normalisations = "MEAN/STD such as " + DefaultNormalise + ", imagenet, or image for each image's own"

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
	mean, badMean := strconv.ParseFloat(before, 64)
	std, badStd := strconv.ParseFloat(after, 64)
	if badMean != nil || badStd != nil || !(mean >= 0 && mean <= 1 && std >= 1e-3 && std <= 1) {
		return normalisation{}, fmt.Errorf("there is no normalisation %q; choose %s, with pixels running from 0 to 1", text, Normalisations)
	}
	return evenly(mean, std), nil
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

// apply sets dst to one normalised image.
func (n normalisation) apply(dst, image []float32, channels int) {
	n = n.of(image)
	for c := range channels {
		for i := c; i < len(image); i += channels {
			dst[i] = (image[i] - n.mean[c]) / n.std[c]
		}
	}
}
