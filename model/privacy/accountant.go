// Package privacy is differential privacy for a site: its noise, and the account of what that buys.
// Two data sets are neighbours if one has a unit, a patient or an image, that the other lacks.
package privacy

import (
	"fmt"
	"math"
)

// The limits of what the accountant takes.
const (
	leastNoise, mostNoise = 0.05, 1e6
	// MaxEpsilon is far past any meaning, and keeps the noise above leastNoise.
	MaxEpsilon = 100
)

// A Mechanism adds Gaussian noise to a sum over a Poisson sample, Steps times.
// Noise is the deviation, in multiples of the most that one unit can add, and Rate is a unit's chance to be drawn.
type Mechanism struct {
	Noise, Rate float64
	Steps       int
}

// orders runs through Rényi's orders from 1.004 to 1,025.
func orders(yield func(float64) bool) {
	for k := -128.0; k <= 160 && yield(1+math.Exp2(k/16)); k++ {
	}
}

// divergence is Rényi's, of this order: Mironov, Talwar and Zhang (2019), theorems 4 and 5.
// The trapezoid rule takes the integral to machine precision, since the integrand is smooth and dies off.
func (m Mechanism) divergence(order float64) float64 {
	variance := m.Noise * m.Noise
	if m.Rate == 1 {
		return float64(m.Steps) * order / (2 * variance)
	}
	const tail = 12
	stay, drawn, step := math.Log1p(-m.Rate), math.Log(m.Rate), min(m.Noise, variance)/3
	top, sum, mass := math.Inf(-1), 0.0, 0.0
	for z := -tail * m.Noise; z < order+tail*m.Noise; z += step {
		moved, density := drawn+(2*z-1)/(2*variance), -z*z/(2*variance)
		term := density + order*(max(stay, moved)+math.Log1p(math.Exp(-math.Abs(stay-moved))))
		if term > top {
			top, sum = term, sum*math.Exp(top-term)
		}
		sum, mass = sum+math.Exp(term-top), mass+math.Exp(density)
	}
	return float64(m.Steps) * max(0, top+math.Log(sum/mass)) / (order - 1)
}

// conversion is what ε adds to a divergence of this order: Balle and others (2020), theorem 21.
func conversion(order, delta float64) float64 {
	return math.Log1p(-1/order) - math.Log(delta*order)/(order-1)
}

func (m Mechanism) check(delta float64) error {
	switch {
	case !(delta > 0 && delta < 1):
		return fmt.Errorf("δ is %g; choose one between 0 and 1, such as 1e-5", delta)
	case !(m.Rate > 0 && m.Rate <= 1):
		return fmt.Errorf("the rate is %g; give the batch over the number of patients, above 0 and at most 1", m.Rate)
	case m.Steps < 1:
		return fmt.Errorf("the steps are %d; give 1 or more", m.Steps)
	case !(m.Noise >= leastNoise && m.Noise <= mostNoise):
		return fmt.Errorf("the noise is %g; give a multiple of the clip from %g to %g, such as 1.1", m.Noise, leastNoise, mostNoise)
	}
	return nil
}

// Epsilon is the least ε that any of the orders proves.
func (m Mechanism) Epsilon(delta float64) (float64, error) {
	if err := m.check(delta); err != nil {
		return 0, err
	}
	least := math.Inf(1)
	for order := range orders {
		divergence := m.divergence(order)
		if least = min(least, divergence+conversion(order, delta)); divergence > least+1 {
			break
		}
	}
	return max(least, 0), nil
}

// NoiseFor is the least noise that gives this ε.
func NoiseFor(epsilon, delta, rate float64, steps int) (float64, error) {
	least, err := Mechanism{mostNoise, rate, steps}.Epsilon(delta)
	if err == nil && !(epsilon > least && epsilon <= MaxEpsilon) {
		err = fmt.Errorf("ε is %g; with this δ choose one above %.2g and at most %d, such as 2", epsilon, least*1.05, MaxEpsilon)
	}
	if err != nil {
		return 0, err
	}
	return leastThat(func(noise float64) bool {
		reached, _ := Mechanism{noise, rate, steps}.Epsilon(delta) // checked above
		return reached <= epsilon
	}, mostNoise), nil
}

// leastThat finds the least noise that suffices, given that high does.
func leastThat(suffices func(noise float64) bool, high float64) float64 {
	for low := leastNoise; high > low*(1+1e-5); {
		if middle := math.Sqrt(low * high); suffices(middle) {
			high = middle
		} else {
			low = middle
		}
	}
	return high
}
