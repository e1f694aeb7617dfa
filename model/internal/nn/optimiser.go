package nn

import (
	"encoding/binary"
	"io"
	"math"

	"consilium/model/floats"
	"consilium/model/internal/kernel"
)

// PyTorch's defaults for AdamW.
const (
	beta1       = 0.9
	beta2       = 0.999
	adamEpsilon = 1e-8
)

// pieceLen is the most values in one parallel task.
const pieceLen = 1 << 15

// A Rule is how an Optimiser steps.
type Rule int

// The rules. Adam and SGD add the weight decay to the gradient, and AdamW takes it from the weights.
const (
	AdamW Rule = iota
	Adam
	SGD
)

// An Optimiser moves the trained parameters. Weight decay applies to the weights of
// convolutions and linear layers, and not to biases, norms or embeddings.
type Optimiser struct {
	rule   Rule
	pieces []piece
	m, v   []float32
	steps  float64

	// The step in progress.
	engine      *kernel.Engine
	state, grad []float32
	step        kernel.AdamW
	rate, decay float32
}

type piece struct {
	Param
	moments int // where its own start
}

// NewOptimiser is for a state with these tensors.
func NewOptimiser(rule Rule, params []Param) *Optimiser {
	a, size := &Optimiser{rule: rule}, 0
	for _, p := range params {
		for at := 0; at < p.Len && p.Trained(); at += pieceLen {
			a.pieces = append(a.pieces, piece{Param{Dims: p.Dims, Offset: p.Offset + at, Len: min(pieceLen, p.Len-at)}, size})
			size += min(pieceLen, p.Len-at)
		}
	}
	if rule != SGD {
		a.m, a.v = kernel.Allocate(size), kernel.Allocate(size)
	}
	return a
}

// Reset forgets all earlier steps.
func (a *Optimiser) Reset() {
	clear(a.m)
	clear(a.v)
	a.steps = 0
}

type savedOptimiser struct{ Rule, Steps float64 }

// Save writes what the earlier steps have left.
func (a *Optimiser) Save(w io.Writer) error {
	head, _ := binary.Append(nil, binary.LittleEndian, savedOptimiser{float64(a.rule), a.steps}) // its size is fixed
	for _, part := range [][]byte{head, floats.Bytes(a.m), floats.Bytes(a.v)} {
		if _, err := w.Write(part); err != nil {
			return err
		}
	}
	return nil
}

// Restore reverses Save. It ignores an optimiser of another rule or size, and then reports false.
func (a *Optimiser) Restore(b []byte) bool {
	var saved savedOptimiser
	at, err := binary.Decode(b, binary.LittleEndian, &saved)
	if err != nil || saved.Rule != float64(a.rule) || len(b) != at+4*(len(a.m)+len(a.v)) {
		return false
	}
	a.steps = saved.Steps
	moments := floats.From(b[at:])
	copy(a.v, moments[copy(a.m, moments):])
	return true
}

// Step moves state against grad, which it may change.
func (a *Optimiser) Step(e *kernel.Engine, state, grad []float32, rate, decay float64) {
	a.steps++
	root := math.Sqrt(1 - math.Pow(beta2, a.steps))
	a.step = kernel.AdamW{
		Beta1: beta1, Beta2: beta2, Keep: float32(1 - rate*decay),
		Rate: float32(rate * root / (1 - math.Pow(beta1, a.steps))), Epsilon: float32(adamEpsilon * root),
	}
	a.engine, a.state, a.grad, a.rate, a.decay = e, state, grad, float32(rate), float32(decay)
	kernel.Each(e, len(a.pieces), a, (*Optimiser).stepPiece)
	a.engine, a.state, a.grad = nil, nil, nil // an idle optimiser must not keep borrowed memory alive
}

func (a *Optimiser) stepPiece(i int) {
	p, step := a.pieces[i], a.step
	weights, grad, decays := p.Of(a.state), p.Of(a.grad), len(p.Dims) == 2 || len(p.Dims) == 4
	if !decays || a.rule != AdamW {
		step.Keep = 1
	}
	if decays && a.rule != AdamW {
		kernel.AddScaled(grad, a.decay, weights)
	}
	if a.rule == SGD {
		kernel.AddScaled(weights, -a.rate, grad)
	} else {
		a.engine.Step(step, weights, grad, a.m[p.moments:], a.v[p.moments:])
	}
}
