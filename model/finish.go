package model

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"

	"consilium/model/data"
	"consilium/model/head"
	"consilium/model/metrics"
)

const decisionKey, typicalityKey = "decision", "typicality"

func (m *Model) lastLayer() []float32 { return m.state[len(m.belowHead(m.state)):] }

// Cases is what the steps of package head need of a set. progress may be nil.
func (m *Model) Cases(ctx context.Context, set *data.Set, progress func(done float64)) (head.Cases, error) {
	features, err := m.Encode(ctx, set, m.Cache, progress)
	if err != nil {
		return head.Cases{}, err
	}
	return m.casesOf(set, features), nil
}

func (m *Model) casesOf(set *data.Set, all [][]float32) head.Cases {
	c := head.Cases{Features: all, Units: set.Units()}
	for i, features := range all {
		c.Labels, c.Logits = append(c.Labels, set.Label(i)), append(c.Logits, head.Apply(m.lastLayer(), features))
		if set.Multilabel() {
			c.Marks = append(c.Marks, set.Marks(i))
		}
	}
	return c
}

// Finish gives the model the calibrated head, the decision rule and the typicality that the steps found, until
// its state is next set. Findings that did not get as far as a head leave it as it is.
func (m *Model) Finish(f *head.Findings) {
	if !f.Usable() {
		return
	}
	state := m.State()
	copy(state[len(m.belowHead(state)):], f.Layer(m.lastLayer()))
	typicality := m.typicality
	_ = m.SetState(state) // it has the length
	if m.decision, m.typicality = &f.Decision, typicality; f.Typicality != nil && f.Typicality.Limit > 0 {
		m.typicality = f.Typicality
	}
	if m.spec.Multilabel {
		m.decision, m.detectors = nil, f.Detectors()
	}
	delete(m.notes, thresholdKey)
}

// Decision is nil for a model that names the likeliest class.
func (m *Model) Decision() *head.Decision { return m.decision }

// SetDecision replaces the decision rule.
func (m *Model) SetDecision(d *head.Decision) { m.decision = d }

// Typicality is nil for a model that cannot tell an unfamiliar image. It goes by FeaturesOf.
func (m *Model) Typicality() *head.Typicality { return m.typicality }

// Outcome names a class from one image's probabilities, by the model's decision rule.
func (m *Model) Outcome(label int, probabilities []float32) metrics.Outcome {
	o := metrics.NewOutcome(label, probabilities)
	if m.decision != nil {
		o.Predicted = m.decision.Decide(o.Scores)
	}
	return o
}

func (m *Model) writeFinish(metadata map[string]string) {
	if m.writeDetectors(metadata); m.decision != nil {
		rule, _ := json.Marshal(m.decision) // its numbers are finite
		metadata[decisionKey] = string(rule)
	}
	if m.typicality != nil {
		metadata[typicalityKey] = base64.StdEncoding.EncodeToString(m.typicality.Encode())
	}
}

func (m *Model) readFinish(metadata map[string]string) (err error) {
	if rule := metadata[decisionKey]; rule != "" {
		m.decision = new(head.Decision)
		if err = json.Unmarshal([]byte(rule), m.decision); err == nil {
			err = m.decision.Check(len(m.spec.Classes))
		}
	}
	if text := metadata[typicalityKey]; text != "" && err == nil {
		encoded, _ := base64.StdEncoding.DecodeString(text) // what is cut short fails to decode
		m.typicality, err = head.DecodeTypicality(encoded, m.width())
	}
	if err = cmp.Or(err, m.readDetectors(metadata)); err != nil {
		return fmt.Errorf("its metadata is damaged (%w); %s", err, copyAgain)
	}
	return nil
}
