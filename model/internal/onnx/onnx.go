// Package onnx writes a classifier as an ONNX graph, from images to probabilities.
package onnx

import (
	"bufio"
	"bytes"
	"io"
	"maps"
	"slices"

	"consilium/model/internal/nn"
)

const (
	// Operator set 17 is the first with LayerNormalization, and came with version 8 of the format.
	irVersion, opset = 8, 17

	inputName, outputName = "images", "probabilities"
)

// A Classifier is a network with what comes before and after it.
type Classifier struct {
	Name    string
	Network *nn.Network
	State   []float32
	Input   nn.Shape
	// Mean and Std are by channel. Without them each image has its own, with a deviation of LeastStd or more.
	Mean, Std []float32
	LeastStd  float32
	// Pooled takes the images for one case, whose features are the largest of each over them.
	Pooled bool
	// Multilabel gives each logit a sigmoid in place of their softmax.
	Multilabel bool

	Description string
	Metadata    map[string]string
}

func opening() message {
	return message{}.number(modelVersion, irVersion).text(modelProducer, "consilium")
}

// Start is what every file of Write's begins with.
func Start() string { return string(bytes.Join(opening(), nil)) }

// Write gives the same bytes for the same classifier.
func (c Classifier) Write(w io.Writer) error {
	model := opening().text(modelDoc, c.Description).nested(modelGraph, c.graph()).nested(modelOpset, message{}.number(opsetVersion, opset))
	for _, key := range slices.Sorted(maps.Keys(c.Metadata)) {
		model = model.nested(modelMetadata, message{}.text(entryKey, key).text(entryValue, c.Metadata[key]))
	}
	buffered := bufio.NewWriter(w)
	for _, piece := range model {
		_, _ = buffered.Write(piece) // Flush gives the first error
	}
	return buffered.Flush()
}

func (c Classifier) graph() message {
	g := &graph{state: c.State, pooled: c.Pooled}
	logits := nn.Trace[value](c.Network, g, value{c.normalise(g), c.Input, planes})
	activation, answers := "Softmax", anyNumber
	if c.Multilabel {
		activation = "Sigmoid"
	}
	if c.Pooled {
		answers = 1
	}
	last := nodeProto(activation, []string{g.reshape(logits.name, 0, logits.C)}, outputName, nil)
	return slices.Concat(g.nodes.nested(graphNode, last).text(graphName, c.Name), g.initializers).
		nested(graphInput, valueInfoProto(inputName, anyNumber, c.Input.C, c.Input.H, c.Input.W)).
		nested(graphOutput, valueInfoProto(outputName, answers, logits.C))
}

func (c Classifier) normalise(g *graph) string {
	if c.Mean != nil {
		centred := g.op("Sub", inputName, g.floats("normalise.mean", c.Mean, c.Input.C, 1, 1))
		return g.op("Div", centred, g.floats("normalise.std", c.Std, c.Input.C, 1, 1))
	}
	// Row by row, since one float32 sum over a large image would drift.
	mean := func(x string) string {
		rows := g.node("ReduceMean", []string{x}, attribute{"axes", []int{3}})
		return g.node("ReduceMean", []string{rows}, attribute{"axes", []int{1, 2}})
	}
	centred := g.op("Sub", inputName, mean(inputName))
	return g.op("Div", centred, g.op("Max", g.op("Sqrt", mean(g.op("Mul", centred, centred))), g.scalar(c.LeastStd)))
}
