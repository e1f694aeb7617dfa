package external

import (
	"cmp"
	"math"

	"consilium/model/head"
	"consilium/model/internal/nn"
	"consilium/model/metrics"
)

const finishKey = "calibration"

// A Finish is a trainer's calibration and decision rule. The calibrated probabilities
// are the softmax of Scale × the trainer's logits + Bias. Each of several findings has the sigmoid of its own scale × its logit + its bias.
type Finish struct {
	Scale    float64       `json:"scale,omitzero"`
	Bias     []float64     `json:"bias"`
	Decision head.Decision `json:"decision,omitzero"`

	Scales    []float64       `json:"scales,omitzero"`
	Detectors []head.Detector `json:"thresholds,omitzero"`
}

// NewFinish is nil for findings that did not get as far as a head.
func NewFinish(f *head.Findings) *Finish {
	if !f.Usable() {
		return nil
	}
	if f.Each != nil {
		scales, bias := f.Calibrations()
		return &Finish{Scales: scales, Bias: bias, Detectors: f.Detectors()}
	}
	scale, bias := f.Calibration()
	return &Finish{Scale: scale, Bias: bias, Decision: f.Decision}
}

// Decision is nil for a model that names the likeliest class.
func (m *Model) Decision() *head.Decision {
	if m.Finish == nil || m.Multilabel {
		return nil
	}
	return &m.Finish.Decision
}

// SetDecision replaces the decision rule, and keeps any calibration.
func (m *Model) SetDecision(d *head.Decision) {
	f := *cmp.Or(m.Finish, &Finish{Scale: 1, Bias: make([]float64, len(m.Classes))})
	f.Decision, m.Finish = *d, &f
}

func logitsOf(o metrics.Outcome) []float32 {
	logits := make([]float32, len(o.Scores))
	for class, p := range o.Scores {
		logits[class] = float32(math.Log(max(p, math.SmallestNonzeroFloat32)))
	}
	return logits
}

// apply calibrates an outcome, and names its class by the rule. A nil f changes nothing.
func (f *Finish) apply(o metrics.Outcome) metrics.Outcome {
	if f == nil {
		return o
	}
	logits := logitsOf(o)
	for class, logit := range logits {
		logits[class] = float32(f.Scale*float64(logit) + f.Bias[class])
	}
	nn.Softmax(logits, logits)
	o = metrics.NewOutcome(o.Label, logits)
	o.Predicted = f.Decision.Decide(o.Scores)
	return o
}

// Patient is the id of an outcome, and empty where the trainer names none.
func (s Evaluation) Patient(i int) string {
	if len(s.patients) == 0 {
		return ""
	}
	return s.patients[i]
}

// units lists the outcomes of each patient. One that has none is a unit by itself.
func (s Evaluation) units() (units [][]int) {
	places, cases := map[string]int{}, len(s.Outcomes)
	if s.Detections != nil {
		cases = len(s.Detections.Marks)
	}
	for i := range cases {
		patient := s.Patient(i)
		place, known := places[patient]
		if !known || patient == "" {
			place, places[patient], units = len(units), len(units), append(units, nil)
		}
		units[place] = append(units[place], i)
	}
	return units
}

// Cases is what the steps of package head need of the set.
func (s Evaluation) Cases() head.Cases {
	if s.Detections != nil {
		return s.findingCases()
	}
	c := head.Cases{Units: s.units()}
	for _, o := range s.Outcomes {
		c.Labels, c.Logits = append(c.Labels, o.Label), append(c.Logits, logitsOf(o))
	}
	return c
}

// Finished returns the scores of the calibrated model, under its decision rule. A nil f changes nothing.
func (s Evaluation) Finished(f *Finish, classes []string) Evaluation {
	if f == nil {
		return s
	}
	if s.Detections != nil {
		return s.finishedFindings(f)
	}
	raw, means := s.Outcomes, s.Metrics.Means
	s.Outcomes, s.decide = nil, f.Decision.Decide
	for _, o := range raw {
		s.Outcomes = append(s.Outcomes, f.apply(o))
	}
	s.Metrics, s.Tally = metrics.Measure(s.Outcomes, classes)
	s.Metrics.Means = means
	return s
}

// Predictions are the outcomes with their patients.
func (s Evaluation) Predictions(classes []string) metrics.Predictions {
	return metrics.Predictions{Classes: classes, Outcomes: s.Outcomes, Units: s.units(), Decide: s.decide}
}

// WithMeans gives a result of the predictions what the trainer scores besides.
func (s Evaluation) WithMeans(r metrics.Result) metrics.Result {
	if !r.Classifies() && !r.Multilabel() {
		r.Metrics = s.Metrics
	}
	r.Means = s.Metrics.Means
	return r
}
