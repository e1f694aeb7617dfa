package external

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"consilium/model/head"
	"consilium/model/metrics"
)

// readFindings takes a multi-label trainer's answer, which has marks in the place of labels.
func (a scored) readFindings(findings []string, raw []byte) (s Evaluation, err error) {
	probabilities, err := readProbabilities(raw, len(a.Marks), len(findings))
	if err != nil {
		return s, err
	}
	if s.patients = a.Patients; len(a.Patients) > 0 && len(a.Patients) != len(a.Marks) {
		return s, fmt.Errorf("it named %d patients for %d rows of marks; name one for each case, or none", len(a.Patients), len(a.Marks))
	}
	s.Detections = &metrics.Detections{Findings: findings, Marks: a.Marks, Thresholds: (*Finish)(nil).thresholds(len(findings))}
	for i, marks := range a.Marks {
		if len(marks) != len(findings) || slices.Min(marks) < head.Unknown || slices.Max(marks) > head.Present {
			return s, fmt.Errorf("the marks of case %d are not one of 1, 0 or -1 for each of the %d findings", i, len(findings))
		}
		s.Detections.Probabilities = append(s.Detections.Probabilities, widen(probabilities[i*len(findings):][:len(findings)]))
	}
	s.Detections.Units = s.units()
	s.Metrics, s.Tallies = s.Detections.Measure()
	return s, nil
}

func widen(probabilities []float32) (wide []float64) {
	for _, p := range probabilities {
		wide = append(wide, float64(p))
	}
	return wide
}

// logOdds stays finite where float32 has rounded a probability to 0 or 1.
func logOdds(p float64) float64 {
	const leastRest = 0x1p-25
	return math.Log(max(p, math.SmallestNonzeroFloat32) / max(1-p, leastRest))
}

func (s Evaluation) findingCases() head.Cases {
	c := head.Cases{Marks: s.Detections.Marks, Units: s.Detections.Units}
	for _, probabilities := range s.Detections.Probabilities {
		logits := make([]float32, len(probabilities))
		for finding, p := range probabilities {
			logits[finding] = float32(logOdds(p))
		}
		c.Logits = append(c.Logits, logits)
	}
	return c
}

// thresholds are one half for a nil f.
func (f *Finish) thresholds(findings int) []float64 {
	thresholds := slices.Repeat([]float64{0.5}, findings)
	for finding := 0; f != nil && finding < findings; finding++ {
		thresholds[finding] = f.Detectors[finding].Threshold
	}
	return thresholds
}

// calibrate changes nothing for a nil f.
func (f *Finish) calibrate(probabilities []float64) []float64 {
	calibrated := slices.Clone(probabilities)
	for finding := 0; f != nil && finding < len(calibrated); finding++ {
		calibrated[finding] = metrics.Sigmoid(f.Scales[finding]*logOdds(probabilities[finding]) + f.Bias[finding])
	}
	return calibrated
}

func (s Evaluation) finishedFindings(f *Finish) Evaluation {
	d, means := *s.Detections, s.Metrics.Means
	d.Thresholds, d.Probabilities = f.thresholds(len(d.Findings)), nil
	for _, probabilities := range s.Detections.Probabilities {
		d.Probabilities = append(d.Probabilities, f.calibrate(probabilities))
	}
	s.Metrics, s.Tallies = d.Measure()
	s.Detections, s.Metrics.Means = &d, means
	return s
}

// Thresholds are the probabilities above which a multi-label model names its findings.
func (m *Model) Thresholds() []float64 { return m.Finish.thresholds(len(m.Classes)) }

// SetDetectors replaces the thresholds, and keeps any calibration.
func (m *Model) SetDetectors(detectors []head.Detector) {
	f := *cmp.Or(m.Finish, &Finish{Scales: slices.Repeat([]float64{1}, len(detectors)), Bias: make([]float64, len(detectors))})
	f.Detectors, m.Finish = detectors, &f
}

// fits reports whether a calibration from a file is one for this model.
func (f *Finish) fits(d description) bool {
	switch {
	case f == nil || len(f.Bias) != len(d.Classes):
		return false
	case d.Multilabel:
		return len(f.Scales) == len(d.Classes) && head.CheckDetectors(f.Detectors, len(d.Classes)) == nil
	}
	return f.Decision.Check(len(d.Classes)) == nil
}
