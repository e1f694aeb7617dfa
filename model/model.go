// Package model trains, evaluates, saves and runs image classifiers on the CPU.
package model

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"consilium/model/data"
	"consilium/model/nn"
	"consilium/model/zoo"
)

const maxClasses = 10000

// A Spec says which classifier to build, for square images of Size pixels a side.
type Spec struct {
	Name           string
	Size, Channels int
	Classes        []string
	// Window and CLAHE are as in data.Options.
	Window string
	CLAHE  float64
	// Normalise is one of Normalisations. Empty means DefaultNormalise.
	Normalise string
}

// DataOptions prepares images as the model takes them.
func (s Spec) DataOptions() data.Options {
	return data.Options{Size: s.Size, Channels: s.Channels, Window: s.Window, CLAHE: s.CLAHE, Classes: s.Classes}
}

// A Tensor is a named stretch of the flat state. Convolution weights are in OHWI
// order and linear weights [out][in], so the input channel always runs fastest.
type Tensor struct {
	Name      string
	Len       int
	Shape     []int
	Statistic bool // a running mean or variance of BatchNorm: measured, not trained
}

// Info describes an architecture.
type Info struct {
	Name, Description string
	MinSize, MaxSize  int
}

// Catalogue lists the architectures that New can build.
func Catalogue() []Info {
	var infos []Info
	for _, a := range zoo.All() {
		infos = append(infos, Info{a.Name, a.Description, a.MinSize, a.MaxSize})
	}
	return infos
}

// A Model is a classifier and its weights. One goroutine uses it at a time.
type Model struct {
	spec          Spec
	normalisation normalisation
	plan          plan
	build         func(*nn.Network, int)
	params        []nn.Param
	state         []float32
	version       uint64 // counts changes to state
	threads       int    // 0 is a fair share of the cores
}

// New returns an untrained model. A seed gives the same weights on every CPU.
func New(spec Spec, seed uint64) (*Model, error) { return newModel(spec, seed, "") }

func newModel(spec Spec, seed uint64, kernelName string) (*Model, error) {
	architecture, err := spec.check()
	if err != nil {
		return nil, err
	}
	spec.Classes, spec.Window, spec.Normalise = slices.Clone(spec.Classes), cmp.Or(spec.Window, "file"), cmp.Or(spec.Normalise, DefaultNormalise)
	m := &Model{
		spec: spec, build: architecture.Build,
		plan: plan{spec.Name, kernelName, spec.Size, spec.Channels, len(spec.Classes)},
	}
	if m.normalisation, err = parseNormalisation(spec.Normalise, spec.Channels); err != nil {
		return nil, err
	}
	w, err := m.newWorkspace()
	if err != nil {
		return nil, err
	}
	m.params, m.state = w.net.Params(), w.net.InitialState(seed)
	return m, nil
}

func (s Spec) check() (zoo.Architecture, error) {
	var a zoo.Architecture
	var names []string
	for _, known := range zoo.All() {
		names = append(names, known.Name)
		if known.Name == s.Name {
			a = known
		}
	}
	switch {
	case a.Build == nil:
		return a, fmt.Errorf("there is no model %q; choose one of %s", s.Name, strings.Join(names, ", "))
	case s.Size < a.MinSize || s.Size > a.MaxSize:
		return a, fmt.Errorf("the image size is %d; for %s choose one from %d to %d", s.Size, a.Name, a.MinSize, a.MaxSize)
	case s.Channels != 1 && s.Channels != 3:
		return a, fmt.Errorf("the number of channels is %d; use 1 for grey or 3 for colour", s.Channels)
	case len(s.Classes) < 2 || len(s.Classes) > maxClasses:
		return a, fmt.Errorf("the number of classes is %d; give from 2 to %d", len(s.Classes), maxClasses)
	}
	seen := map[string]bool{}
	for _, class := range s.Classes {
		if class == "" || seen[class] || !utf8.ValidString(class) {
			return a, fmt.Errorf("the class name %q is empty, repeated or not UTF-8; rename that class", class)
		}
		seen[class] = true
	}
	return a, s.DataOptions().Check()
}

// Spec returns what the model was built from.
func (m *Model) Spec() Spec {
	spec := m.spec
	spec.Classes = slices.Clone(spec.Classes)
	return spec
}

// Tensors lists the tensors of the flat state, in order and back to back.
func (m *Model) Tensors() []Tensor {
	tensors := make([]Tensor, len(m.params))
	for i, p := range m.params {
		tensors[i] = Tensor{p.Name, p.Len, slices.Clone(p.Dims), p.Statistic}
	}
	return tensors
}

// Parameters is the number of trainable values.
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
	copy(m.state, state)
	m.version++
	return nil
}

// notFinite names the first tensor that holds a NaN or an infinity, if any does.
func (m *Model) notFinite() (name string, found bool) {
	for _, p := range m.params {
		for _, v := range p.Of(m.state) {
			if v*0 != 0 {
				return p.Name, true
			}
		}
	}
	return "", false
}
