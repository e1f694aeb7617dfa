package admin

import (
	"math"
	"strconv"
)

// An axis maps the values from Low to High to places, and has round numbers for ticks.
type axis struct {
	Low, High      float64
	step, from, to float64
}

// A tick is a round value, and its place.
type tick struct {
	At    float64
	Label string
}

// newAxis widens the range from low to high to round numbers, and lays it between two places.
func newAxis(low, high, leastStep, from, to float64) axis {
	const mostTicks = 5
	step := math.Pow(10, math.Floor(math.Log10(max((high-low)/mostTicks, leastStep))))
	for _, factor := range []float64{2, 2.5, 2} {
		if (high-low)/step > mostTicks {
			step *= factor
		}
	}
	low = math.Floor(low/step) * step
	return axis{low, max(math.Ceil(high/step)*step, low+step), step, from, to}
}

// At is a value's place, to a tenth.
func (a axis) At(value float64) float64 {
	return math.Round(10*(a.from+(value-a.Low)/(a.High-a.Low)*(a.to-a.from))) / 10
}

// Ticks run from Low to High.
func (a axis) Ticks() (ticks []tick) {
	for value := a.Low; value < a.High+a.step/2; value += a.step {
		ticks = append(ticks, tick{a.At(value), strconv.FormatFloat(math.Round(value*1e6)/1e6+0, 'f', -1, 64)})
	}
	return ticks
}
