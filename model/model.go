// Package model trains, evaluates, saves and runs image classifiers on the CPU.
package model

import (
	"cmp"
	"fmt"
	"slices"

	"consilium/model/data"
	"consilium/model/floats"
	"consilium/model/head"
	"consilium/model/internal/kernel"
	"consilium/model/internal/nn"
)

// A Tensor is a named stretch of the flat state. Convolution weights are in OHWI
// order and linear weights [out][in], so the input channel always runs fastest.
type Tensor struct {
	Name      string
	Len       int
	Shape     []int
	Statistic bool // a running mean or variance of BatchNorm: measured, not trained
	Frozen    bool // it never changes
}

// A Model is a classifier and its weights. One goroutine uses it at a time.
type Model struct {
	// Cache is a folder that keeps the features of images, for a model whose head alone changes.
	Cache string

	decision   *head.Decision
	detectors  []head.Detector // in its place, of a multi-label model
	typicality *head.Typicality

	spec          Spec
	normalisation normalisation
	plan          plan
	params        []nn.Param
	state         []float32
	shared        bool              // other models may hold the same array, so own must come before any change
	loads, steps  uint64            // count changes to all of the state, and to what trains
	notes         map[string]string // for the file, under noteKeys
	key           *featureKey       // nil until features are cached
	threads       int               // 0 is a fair share of the cores
}

// New returns an untrained model. A seed gives the same weights on every CPU.
func New(spec Spec, seed uint64) (*Model, error) { return newModel(spec, seed, "") }

func newModel(spec Spec, seed uint64, kernelName string) (*Model, error) {
	err := spec.checkWhole()
	if err != nil {
		return nil, err
	}
	spec.Classes, spec.Window, spec.Normalise = slices.Clone(spec.Classes), cmp.Or(spec.Window, data.DefaultWindow), cmp.Or(spec.Normalise, DefaultNormalise)
	spec.Patch, spec.Head, spec.Norm = cmp.Or(spec.Patch, DefaultPatch), cmp.Or(spec.Head, "linear"), cmp.Or(spec.Norm, "batch")
	m := &Model{spec: spec, plan: spec.plan(kernelName), notes: map[string]string{}}
	if m.normalisation, err = parseNormalisation(spec.Normalise, spec.Channels); err != nil {
		return nil, err
	}
	w, err := m.plan.newWorkspace()
	if err != nil {
		return nil, err
	}
	m.params, m.state = w.net.Params(), w.net.InitialState(seed)
	return m, nil
}

// Spec returns what the model was built from.
func (m *Model) Spec() Spec {
	spec := m.spec
	spec.Classes = slices.Clone(spec.Classes)
	return spec
}

// Tensors lists the tensors of the flat state, in order and back to back.
func (m *Model) Tensors() []Tensor { return tensorsOf(m.params) }

// Tensors is those of a model with this spec, which need not be made for it.
func (s Spec) Tensors() ([]Tensor, error) {
	w, err := s.workspace()
	if err != nil {
		return nil, err
	}
	return tensorsOf(w.net.Params()), nil
}

func tensorsOf(params []nn.Param) []Tensor {
	tensors := make([]Tensor, len(params))
	for i, p := range params {
		tensors[i] = Tensor{p.Name, p.Len, slices.Clone(p.Dims), p.Statistic, p.Frozen}
	}
	return tensors
}

// Parameters is the number of weights, frozen or not.
func (m *Model) Parameters() int {
	count := 0
	for _, p := range m.params {
		if !p.Statistic {
			count += p.Len
		}
	}
	return count
}

// State returns a copy of the parameters and statistics.
func (m *Model) State() []float32 { return slices.Clone(m.state) }

// SetState replaces the parameters and statistics with a copy of state.
func (m *Model) SetState(state []float32) error {
	if len(state) != len(m.state) {
		return fmt.Errorf("the state has %d values and this %s has %d; use a state from a model with the same channels and classes",
			len(state), m.spec.Name, len(m.state))
	}
	m.setState(floats.Snapshot(state), true)
	m.decision, m.detectors, m.typicality = nil, nil, nil
	return nil
}

// SwapState is State and then SetState, without a copy of either.
func (m *Model) SwapState(state []float32) (old []float32, err error) {
	m.own()
	old = m.state
	return old, m.SetState(state)
}

// own gives the model a state that it may change.
func (m *Model) own() {
	if m.shared {
		state := kernel.Allocate(len(m.state))
		copy(state, m.state)
		m.setState(state, false)
	}
}

func (m *Model) setState(state []float32, shared bool) {
	keyHolds := m.keyIsCurrent() && slices.Equal(m.belowHead(state), m.belowHead(m.state)) // comparing costs far less than hashing
	m.state, m.shared = state, shared
	if m.loads++; keyHolds {
		m.key.loads = m.loads
	}
}

// notFinite names the first tensor that holds a NaN or an infinity, if any does.
func (m *Model) notFinite() (name string, found bool) {
	for _, p := range m.params {
		if !floats.Finite(p.Of(m.state)) {
			return p.Name, true
		}
	}
	return "", false
}
