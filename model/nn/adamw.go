package nn

import (
	"math"

	"consilium/model/kernel"
)

// PyTorch's defaults for AdamW.
const (
	beta1       = 0.9
	beta2       = 0.999
	adamEpsilon = 1e-8
)

// pieceLen is the most values in one parallel task.
const pieceLen = 1 << 15

// AdamW is the optimiser of Loshchilov and Hutter. Weight decay applies to the
// weights of convolutions and linear layers, and not to biases, norms or embeddings.
type AdamW struct {
	pieces []piece
	m, v   []float32
	steps  float64

	// The step in progress.
	engine      *kernel.Engine
	state, grad []float32
	step        kernel.AdamW
}

type piece struct {
	Param
	moments int // where its own start
}

// NewAdamW returns an optimiser for a state with these tensors.
func NewAdamW(params []Param) *AdamW {
	a, size := &AdamW{}, 0
	for _, p := range params {
		for at := 0; at < p.Len && !p.Statistic && !p.Frozen; at += pieceLen {
			a.pieces = append(a.pieces, piece{Param{Dims: p.Dims, Offset: p.Offset + at, Len: min(pieceLen, p.Len-at)}, size})
			size += min(pieceLen, p.Len-at)
		}
	}
	a.m, a.v = kernel.Allocate(size), kernel.Allocate(size)
	return a
}

// Reset forgets all earlier steps.
func (a *AdamW) Reset() {
	clear(a.m)
	clear(a.v)
	a.steps = 0
}

// Step moves state against grad.
func (a *AdamW) Step(e *kernel.Engine, state, grad []float32, rate, decay float64) {
	a.steps++
	root := math.Sqrt(1 - math.Pow(beta2, a.steps))
	a.step = kernel.AdamW{
		Beta1: beta1, Beta2: beta2, Keep: float32(1 - rate*decay),
		Rate: float32(rate * root / (1 - math.Pow(beta1, a.steps))), Epsilon: float32(adamEpsilon * root),
	}
	a.engine, a.state, a.grad = e, state, grad
	kernel.Each(e, len(a.pieces), a, (*AdamW).stepPiece)
	a.engine, a.state, a.grad = nil, nil, nil // an idle optimiser must not keep borrowed memory alive
}

func (a *AdamW) stepPiece(i int) {
	p, step := a.pieces[i], a.step
	if len(p.Dims) != 2 && len(p.Dims) != 4 {
		step.Keep = 1
	}
	a.engine.Step(step, p.Of(a.state), p.Of(a.grad), a.m[p.moments:], a.v[p.moments:])
}
