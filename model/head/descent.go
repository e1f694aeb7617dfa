package head

import (
	"math"
	"slices"
)

// A descent fits a head under privacy, by clipped steps over all images at once. A noised Gram matrix does worse.
type descent struct {
	// Gradients are taken on features less Centre, over Radius, which then measure about 1.
	Centre   []float32 `cbor:"1,keyasint"`
	Radius   float64   `cbor:"2,keyasint"`
	Velocity []float32 `cbor:"3,keyasint,omitempty"`
}

const (
	gradientClip, descentMomentum = 0.3, 0.9
	// The rate is set so that the noise of all steps moves a weight by about drift, before momentum.
	// The best rate on validation was near that, for 1,000 patients as for 4,700.
	drift, mostRate = 0.25, 30
	// biasFeature stands beside the features, and is small so that it takes little of the clip.
	biasFeature = 0.3
)

func (f *Findings) descent(width int) *descent {
	if f.Descent == nil {
		f.Descent = &descent{Centre: make([]float32, width), Radius: math.Sqrt(float64(width))}
	}
	return f.Descent
}

func (d *descent) standardised(features []float32) []float64 {
	x := make([]float64, len(features), len(features)+1)
	for i, value := range features {
		x[i] = float64(value-d.Centre[i]) / d.Radius
	}
	return x
}

// radius finds the images' geometric mean distance from the centre.
func (s Settings) radius() Step {
	return Step{
		Name: "scale of the features", Lanes: 1, clip: 3,
		add: func(f *Findings, c Cases, image int, sum []float64) {
			x := f.descent(s.Width).standardised(c.Features[image])
			sum[0] += math.Log(dot(x, x)) / 2
		},
		derive: func(f *Findings, sum total) {
			d := f.descent(s.Width)
			d.Radius = mul(d.Radius, exp(clamp(sum.reals()[0]/f.patients(), 3)))
		},
	}
}

// centre moves the centre to the images' mean.
func (s Settings) centre() Step {
	return Step{
		Name: "centre of the features", Lanes: s.Width, clip: 1.2,
		add: func(f *Findings, c Cases, image int, sum []float64) {
			for i, value := range f.Descent.standardised(c.Features[image]) {
				sum[i] += value
			}
		},
		derive: func(f *Findings, sum total) {
			for i, value := range sum.reals() {
				f.Descent.Centre[i] += float32(mul(f.Descent.Radius, clamp(value/f.patients(), 1)))
			}
		},
	}
}

// descents minimise the cross-entropy, with momentum. The head is kept in the features' own units.
func (s Settings) descents(count int) []Step { return s.descentsWith(count, drift) }

func (s Settings) descentsWith(count int, drift float64) []Step {
	classes, width := len(s.Classes), s.Width
	return slices.Repeat([]Step{{
		Name: "head", Lanes: classes * (width + 1), clip: gradientClip,
		add: func(f *Findings, c Cases, image int, sum []float64) {
			errors := slices.Repeat([]float64{1 / float64(classes)}, classes)
			if f.Usable() {
				errors = f.probabilities(f.Heads[0], f.Heads[0].scaled(c, image), f.Shares)
			}
			errors[c.Labels[image]]--
			x := append(f.Descent.standardised(c.Features[image]), biasFeature)
			for class, e := range errors {
				for i, row := 0, sum[class*(width+1):][:len(x)]; i < len(x); i++ {
					row[i] += e * x[i]
				}
			}
		},
		derive: func(f *Findings, sum total) {
			d, patients := f.Descent, f.patients()
			if !f.Usable() {
				f.Heads, d.Velocity = []Head{f.newHead(make([]float32, len(sum.lanes)), 1, false)}, make([]float32, len(sum.lanes))
			}
			for i, gradient := range sum.reals() {
				d.Velocity[i] = float32(mul(descentMomentum, float64(d.Velocity[i])) + clamp(gradient/patients, 1))
			}
			rate := min(mostRate, mul(drift, patients)/mul(sum.noise, math.Sqrt(float64(count))))
			weights, centre := f.Heads[0].Weights, convert[float64](d.Centre)
			for class := range classes {
				v := convert[float64](d.Velocity[class*(width+1):][:width+1])
				for i := range width {
					weights[class*width+i] -= float32(mul(rate, v[i]) / d.Radius)
				}
				weights[classes*width+class] -= float32(mul(rate, mul(biasFeature, v[width])-dot(v[:width], centre)/d.Radius))
			}
		},
	}}, count)
}
