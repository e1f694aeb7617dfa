package nn

import (
	"math"
	"math/rand/v2"

	"consilium/model/internal/kernel"
)

// A Param is a named stretch of the flat state.
type Param struct {
	Name        string
	Dims        []int // OHWI for a convolution, [out, in] for a linear layer
	Offset, Len int
	Packed      int  // its offset among the trained parameters alone
	Statistic   bool // measured in the forward pass, and not trained
	Frozen      bool // neither trained nor measured

	fanIn int     // if set, the values start uniform within ±1/√fanIn
	fill  float32 // otherwise they start at this
}

// embeddingFanIn gives the standard deviation of 0.02 with which transformers start their embeddings.
const embeddingFanIn = 833

// Of is the parameter's part of a state, or of a gradient. It is nil for a nil one.
func (p Param) Of(state []float32) []float32 {
	if state == nil {
		return nil
	}
	return state[p.Offset : p.Offset+p.Len : p.Offset+p.Len]
}

// Trained reports whether gradients move the parameter.
func (p Param) Trained() bool { return !p.Statistic && !p.Frozen }

// Params lists the state's tensors, back to back.
func (n *Network) Params() []Param { return n.params }

func (n *Network) declare(p Param) Param {
	p.Name, p.Frozen, p.Offset, p.Len = n.Prefix+p.Name, n.Frozen || p.Frozen, n.size, 1
	for _, d := range p.Dims {
		p.Len *= d
	}
	n.size += p.Len
	if p.Trained() {
		p.Packed, n.trained = n.trained, n.trained+p.Len
	}
	n.params = append(n.params, p)
	return p
}

// InitialState draws the starting weights. They are the same bits on every CPU.
func (n *Network) InitialState(seed uint64) []float32 {
	state := kernel.Allocate(n.size)
	random := rand.NewPCG(seed, 0)
	for _, p := range n.params {
		values, root := p.Of(state), float32(math.Sqrt(float64(p.fanIn)))
		for i := range values {
			values[i] = p.fill
			if p.fanIn > 0 {
				odd := (int32(random.Uint64()>>40)<<1 | 1) - 1<<24 // within ±2²⁴, so exact as a float32
				values[i] = float32(float32(odd)/(1<<24)) / root
			}
		}
	}
	return state
}
