package metrics

import (
	"context"
	"math"
	"math/rand/v2"
	"slices"
)

// Detections are a multi-label model's predictions on one set.
type Detections struct {
	Findings []string
	// By image and finding: 1 if it is present, 0 if absent and −1 if unknown; and its probability.
	Marks         [][]int8
	Probabilities [][]float64
	// Thresholds are the probabilities above which the findings are named.
	Thresholds []float64
	// Units lists the images of each patient.
	Units [][]int
}

// binary is one finding's predictions. A model that has diverged scores zero on both sides, as in NewOutcome.
func (d Detections) binary(finding int) Predictions {
	p := Predictions{Classes: sides, Decide: func(scores []float64) int {
		if scores[1] > d.Thresholds[finding] {
			return 1
		}
		return 0
	}}
	for _, unit := range d.Units {
		var known []int
		for _, image := range unit {
			o := Outcome{Label: int(d.Marks[image][finding]), Scores: make([]float64, 2)}
			if score := d.Probabilities[image][finding]; score >= 0 && score <= 1 {
				o.Scores[0], o.Scores[1] = 1-score, score
			}
			if o.Predicted = p.Decide(o.Scores); o.Label >= 0 {
				known, p.Outcomes = append(known, len(p.Outcomes)), append(p.Outcomes, o)
			}
		}
		if known != nil {
			p.Units = append(p.Units, known)
		}
	}
	return p
}

// Measure tallies the detections, and returns their metrics with the exact AUC and average precision.
func (d Detections) Measure() (Metrics, Tallies) {
	var t Tallies
	for _, image := range slices.Concat(d.Units...) {
		if slices.Max(d.Marks[image]) >= 0 {
			t.Images++
		}
	}
	var each []Metrics
	var precisions []float64
	for finding := range d.Findings {
		outcomes := d.binary(finding).Outcomes
		m, tally := Measure(outcomes, sides)
		positive, negative := countByScore(outcomes, 1)
		m.AUC = macroAUC(1, func(int) ([]int64, []int64) { return positive, negative }) // 1 − p has lost the digits of a small p
		each, precisions, t.Each = append(each, m), append(precisions, averagePrecision(positive, negative)), append(t.Each, tally)
	}
	return joinFindings(d.Findings, int(t.Images), each, precisions), t
}

// Result scores the detections exactly.
func (d Detections) Result() Result {
	each := make([]Result, len(d.Findings))
	for finding := range each {
		each[finding], _ = d.binary(finding).Result()
	}
	m, _ := d.Measure()
	r := m.addResults(each)
	r.SetThresholds(d.Thresholds)
	return r
}

// FirstSum is that of Predictions, for each finding in turn.
func (d Detections) FirstSum() (lanes []int64) {
	for finding := range d.Findings {
		lanes = append(lanes, d.binary(finding).FirstSum()...)
	}
	return lanes
}

// SecondSum likewise.
func (d Detections) SecondSum(first []int64) (lanes []int64) {
	for finding := range d.Findings {
		own := first[:min(len(first), FirstSumLen(2))]
		lanes, first = append(lanes, d.binary(finding).SecondSum(own)...), first[len(own):]
	}
	return lanes
}

// Private is PrivateTest of every finding, at the cost of one: a unit adds to them all, so each has more noise.
func (d Detections) Private(noise float64, random *rand.Rand) (t Tallies) {
	noise *= math.Sqrt(float64(len(d.Findings)))
	for finding := range d.Findings {
		p := d.binary(finding)
		tally := PrivateTest(p.Outcomes, p.Units, 2, noise, random)
		t.Each, t.Images = append(t.Each, tally), t.Images+sum(tally.Images(2))
	}
	t.Images /= int64(len(d.Findings))
	return t
}

// Study is NewStudy for findings. groups has each image's value in a column.
func (d Detections) Study(ctx context.Context, level float64, groups []string) (Study, error) {
	s := Study{Result: d.Result(), AtSpecificity: []OperatingPoint{}, Groups: []Group{}}
	for finding, name := range d.Findings {
		own, err := NewStudy(ctx, d.binary(finding), level)
		if err != nil {
			return s, err
		}
		if len(own.AtSpecificity) == len(sides) {
			own.AtSpecificity[1].Class = name
			s.AtSpecificity = append(s.AtSpecificity, own.AtSpecificity[1])
		}
	}
	values := slices.Compact(slices.Sorted(slices.Values(groups)))
	for _, value := range values {
		part := d
		part.Units = nil
		for image, group := range groups {
			if group == value {
				part.Units = append(part.Units, []int{image})
			}
		}
		if m, _ := part.Measure(); len(values) > 1 || value != "" {
			s.Groups = append(s.Groups, Group{value, m})
		}
	}
	return s, nil
}

// Compare sets each finding's AUC against another model's for the same images and findings. The Differences go by finding, and the errors count labels.
func (d Detections) Compare(ctx context.Context, other Detections) (Comparison, error) {
	c := Comparison{Differences: map[string]Difference{}}
	c.Other, _ = other.Measure()
	var own, others []Outcome
	for finding, name := range d.Findings {
		p, q := d.binary(finding), other.binary(finding)
		one, err := Compare(ctx, p, q.Outcomes)
		if err != nil {
			return c, err
		}
		if difference, defined := one.Differences["auc"]; defined {
			c.Differences[name] = difference
		}
		own, others = append(own, p.Outcomes...), append(others, q.Outcomes...)
	}
	c.Errors, c.OtherErrors = corrections(own, others), corrections(others, own)
	return c, nil
}
