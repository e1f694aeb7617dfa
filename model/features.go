package model

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"gorgonia.org/tensor"

	"consilium/model/data"
	"consilium/model/internal/featurecache"
	"consilium/model/internal/nn"
)

// Width is the number of inputs of the last linear layer, whose weights [classes][width] and bias are
// the last two tensors of the state. It is zero for a spec that Check refuses.
func (s Spec) Width() int {
	params := s.params()
	if params == nil {
		return 0
	}
	return params[len(params)-2].Dims[1]
}

// OnlyHeadTrains reports whether every tensor below the last linear layer is frozen, so that an image's features never change.
func (s Spec) OnlyHeadTrains() bool {
	if s.Freeze < Stages {
		return false
	}
	params := s.params()
	return params != nil && onlyHeadTrains(params)
}

func onlyHeadTrains(params []nn.Param) bool {
	return !slices.ContainsFunc(params[:len(params)-2], func(p nn.Param) bool { return !p.Frozen })
}

// params takes any value for what the data has yet to decide.
func (s Spec) params() []nn.Param {
	s.Size, s.Channels, s.Classes = cmp.Or(s.Size, s.DefaultSize(), 2*commonStep), cmp.Or(s.Channels, 1), []string{"a", "b"}
	w, err := s.workspace()
	if err != nil {
		return nil
	}
	return w.net.Params()
}

// FeaturesOf gives the last linear layer's inputs for images as Predict takes them.
// An image's features do not depend on the others.
func (m *Model) FeaturesOf(images *tensor.Dense) ([][]float32, error) {
	pixels, n, err := m.pixels(images)
	if err != nil {
		return nil, err
	}
	all := make([]float32, 0, n*m.width())
	m.infer(m.plan, pixels, nn.Pass{}, func(w *workspace, _ int, _ []float32) { all = append(all, w.net.Features()...) })
	return slices.Collect(slices.Chunk(all, m.width())), nil
}

// Features is FeaturesOf for a whole set. With a cache folder, which others may be using at the same
// time, it computes only what that lacks, and keeps it there.
func (m *Model) Features(ctx context.Context, set *data.Set, cache string) ([][]float32, error) {
	return m.Encode(ctx, set, cache, nil)
}

// Encode is Features for a caller that shows progress, which is told what share is done.
func (m *Model) Encode(ctx context.Context, set *data.Set, cache string, progress func(done float64)) ([][]float32, error) {
	if s := m.spec; set.Size() != s.Size || set.Channels() != s.Channels {
		return nil, fmt.Errorf("the images are %d px with %d channels, but the model takes %d px with %d; open the data with the model's settings",
			set.Size(), set.Channels(), s.Size, s.Channels)
	}
	return m.encode(ctx, set, m.encoder(cache), progress)
}

// An encoder is a way to get features, and the place that keeps them.
type encoder struct {
	cache    featurecache.Cache
	features func(images *tensor.Dense) ([][]float32, error)
}

func (m *Model) encoder(cache string) encoder { return encoder{m.cacheIn(cache), m.FeaturesOf} }

func (m *Model) encode(ctx context.Context, set *data.Set, e encoder, progress func(done float64)) ([][]float32, error) {
	if set.OfCases() {
		return m.encodeCases(ctx, set, e, progress)
	}
	return e.cache.Features(ctx, set, e.features, progress)
}

// PruneFeatures deletes from a cache folder all features but this model's of the images of the sets.
func (m *Model) PruneFeatures(ctx context.Context, cache string, sets ...*data.Set) error {
	return m.cacheIn(cache).Prune(ctx, sets...)
}

func (m *Model) width() int { return m.params[len(m.params)-2].Dims[1] }

// belowHead is the part of a state that features depend on.
func (m *Model) belowHead(state []float32) []float32 { return state[:m.params[len(m.params)-2].Offset] }

// A featureKey is the hash of the weights below the head, as of some counts of changes to the state.
type featureKey struct {
	featurecache.Key
	loads, steps uint64
}

func (m *Model) keyIsCurrent() bool {
	return m.key != nil && m.key.loads == m.loads && (m.key.steps == m.steps || onlyHeadTrains(m.params))
}

func (m *Model) cacheIn(folder string) featurecache.Cache {
	if folder == "" {
		return featurecache.Cache{}
	}
	if s := m.spec; !m.keyIsCurrent() {
		m.key = &featureKey{featurecache.NewKey(m.belowHead(m.state), "head inputs", s.Name, s.Size, s.Channels, s.Patch, s.Normalise), m.loads, m.steps}
	}
	return featurecache.Cache{Folder: folder, Key: m.key.Key, Len: m.width()}
}
