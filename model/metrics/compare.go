package metrics

import (
	"context"
	"math"
)

// A Comparison sets a model against another on the same images.
type Comparison struct {
	Other Metrics `json:"metrics"`
	// Differences has the keys of Result.Intervals: the model's figure less the other's.
	Differences map[string]Difference `json:"differences"`
	// Errors are the model's, as the other corrects them, and OtherErrors the reverse.
	Errors      Corrections `json:"errors"`
	OtherErrors Corrections `json:"other_errors"`
}

// A Difference has a 95% interval from resamples of patients, each of which scores both models.
// It is nil where the patients are too few, or all give the same difference.
type Difference struct {
	Value    float64   `json:"value"`
	Interval *Interval `json:"interval"`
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

// Compare takes another model's outcomes for the same images, in the same order.
func Compare(ctx context.Context, p Predictions, other []Outcome) (Comparison, error) {
	c := Comparison{Differences: map[string]Difference{}, Errors: corrections(p.Outcomes, other), OtherErrors: corrections(other, p.Outcomes)}
	c.Other, _ = Measure(other, p.Classes)
	first, second := p.scorer(), Predictions{Classes: p.Classes, Outcomes: other}.scorer()
	differences := func(s sample) map[string]float64 {
		figures := first(s)
		for name, figure := range second(s) {
			figures[name] -= figure
		}
		return figures
	}
	seen := map[string][]float64{}
	err := p.bootstrap(ctx, func(drawn sample) {
		for name, value := range differences(drawn) {
			seen[name] = append(seen[name], value)
		}
	})
	rarest := p.count(exactPlaces(p)).rarest()
	for name, value := range differences(p.sample(p.Units)) {
		d := Difference{Value: value}
		if rarest >= LeastPatients || name == "accuracy" && len(p.Units) >= LeastPatients {
			d.Interval = middle95(seen[name])
		}
		c.Differences[name] = d
	}
	return c, err
}

// scorer gives those of a sample's summary figures that are defined.
func (p Predictions) scorer() func(sample) map[string]float64 {
	rankings := p.rankings()
	return func(s sample) map[string]float64 {
		hits, called := make([]int, len(p.Classes)), make([]int, len(p.Classes))
		for image, o := range p.Outcomes {
			if called[o.Predicted] += s.times[image]; o.Predicted == o.Label {
				hits[o.Label] += s.times[image]
			}
		}
		var correct, f1Sum, aucSum float64
		var seen, ranked int
		for class, actual := range s.byClass {
			correct, f1Sum = correct+float64(hits[class]), f1Sum+ratio(float64(2*hits[class]), actual+called[class])
			if seen += min(1, actual+called[class]); actual == 0 || actual == s.images {
				continue
			}
			var above, halfWins int64
			rankings[class].ties(s, func(_ float64, positive, negative int) bool {
				halfWins, above = halfWins+int64(negative)*(2*above+int64(positive)), above+int64(positive)
				return true
			})
			aucSum, ranked = aucSum+float64(halfWins)/(2*float64(actual)*float64(s.images-actual)), ranked+1
		}
		figures := map[string]float64{"accuracy": ratio(correct, s.images), "macro_f1": ratio(f1Sum, seen)}
		if ranked > 0 {
			figures["auc"] = ratio(aucSum, ranked)
		}
		return figures
	}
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
