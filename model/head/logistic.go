package head

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
)

const (
	logisticSteps = 4
	// mostLogistic bounds the weights of a head that Newton's method fits, as a sum has their square's half.
	mostLogistic = 1100
	// logisticRidge is in images, times the features' mean variance.
	logisticRidge = 0.3
	// leastUnsure is the least doubt, summed over images and classes, at which the steps go on. With less, the next sum would be of a few hard images.
	leastUnsure = 2 * leastPatients
)

// A logistic is logistic regression on the training images, by Newton's method from the ridge regression. Its weights are the last of Findings.Heads.
type logistic struct {
	Ridge float64 `cbor:"1,keyasint"`
	// Best are the weights with the least Loss so far.
	Best []float32 `cbor:"2,keyasint,omitempty"`
	Loss float64   `cbor:"3,keyasint,omitempty"`
}

func (s Settings) fitsLogistic() bool {
	return s.Width > 0 && s.Privacy == nil && (len(s.Classes)-1)*(s.Width+1) <= mostLogistic
}

// at is where a class's weight on a feature lies in a head, with the bias as a last feature.
func (s Settings) at(class, feature int) int {
	if feature == s.Width {
		return len(s.Classes)*s.Width + class
	}
	return class*s.Width + feature
}

// logisticSteps each sum the loss, its gradient and its Hessian, whose parameters go class by class.
// Only differences between classes matter, so the last one's weights stay.
func (s Settings) logisticSteps() []Step {
	side := s.Width + 1
	size := (len(s.Classes) - 1) * side
	return slices.Repeat([]Step{{
		Name: "head", Lanes: 1 + size + triangleLen(size), sample: sampleByClass,
		add: func(f *Findings, c Cases, image int, sum []float64) {
			label := c.Labels[image]
			if f.Logistic == nil || !f.fits(label) || !f.Named[label] || !finite(c.Features[image]...) {
				return
			}
			h := f.Heads[len(f.Heads)-1]
			p, x := f.probabilities(h, h.scaled(c, image), f.Shares), append(convert[float64](c.Features[image]), 1)
			gradient, hessian := sum[1:][:size], triangle(sum[1+size:])
			sum[0] -= math.Log(max(p[label], math.SmallestNonzeroFloat32))
			for class, share := range p[:len(p)-1] {
				for i, xi := range x {
					if gradient[class*side+i] += (share - same(class, label)) * xi; xi == 0 {
						continue
					}
					row := hessian.row(class*side + i)
					for other := range class + 1 {
						block := row[other*side:]
						block = block[:min(len(block), side)]
						floats.AddScaled(block, share*(same(class, other)-p[other])*xi, x[:len(block)])
					}
				}
			}
		},
		derive: func(f *Findings, sum total) {
			if values := sum.reals(); f.Logistic != nil && !s.logisticStep(f.Logistic, f.Heads[len(f.Heads)-1].Weights, values[0], values[1:][:size], values[1+size:]) {
				f.Logistic = nil
			}
		},
	}}, logisticSteps)
}

func same(a, b int) float64 {
	if a == b {
		return 1
	}
	return 0
}

// logisticStep moves the weights, or takes back most of a step that raised the loss. It reports whether to go on.
func (s Settings) logisticStep(l *logistic, weights []float32, loss float64, gradient []float64, hessian triangle) bool {
	const biasRidge, kept = 0.01, 0.25
	side, unsure := s.Width+1, 0.0
	for i := range gradient {
		if w := float64(weights[s.at(i/side, i%side)]); i%side == s.Width {
			unsure += hessian.row(i)[i]
			hessian.row(i)[i] += biasRidge
		} else {
			loss, gradient[i] = loss+mul(0.5, mul(l.Ridge, mul(w, w))), gradient[i]+mul(l.Ridge, w)
			hessian.row(i)[i] += l.Ridge
		}
	}
	if l.Best != nil && !(loss <= l.Loss) {
		for i, best := range l.Best {
			weights[i] = best + float32(kept*(weights[i]-best))
		}
		return true
	}
	factor := hessian.cholesky(0)
	if factor == nil || unsure < leastUnsure {
		return false
	}
	next := slices.Clone(weights)
	for i, step := range factor.solve(gradient) {
		next[s.at(i/side, i%side)] -= float32(step)
	}
	if !finite(next...) {
		return false
	}
	l.Best, l.Loss = slices.Clone(weights), loss
	copy(weights, next)
	return true
}
