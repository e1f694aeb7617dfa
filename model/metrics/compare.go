package metrics

import (
	"context"
	"math"
)

// A Comparison sets a model against another on the same images.
type Comparison struct {
	Other Metrics `json:"metrics"`
	// Differences has the keys of Study.Intervals: the model's figure less the other's.
	Differences map[string]Difference `json:"differences"`
	// Errors are the model's, as the other corrects them, and OtherErrors the reverse.
	Errors      Corrections `json:"errors"`
	OtherErrors Corrections `json:"other_errors"`
}

// A Difference has a 95% interval from resamples of patients, each of which scores both models.
type Difference struct {
	Value    float64    `json:"value"`
	Interval [2]float64 `json:"interval"`
}

// Corrections counts one model's errors, and those of them that another gets right.
type Corrections struct {
	Count     int     `json:"count"`
	Corrected int     `json:"corrected"`
	Share     float64 `json:"share"`
}

func corrections(outcomes, other []Outcome) (c Corrections) {
	for i, o := range outcomes {
		if o.Predicted != o.Label {
			if c.Count++; other[i].Predicted == o.Label {
				c.Corrected++
			}
		}
	}
	c.Share = ratio(float64(c.Corrected), c.Count)
	return c
}

// Compare takes two models' outcomes for the same images, in the same order. Each unit lists those of one patient.
func Compare(ctx context.Context, outcomes, other []Outcome, units [][]int, classes []string) (Comparison, error) {
	c := Comparison{Differences: map[string]Difference{}, Errors: corrections(outcomes, other), OtherErrors: corrections(other, outcomes)}
	c.Other, _ = Measure(other, classes)
	first, second := newSample(outcomes, classes), newSample(other, classes)
	differences := func(drawn [][]int) map[string]float64 {
		figures := first.score(drawn)
		for name, figure := range second.score(drawn) {
			figures[name] -= figure
		}
		return figures
	}
	intervals, err := bootstrap(ctx, units, differences)
	for name, value := range differences(units) {
		c.Differences[name] = Difference{value, intervals[name]}
	}
	return c, err
}

// LossGain is how far the mean loss falls from one model's outcomes to another's, with its standard error over the units.
// That is infinite for fewer than two.
func LossGain(from, to []Outcome, units [][]int) (gain, standardError float64) {
	sums, images := make([]float64, len(units)), 0
	for i, unit := range units {
		for _, image := range unit {
			sums[i] += from[image].loss() - to[image].loss()
		}
		gain, images = gain+sums[i], images+len(unit)
	}
	if gain = ratio(gain, images); len(units) < 2 {
		return gain, math.Inf(1)
	}
	var squares float64
	for i, unit := range units {
		squares += math.Pow(sums[i]-gain*float64(len(unit)), 2)
	}
	return gain, math.Sqrt(squares*float64(len(units))/float64(len(units)-1)) / float64(images)
}
