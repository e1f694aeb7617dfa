package xai

import (
	"context"
	"errors"
	"image"
	"math/rand/v2"

	"gorgonia.org/tensor"

	"consilium/model"
	"consilium/model/data"
)

var errOfCases = errors.New("this model answers for a whole case, and not for one image; give the series or the volume to 'consilium explain'")

// inCase is a network whose answers are those of a case, as one of its slices changes.
type inCase struct {
	network
	pool  *model.Pool
	slice int
}

func (c inCase) Predict(images *tensor.Dense) (*tensor.Dense, error) {
	return c.pool.PredictWith(c.slice, images)
}

// ExplainSlice maps for a class the slice that a pool has under this number. The probability and the scores are the case's.
func ExplainSlice(m *model.Model, pool *model.Pool, slice int, img image.Image, class int, method string) (Explanation, error) {
	e, err := explain(inCase{m, pool, slice}, img, class, method)
	if err == nil {
		e.answering(m, pool.Classify(), method)
	}
	return e, err
}

// A pooler is a network that can answer for a case.
type pooler interface {
	PoolOf(ctx context.Context, set *data.Set, i int) (*model.Pool, error)
}

// examineSample maps sample i of a set for its predicted class. Of a case, it maps the slice that decided it.
func examineSample(ctx context.Context, net network, set *data.Set, i int, method string, random *rand.Rand) (f Map, err error) {
	class, slice := -1, 0
	if pooler, can := net.(pooler); can && set.OfCases() {
		pool, err := pooler.PoolOf(ctx, set, i)
		if err != nil {
			return f, err
		}
		class = pool.Classify().Class
		slice = pool.Deciding(class)[0].Slice
		net = inCase{net, pool, slice}
	}
	pixels := make([]float32, set.Size()*set.Size()*set.Channels())
	if err := set.Case(i).Image(slice, pixels); err != nil {
		return f, err
	}
	// One control an image is enough, as its noise averages out over images and sites.
	f, err = examine(net, pixels, class, method, 1, random)
	f.Image, f.Slice = i, slice
	return f, err
}
