package external

import (
	"math"

	"consilium/model/head"
	"consilium/model/internal/nn"
	"consilium/model/metrics"
)

const finishKey = "calibration"

// A Finish is a trainer's calibration and decision rule. The calibrated probabilities
// are the softmax of Scale × the trainer's logits + Bias.
type Finish struct {
	Scale    float64       `json:"scale"`
	Bias     []float64     `json:"bias"`
	Decision head.Decision `json:"decision"`
}

// NewFinish is nil for findings that did not get as far as a head.
func NewFinish(f *head.Findings) *Finish {
	if !f.Usable() {
		return nil
	}
	scale, bias := f.Calibration()
	return &Finish{scale, bias, f.Decision}
}

// Cases takes each case for a patient, since a trainer names none.
func (s Evaluation) Cases() (c head.Cases) {
	for i, o := range s.Outcomes {
		logits := make([]float32, len(o.Scores))
		for class, p := range o.Scores {
			logits[class] = float32(math.Log(max(p, math.SmallestNonzeroFloat32)))
		}
		c.Labels, c.Logits, c.Units = append(c.Labels, o.Label), append(c.Logits, logits), append(c.Units, []int{i})
	}
	return c
}

// Finished returns the scores of the calibrated model, under its decision rule. A nil f changes nothing.
func (s Evaluation) Finished(f *Finish, classes []string) Evaluation {
	if f == nil {
		return s
	}
	cases, means := s.Cases(), s.Metrics.Means
	s.Outcomes = nil
	for i, logits := range cases.Logits {
		for class, logit := range logits {
			logits[class] = float32(f.Scale*float64(logit) + f.Bias[class])
		}
		nn.Softmax(logits, logits)
		o := metrics.NewOutcome(cases.Labels[i], logits)
		o.Predicted = f.Decision.Decide(o.Scores)
		s.Outcomes = append(s.Outcomes, o)
	}
	s.Metrics, s.Tally = metrics.Measure(s.Outcomes, classes)
	s.Metrics.Means = means
	return s
}
