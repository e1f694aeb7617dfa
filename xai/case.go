package xai

import (
	"context"
	"errors"
	"image"
	"math"
	"math/rand/v2"

	"consilium/model"
	"consilium/model/data"
)

var errOfCases = errors.New("this model answers for a whole case, and not for one image; give the series or the volume to 'consilium explain'")

// ExplainSlice maps one slice of a case for a class. The probability is the whole case's, and the scores are of the slice alone.
func ExplainSlice(m *model.Model, img image.Image, whole model.Classification, class int, method string) (Explanation, error) {
	e, err := explain(m, img, class, method)
	if err == nil {
		e.Probability, e.Unfamiliar = float64(whole.Probabilities[e.Class]), whole.Unfamiliar
	}
	return e, err
}

// A pooler is a network that can answer for a case.
type pooler interface {
	PoolOf(ctx context.Context, set *data.Set, i int) (*model.Pool, error)
}

// examineSample maps sample i of a set for its predicted class. Of a case, it maps the slice that decided it.
func examineSample(ctx context.Context, net network, set *data.Set, i int, method string, random *rand.Rand) (f Map, err error) {
	class, slice, whole := -1, 0, model.Classification{}
	if pooler, can := net.(pooler); can && set.OfCases() {
		pool, err := pooler.PoolOf(ctx, set, i)
		if err != nil {
			return f, err
		}
		if whole = pool.Classify(); math.IsNaN(float64(whole.Probabilities[0])) {
			return f, errDiverged
		}
		class, slice = whole.Class, pool.Deciding(whole.Class)[0].Slice
	}
	pixels := make([]float32, set.Size()*set.Size()*set.Channels())
	if err := set.Case(i).Image(slice, pixels); err != nil {
		return f, err
	}
	// One control an image is enough, as its noise averages out over images and sites.
	f, err = examine(net, pixels, class, method, 1, random)
	if f.Image, f.Slice = i, slice; class >= 0 {
		f.Probability = float64(whole.Probabilities[class])
	}
	return f, err
}
