package report

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"

	"consilium/model"
	"consilium/model/data"
	"consilium/model/floats"
	"consilium/model/internal/nn"
	"consilium/model/report/internal/gpt"
)

// A Model drafts reports. Its state holds only what trains. One goroutine uses it at a time.
type Model struct {
	// Cache is a folder that keeps images' features, by their pixels and the encoder. Any number
	// of models and processes may share one. With none, features last only as long as the model.
	Cache string
	// Unmasked has the decoder learn reports as they are, and not as package mask leaves them.
	Unmasked bool

	*frozen
	params   []nn.Param
	state    []float32
	net      *network // made when it is first needed
	features map[*data.Set][][]float32
	// calibrated is nil until the model is finished.
	calibrated *calibratedHead
	notes      map[string]string // for its file
}

// New returns a model before training, from the files of Spec.Files in any order, or from one that Save wrote.
// A seed gives the same weights on every CPU. Models with the same spec and files share all that is frozen.
func New(spec Spec, seed uint64, files ...string) (*Model, error) {
	if err := spec.checkWhole(); err != nil {
		return nil, err
	}
	f, err := share(spec.withDefaults(), files)
	if err != nil {
		return nil, err
	}
	return f.newModel(seed), nil
}

func (f *frozen) newModel(seed uint64) *Model {
	m := &Model{frozen: f, params: f.spec.params(), features: map[*data.Set][][]float32{}, notes: map[string]string{}}
	last, random := m.params[len(m.params)-1], rand.NewPCG(seed, 0)
	m.state = make([]float32, last.Offset+last.Len)
	m.initialiseBridge(random)
	if f.start == nil {
		copy(m.state[m.params[decoderAt].Offset:], f.base.Initial(random))
	}
	copy(m.state[len(m.state)-len(f.start):], f.start)
	return m
}

// Spec returns what the model was built from, with the defaults filled in.
func (m *Model) Spec() Spec { return m.spec.withDefaults() }

// Tensors lists the tensors of the flat state, in order and back to back.
func (m *Model) Tensors() []model.Tensor {
	tensors, _ := m.spec.Tensors() // it succeeded when m was made
	return tensors
}

// Parameters is the number of weights, frozen or not.
func (m *Model) Parameters() int {
	last := m.encoder.Params[len(m.encoder.Params)-1]
	return last.Offset + last.Len + len(m.base.Weights) + len(m.state) - m.params[headAt].Offset
}

// State returns a copy of the trained parameters and the statistics.
func (m *Model) State() []float32 { return slices.Clone(m.state) }

// SetState replaces the trained parameters and the statistics with a copy of state.
func (m *Model) SetState(state []float32) error {
	if len(state) != len(m.state) {
		return fmt.Errorf("the state has %d values and this %s has %d; use a state from a model with the same settings", len(state), Name, len(m.state))
	}
	copy(m.state, state)
	m.changed()
	return nil
}

func (m *Model) changed() {
	if m.calibrated = nil; m.net != nil {
		m.net.stale = true
	}
}

func (m *Model) checkFinite() error {
	for _, p := range m.params {
		if !floats.Finite(p.Of(m.state)) {
			return fmt.Errorf("%w: a value of %s is not finite", model.ErrNotFinite, p.Name)
		}
	}
	return nil
}

// Classifier returns the ViT with the class head as it is now, for heat maps. Each call copies the ViT.
func (m *Model) Classifier() (*model.Model, error) {
	classifier, err := model.New(m.spec.Image(), 0)
	if err != nil {
		return nil, err
	}
	state, head, bias := m.encoder.State(), m.params[headAt], m.params[headAt+1]
	// DINOv2's own head also reads the mean patch token, whose weights stay zero.
	inputs := m.spec.Image().Width()
	folded := state[len(state)-(inputs+1)*bias.Len:]
	clear(folded)
	biases := folded[inputs*bias.Len:]
	copy(biases, bias.Of(m.state))
	// The head reads standardised features, which folds into its weights.
	mean, factors := m.params[meanAt].Of(m.state), m.factors()
	for i, weight := range head.Of(m.state) {
		class, channel := i/m.encoder.Width, i%m.encoder.Width
		folded[class*inputs+channel] = weight * factors[channel]
		biases[class] -= folded[class*inputs+channel] * mean[channel]
	}
	return classifier, classifier.SetState(state)
}

// Encode computes the features of a set ahead of training or scoring, which would otherwise do so unseen.
// progress, if not nil, is told what share is done.
func (m *Model) Encode(ctx context.Context, set *data.Set, progress func(done float64)) (err error) {
	if s := m.spec; set.Size() != s.Size || set.Channels() != s.Channels || !slices.Equal(set.Classes(), s.Classes) {
		return fmt.Errorf("the images are %d px with %d channels and classes %q, but the model takes %d px with %d and %q; open the data with the model's settings",
			set.Size(), set.Channels(), set.Classes(), s.Size, s.Channels, s.Classes)
	}
	if len(m.features[set]) != set.Len() {
		m.features[set], err = m.encoder.Set(ctx, set, m.Cache, progress)
	}
	return err
}

// Prune deletes from Cache the features of all images but those of the sets.
func (m *Model) Prune(ctx context.Context, sets ...*data.Set) error {
	return m.encoder.Prune(ctx, m.Cache, sets...)
}

func (m *Model) search(beams int) gpt.Search {
	return gpt.Search{Most: m.spec.Longest, Beams: max(beams, 1), Guidance: guidance, Blank: m.params[upAt+1].Of(m.state)}
}
