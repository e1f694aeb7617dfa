package head

import (
	"math"
	"slices"
)

const (
	newtonSteps = 5
	// leastCalibration is the fewest images that calibrate.
	leastCalibration = 20
	// The most that one of Newton's steps multiplies or divides the scale by, and moves an offset.
	mostGrowth, mostShift = 3, 3
	// scaleLane keeps the scale's gradient about as large as an offset's, as clipping under privacy needs.
	scaleLane = 0.5
	// mostLoss bounds one image's say in the choice of a head.
	mostLoss = 12
	// leastGain is the mean loss that a fitted head must save to replace the trained one, whose heat maps are sharper.
	leastGain = 0.02
)

// calibration fits each head's scale and offsets to the cross-entropy (Alexandari and others 2020), by one of Newton's
// steps for each sum, and keeps the head with the least. The lanes are the images of each class, and then for each head
// its loss, gradient and Hessian. Under privacy there is one head, on the census's cases, so counts and loss stay zero.
func (s Settings) calibration(sums int) (steps []Step) {
	classes, heads, private := len(s.Classes), 1, s.Privacy != nil
	if s.Width > 0 && !private {
		heads += len(candidates)
	}
	perHead := 1 + (1 + classes) + triangleLen(1+classes)
	for number := range sums {
		steps = append(steps, Step{
			Name: "calibration", Validation: !private, Lanes: classes + heads*perHead, clip: 2,
			add: func(f *Findings, c Cases, image int, sum []float64) {
				label := c.Labels[image]
				if !f.Named[label] {
					return
				}
				for i, h := range f.Heads {
					lanes := sum[classes+i*perHead:][:perHead]
					if loss := f.addDerivatives(h, h.scaled(c, image), label, lanes[1:]); !private {
						lanes[0] += loss
					}
				}
				if !private {
					sum[label]++
				}
			},
			derive: func(f *Findings, sum total) {
				values := sum.reals()
				if !f.Usable() || !private && !enough(values[:classes]) {
					return
				}
				if f.Heads[0].Weights == nil {
					for _, images := range values[:classes] {
						values[classes] -= mul(leastGain, images)
					}
				}
				best := 0
				for i := range f.Heads {
					lanes := values[classes+i*perHead:][:perHead]
					if f.Heads[i].newtonStep(lanes[1:2+classes], lanes[2+classes:], sum.noise); lanes[0] < values[classes+best*perHead] {
						best = i
					}
				}
				if !private {
					f.Shares = logs(shares(values[:classes]))
				}
				if number == sums-1 {
					f.Heads, f.Calibrated = f.Heads[best:best+1], true
				}
			},
		})
	}
	return steps
}

func enough(counts []float64) bool {
	var all float64
	for _, images := range counts {
		all += images
	}
	return all >= leastCalibration && slices.Max(counts) < all
}

// addDerivatives adds the gradient and then the Hessian of one image's loss, and returns that.
// The first parameter is the scale's relative change, and the offsets follow.
func (f *Findings) addDerivatives(h Head, scaled []float64, label int, sum []float64) (loss float64) {
	if !finite(scaled...) {
		return mostLoss
	}
	p := f.probabilities(h, scaled, f.Shares)
	gradient, hessian, expected := sum[:1+len(p)], triangle(sum[1+len(p):]), dot(p, scaled)
	gradient[0] += scaleLane * (expected - scaled[label])
	gradient[1+label]--
	for class, share := range p {
		apart, row := scaleLane*(scaled[class]-expected), hessian.row(1+class)
		gradient[1+class] += share
		hessian[0] += share * apart * apart
		row[0] += share * apart
		row[1+class] += share
		for other := range class + 1 {
			row[1+other] -= share * p[other]
		}
	}
	return min(-math.Log(p[label]), mostLoss)
}

// newtonStep has a weak prior towards no change of the scores, which holds where the classes are parted
// perfectly, or one has no images. Noise damps the step, and a sum that no images give leaves it out.
func (h *Head) newtonStep(gradient []float64, hessian triangle, noise float64) {
	factor := hessian.cholesky(1 + mul(2, mul(noise, math.Sqrt(float64(len(gradient))))))
	if factor == nil {
		return
	}
	gradient[0] += mul(scaleLane, max(0, log(h.Scale)))
	for class, offset := range h.Offset {
		gradient[1+class] += offset
	}
	step := factor.solve(gradient)
	growth := mul(-scaleLane, step[0])
	excess := max(1, growth/(mostGrowth-1), growth/(1.0/mostGrowth-1), slices.Max(step[1:])/mostShift, -slices.Min(step[1:])/mostShift)
	if !finite(step...) {
		return
	}
	h.Scale = mul(h.Scale, 1+growth/excess)
	for class := range h.Offset {
		h.Offset[class] -= step[1+class] / excess
	}
}
