// Package scale lays out the axes of charts.
package scale

import (
	"math"
	"strconv"
)

// An Axis maps the values from Low to High to places, and has round numbers for ticks.
type Axis struct {
	Low, High      float64
	step, from, to float64
}

// A Tick is a round value, and its place.
type Tick struct {
	At, Value float64
	Label     string
}

// New widens the range from low to high to round numbers, and lays it between two places.
func New(low, high, leastStep, from, to float64) Axis {
	const mostTicks = 5
	step := math.Pow(10, math.Floor(math.Log10(max((high-low)/mostTicks, leastStep))))
	for _, factor := range []float64{2, 2.5, 2} {
		if (high-low)/step > mostTicks {
			step *= factor
		}
	}
	low = math.Floor(low/step) * step
	return Axis{low, max(math.Ceil(high/step)*step, low+step), step, from, to}
}

// At is a value's place, to a tenth.
func (a Axis) At(value float64) float64 {
	return math.Round(10*(a.from+(value-a.Low)/(a.High-a.Low)*(a.to-a.from))) / 10
}

// Ticks run from Low to High.
func (a Axis) Ticks() (ticks []Tick) {
	for value := a.Low; value < a.High+a.step/2; value += a.step {
		ticks = append(ticks, Tick{a.At(value), value, strconv.FormatFloat(math.Round(value*1e6)/1e6+0, 'f', -1, 64)})
	}
	return ticks
}
