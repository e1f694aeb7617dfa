package model

import (
	"encoding/json"
	"io"
	"slices"

	"consilium/model/head"
	"consilium/model/internal/nn"
	"consilium/model/internal/onnx"
	"consilium/model/internal/weights"
)

// ONNXStart is what every file of SaveONNX's begins with.
var ONNXStart = onnx.Start()

// SaveONNX writes the model as a graph from images [N, Channels, Size, Size], with values from 0 to 1, to
// probabilities [N, classes]. A model of cases takes the slices of one, and gives one row.
func (m *Model) SaveONNX(w io.Writer) error {
	if err := m.checkFinite(); err != nil {
		return err
	}
	space, err := m.plan.newWorkspace()
	if err != nil {
		return err
	}
	s, metadata := m.spec, m.metadata()
	metadata[weights.ArchitectureKey] = s.Name
	m.spellOutRule(metadata)
	delete(metadata, typicalityKey) // the graph gives no features to judge
	delete(metadata, thresholdKey)  // which is in the bias already
	c := onnx.Classifier{
		Name: s.Name, Network: space.net, State: m.state, Input: nn.Shape{H: s.Size, W: s.Size, C: s.Channels},
		LeastStd: minImageStd, Pooled: s.OfCases(), Multilabel: s.Multilabel, Metadata: metadata,
		Description: "For research use only. It takes images as 'consilium data prepare' writes them, and normalises them itself.",
	}
	if n := m.normalisation; n != (normalisation{}) {
		c.Mean, c.Std = n.mean[:s.Channels], n.std[:s.Channels]
	}
	return c.Write(w)
}

// spellOutRule gives a model that was never finished the rule that it follows, so that a reader needs no special case.
func (m *Model) spellOutRule(metadata map[string]string) {
	classes := len(m.spec.Classes)
	key, rule := decisionKey, any(head.Decision{Rule: "likeliest", Priors: slices.Repeat([]float64{1 / float64(classes)}, classes)})
	if m.spec.Multilabel {
		key, rule = detectorsKey, slices.Repeat([]head.Detector{{Threshold: m.Thresholds()[0]}}, classes)
	}
	if metadata[key] == "" {
		text, _ := json.Marshal(rule) // its numbers are finite
		metadata[key] = string(text)
	}
}
