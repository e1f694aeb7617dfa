package report

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"

	"consilium/model/data"
	"consilium/model/head"
	"consilium/model/internal/nn"
	"consilium/model/internal/weights"
	"consilium/model/report/internal/encoder"
	"consilium/model/report/mask"
)

const (
	// leastThreshold was chosen by cross-validation. The threshold with the best F1 is lower, and there most claims are wrong.
	leastThreshold = 1.0 / 3
	// sketchWidth bounds the calibrated head's inputs, and so its Gram matrix to 9 MB. It is part of what a stored head means.
	sketchWidth = 1536

	detectorsKey = "detectors"
)

// The verdicts on a finding.
const (
	Present = "present"
	// Uncertain is within half of the threshold. A draft says nothing of it.
	Uncertain = "uncertain"
	Absent    = "absent"
)

// A Finding is what the calibrated head makes of one that the model assesses, in one image.
type Finding struct {
	Name        string  `json:"name"`
	Probability float64 `json:"probability"`
	Threshold   float64 `json:"threshold"`
	Verdict     string  `json:"verdict"`
}

// A calibratedHead is what the closing steps fitted. It decides a draft's findings, in place of the head that the rounds train.
type calibratedHead struct {
	layer     []float32 // as head.Apply takes it, on sketched features
	detectors []head.Detector
}

// Finishing is the closing steps that fit the calibrated head, without privacy.
func (s Spec) Finishing() head.Settings {
	s = s.withDefaults()
	return head.Settings{Classes: s.Terms.Names(), Multilabel: true, Width: min(sketchWidth, encoder.Shapes[s.Encoder].Len()), Rule: head.Rule{Goal: head.BestF1}}
}

// sketch is a count sketch, which keeps the few hundred directions that a ridge leaves a head.
func sketch(features []float32) []float32 {
	if len(features) <= sketchWidth {
		return features
	}
	sketched, signs := make([]float32, sketchWidth), rand.NewPCG(0, 0)
	for i, value := range features {
		if signs.Uint64()&1 == 1 {
			value = -value
		}
		sketched[(i+i/sketchWidth)%sketchWidth] += value // the shift keeps a channel of one cell from meeting itself in another
	}
	return sketched
}

// Cases is what the closing steps need of a set: the images that have a report, marked with the findings that the terms read there.
func (m *Model) Cases(ctx context.Context, set *data.Set, progress func(done float64)) (c head.Cases, err error) {
	if err := m.Encode(ctx, set, progress); err != nil {
		return c, err
	}
	for _, unit := range set.Units() {
		var reported []int
		for _, i := range unit {
			if !hasReport(set, i) {
				continue
			}
			var marks []int8
			for _, flag := range m.flagsOf(m.spec.Terms.Findings(set.Report(i))) {
				marks = append(marks, int8(flag))
			}
			reported, c.Marks, c.Features = append(reported, len(c.Marks)), append(c.Marks, marks), append(c.Features, sketch(m.features[set][i]))
		}
		if reported != nil {
			c.Units = append(c.Units, reported)
		}
	}
	return c, nil
}

// Finish gives the model the head that the closing steps found, until its state is next set.
// A finding is assessed only if they calibrated it, and showed it to be told better than chance.
func (m *Model) Finish(f *head.Findings) {
	if f.Each == nil { // no step was taken
		return
	}
	s := m.spec.Finishing()
	c := &calibratedHead{make([]float32, len(s.Classes)*(s.Width+1)), make([]head.Detector, len(s.Classes))}
	if f.Fitted() {
		c.layer, c.detectors = f.Layer(nil), f.Detectors()
	}
	for i, d := range c.detectors {
		c.detectors[i].Threshold, c.detectors[i].Assessed = max(d.Threshold, leastThreshold), d.Assessed && f.Each[i].Calibrated
	}
	m.calibrated = c
}

// Finished reports whether the model's drafts are held to a calibrated head.
func (m *Model) Finished() bool { return m.calibrated != nil }

// NotAssessed names the findings that a finished model's drafts neither assert nor deny.
func (m *Model) NotAssessed() (names []string) {
	for i, name := range m.spec.Terms.Names() {
		if m.Finished() && !m.calibrated.detectors[i].Assessed {
			names = append(names, name)
		}
	}
	return names
}

// assess needs a finished model.
func (m *Model) assess(features []float32) (findings []Finding) {
	logits := head.Apply(m.calibrated.layer, sketch(features))
	for i, name := range m.spec.Terms.Names() {
		d, p, verdict := m.calibrated.detectors[i], float64(sigmoid(logits[i])), Uncertain
		switch {
		case !d.Assessed:
			continue
		case d.Names(p):
			verdict = Present
		case p < d.Threshold/2:
			verdict = Absent
		}
		findings = append(findings, Finding{name, p, d.Threshold, verdict})
	}
	return findings
}

func withVerdict(findings []Finding, verdict string) (names []string) {
	for _, f := range findings {
		if f.Verdict == verdict {
			names = append(names, f.Name)
		}
	}
	return names
}

// flagsOf has 1 for each finding of the terms that is named, and 0 for the others.
func (m *Model) flagsOf(named []string) []float32 {
	names := m.spec.Terms.Names()
	flags := make([]float32, len(names))
	for _, name := range named {
		flags[slices.Index(names, name)] = 1
	}
	return flags
}

// stick holds a draft to the head's verdicts. The decoder was told them, but need not have obeyed.
func (m *Model) stick(d *Draft, features []float32) {
	written := sentences(d.Text)
	if d.Cut { // half a sentence may say the opposite of the whole
		written = written[:max(0, len(written)-1)]
	}
	written = slices.DeleteFunc(written, func(s string) bool { return s == mask.Mark+"." }) // as for a signature
	d.Findings, d.NotAssessed = m.assess(features), m.NotAssessed()
	d.Text = strings.Join(m.spec.Terms.Edit(written, withVerdict(d.Findings, Present), withVerdict(d.Findings, Absent)), " ")
}

// calibratedParams lays out a calibratedHead's layer.
func (s Spec) calibratedParams() []nn.Param {
	f := s.Finishing()
	findings := len(f.Classes)
	return []nn.Param{
		{Name: "calibrated.weight", Dims: []int{findings, f.Width}, Len: findings * f.Width},
		{Name: "calibrated.bias", Dims: []int{findings}, Offset: findings * f.Width, Len: findings},
	}
}

func (m *Model) writeCalibrated(tensors weights.Export, metadata map[string]string) {
	if !m.Finished() {
		return
	}
	for _, p := range m.spec.calibratedParams() {
		tensors.Put(p, p.Of(m.calibrated.layer))
	}
	detectors, _ := json.Marshal(m.calibrated.detectors) // their numbers are finite
	metadata[detectorsKey] = string(detectors)
}

func (m *Model) readCalibrated(file *weights.File) error {
	params := m.spec.calibratedParams()
	if file.Metadata[detectorsKey] == "" && !file.Has(params[0].Name) {
		return nil
	}
	m.calibrated = &calibratedHead{layer: make([]float32, params[0].Len+params[1].Len)}
	err := json.Unmarshal([]byte(file.Metadata[detectorsKey]), &m.calibrated.detectors)
	if err == nil {
		err = head.CheckDetectors(m.calibrated.detectors, params[1].Len)
	}
	if err != nil {
		return fmt.Errorf("its metadata is damaged (%w); %s", err, copyAgain)
	}
	return file.Fill(params, m.calibrated.layer)
}
