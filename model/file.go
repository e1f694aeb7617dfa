package model

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"strconv"

	"consilium/model/internal/weights"
)

const (
	classesKey   = "classes"
	headKey      = "head"
	normaliseKey = "normalise"
	normKey      = "norm"
	thresholdKey = "threshold"
	epsilonKey   = "privacy.epsilon"
	deltaKey     = "privacy.delta"
	unitKey      = "privacy.unit"
	dataUnitKey  = "data.unit"

	copyAgain = "copy or export the model again"
)

var noteKeys = []string{thresholdKey, epsilonKey, deltaKey, unitKey}

// Save writes the model as safetensors, with PyTorch's names and layouts. The same model gives the same bytes.
func (m *Model) Save(w io.Writer) error {
	if err := m.checkFinite(); err != nil {
		return err
	}
	tensors := weights.Export{}
	for _, p := range m.params {
		tensors.Put(p, p.Of(m.state))
	}
	return tensors.Write(w, m.spec.Name, m.metadata())
}

func (m *Model) checkFinite() error {
	if name, found := m.notFinite(); found {
		return fmt.Errorf("%w: a value of %s is not finite; save an earlier checkpoint", ErrNotFinite, name)
	}
	return nil
}

func (m *Model) metadata() map[string]string {
	metadata := map[string]string{
		"size":       strconv.Itoa(m.spec.Size),
		"channels":   strconv.Itoa(m.spec.Channels),
		"patch":      strconv.Itoa(m.plan.Patch),
		headKey:      map[bool]string{false: "linear", true: "mlp"}[m.plan.MLP],
		"window":     m.spec.Window,
		"clahe":      fmt.Sprint(m.spec.CLAHE),
		normaliseKey: m.spec.Normalise,
		normKey:      m.spec.Norm,
	}
	metadata[m.spec.classesKey()] = m.spec.classList()
	if m.spec.OfCases() {
		metadata[dataUnitKey] = m.spec.Unit
	}
	maps.Copy(metadata, m.notes)
	m.writeFinish(metadata)
	return metadata
}

func (s Spec) classList() string {
	list, _ := json.Marshal(s.Classes) // strings cannot fail
	return string(list)
}

// Load reads a model that Save wrote.
func Load(path string) (*Model, error) { return weights.Load(path, fromFile) }

// ErrDrafts is Load's refusal of a model that package report reads.
var ErrDrafts = errors.New("it drafts reports; give it to 'consilium report'")

func fromFile(file *weights.File) (*Model, error) {
	switch architecture, err := file.Architecture(); {
	case err != nil:
		return nil, err
	case architecture == "":
		return nil, errors.New("it has no Consilium metadata, so its architecture and classes are unknown; " +
			"give a model that Consilium exported, or train from this one with model.init")
	case architecture == "external":
		return nil, errors.New("it is a trainer's model, which only that program can run; evaluate and predict take it with --trainer, and your own code with load_state_dict")
	case architecture == "vit_gpt2":
		return nil, ErrDrafts
	}
	meta := file.Metadata
	spec, err := specIn(meta)
	if err != nil {
		return nil, err
	}
	m, err := New(spec, 0)
	if err != nil {
		return nil, fmt.Errorf("this program cannot build what its metadata describes (%w); upgrade Consilium, or %s", err, copyAgain)
	}
	for _, key := range noteKeys {
		if meta[key] != "" {
			m.notes[key] = meta[key]
		}
	}
	return m, cmp.Or(m.readFinish(meta), file.Fill(m.params, m.state))
}

func specIn(meta map[string]string) (Spec, error) {
	spec := Spec{Name: meta[weights.ArchitectureKey], Head: meta[headKey], Norm: meta[normKey], Unit: meta[dataUnitKey], Window: meta["window"], Normalise: meta[normaliseKey]}
	spec.Multilabel = meta[findingsKey] != ""
	for _, field := range []struct {
		key   string
		value any
	}{{"size", &spec.Size}, {"channels", &spec.Channels}, {"patch", &spec.Patch}, {spec.classesKey(), &spec.Classes}, {"clahe", &spec.CLAHE}} {
		if json.Unmarshal([]byte(meta[field.key]), field.value) != nil {
			return spec, fmt.Errorf("its metadata has no valid %q; %s", field.key, copyAgain)
		}
	}
	if a, err := architecture(spec.Name); err == nil && a.Patch != 0 && a.Patch == spec.Patch {
		spec.Patch = DefaultPatch
	}
	if spec.Window == "" || spec.Normalise == "" {
		return spec, fmt.Errorf("its metadata lacks the window or the normalisation; %s", copyAgain)
	}
	return spec, nil
}
