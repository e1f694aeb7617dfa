package head

import (
	"math"
	"math/rand/v2"
	"slices"
)

const (
	// Features are summed as integers, so that the sum is the same however the images are spread over sites.
	featureUnit, maxFeature = 1 << 12, 256
	// startingMargin is about how far a class's mean image may start ahead of the others, in logits.
	// Newton's method finds the scale safely from below.
	startingMargin = 6
)

// candidates are the heads that validation chooses among. Each ridge is a share of the features' mean variance.
// Regression had the lower validation loss on most features, and discriminants suit classes of unequal size.
var candidates = [...]struct {
	solve func(m moments, ridge float64) (weights []float32, scale float64)
	ridge float64
}{{moments.discriminants, 0.03}, {moments.regression, 0.003}, {moments.regression, 0.1}}

func quantised(feature float32) int64 {
	return int64(math.Round(clamp(float64(feature), maxFeature) * featureUnit))
}

// fit finds linear heads from each class's count and sum of features, and the Gram matrix of all.
func (s Settings) fit() Step {
	classes, width := len(s.Classes), s.Width
	return Step{
		Name: "head", Lanes: classes*(1+width) + triangleLen(width), sample: sampleByClass,
		summarise: func(f *Findings, c Cases, lanes []int64) {
			x, gram := make([]int64, width), lanes[classes*(1+width):]
			for _, image := range slices.Concat(c.Units...) {
				label := c.Labels[image]
				if !f.fits(label) || !finite(c.Features[image]...) {
					continue
				}
				lanes[label*(1+width)]++
				for i, value := range c.Features[image] {
					x[i] = quantised(value)
					lanes[label*(1+width)+1+i] += x[i]
					if row, xi := gram[triangleLen(i):][:i+1], x[i]; xi != 0 {
						for j, xj := range x[:i+1] {
							row[j] += xi * xj
						}
					}
				}
			}
		},
		derive: func(f *Findings, sum total) {
			m := readMoments(sum.lanes, classes, width)
			if !(m.within.meanDiagonal() > 1.0/featureUnit/featureUnit) {
				return
			}
			f.Typicality, f.ClassMeans = newTypicality(m)
			for class, named := range f.Named {
				if s.Trained && named != (m.images[class] > 0) { // a head that lacks a class cannot be compared with one that has it
					return
				}
				f.Named[class] = named && m.images[class] > 0
			}
			for _, c := range candidates {
				weights, scale := c.solve(m, mul(c.ridge, m.within.meanDiagonal()))
				if weights != nil && finite(weights...) && scale > 0 && count(f.Named, true) > 1 {
					f.Heads = append(f.Heads, f.newHead(weights, scale, true))
				}
			}
		},
	}
}

// sampleByClass leaves out a fifth of each class's patients. It keeps at least leastPatients, and leaves out as many, or else
// sends none of the class. So neither this sum nor its difference from another holds a few patients alone, whoever else is in it.
func sampleByClass(c Cases, random *rand.Rand) (units [][]int) {
	byClass := map[int][][]int{}
	for _, unit := range c.Units {
		parts := map[int][]int{}
		for _, image := range unit {
			parts[c.Labels[image]] = append(parts[c.Labels[image]], image)
		}
		for class, part := range parts {
			byClass[class] = append(byClass[class], part)
		}
	}
	for _, patients := range byClass {
		if n := len(patients); n >= 2*leastPatients {
			random.Shuffle(n, func(i, j int) { patients[i], patients[j] = patients[j], patients[i] })
			units = append(units, patients[max(leastPatients, n/5):]...)
		}
	}
	return units
}

// moments describe the features of all sites' training images.
type moments struct {
	images []float64 // by class
	all    float64
	means  [][]float64 // by class
	mean   []float64
	// The covariance about each image's own class's mean, and about the mean of all.
	within, total triangle
}

func readMoments(lanes []int64, classes, width int) moments {
	m := moments{mean: make([]float64, width), within: make(triangle, triangleLen(width))}
	for class := range classes {
		m.images = append(m.images, float64(sane(lanes[class*(1+width)])))
		m.all += m.images[class]
	}
	for i, lane := range lanes[classes*(1+width):] {
		m.within[i] = float64(lane) / (featureUnit * featureUnit * max(m.all, 1))
	}
	m.total = slices.Clone(m.within)
	for class, images := range m.images {
		mean, share := make([]float64, width), images/max(m.all, 1)
		for i, lane := range lanes[class*(1+width)+1:][:width] {
			mean[i] = float64(lane) / (featureUnit * max(images, 1))
			m.mean[i] += mul(share, mean[i])
		}
		m.means = append(m.means, mean)
		m.within.addOuter(-share, mean)
	}
	m.total.addOuter(-1, m.mean)
	return m
}

func (t triangle) addOuter(weight float64, x []float64) {
	for i := range x {
		for j, xi, row := 0, mul(weight, x[i]), t.row(i); j <= i; j++ {
			row[j] += mul(xi, x[j])
		}
	}
}

func difference(a, b []float64) []float64 {
	result := slices.Clone(a)
	for i := range result {
		result[i] -= b[i]
	}
	return result
}

// regression is ridge regression on the one-hot labels. A sum that no images give has none.
func (m moments) regression(ridge float64) (weights []float32, scale float64) {
	factor := m.total.cholesky(ridge)
	if factor == nil {
		return nil, 0
	}
	var biases []float32
	for class, mean := range m.means {
		w := factor.solve(difference(mean, m.mean))
		for i := range w {
			w[i] = mul(w[i], mul(startingMargin, m.images[class]/m.all))
		}
		weights, biases = append(weights, convert[float32](w)...), append(biases, float32(-dot(w, m.mean)))
	}
	return append(weights, biases...), 1
}

// discriminants are the classes' log-likelihoods, if all share one Gaussian covariance.
func (m moments) discriminants(ridge float64) (weights []float32, scale float64) {
	factor := m.within.cholesky(ridge)
	if factor == nil {
		return nil, 0
	}
	var biases []float32
	var margin float64
	for class, mean := range m.means {
		apart := difference(mean, m.mean)
		w := factor.solve(apart)
		distance := dot(w, apart)
		weights, biases = append(weights, convert[float32](w)...), append(biases, float32(-dot(w, m.mean)-mul(0.5, distance)))
		margin += mul(m.images[class]/m.all, distance)
	}
	return append(weights, biases...), min(1, startingMargin/margin)
}
