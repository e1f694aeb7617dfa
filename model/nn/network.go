// Package nn builds networks from layers, and trains them. A network holds no weights:
// it reads them from a flat state, so that one network and its buffers can serve many models.
package nn

import (
	"math"
	"math/rand/v2"

	"consilium/model/kernel"
)

// Shape is the shape of one image's activations, channels last.
type Shape struct{ H, W, C int }

// Len is the number of values.
func (s Shape) Len() int { return s.H * s.W * s.C }

// A Param is a named stretch of the flat state.
type Param struct {
	Name        string
	Dims        []int // OHWI for a convolution, [out, in] for a linear layer
	Offset, Len int
	Statistic   bool // measured in the forward pass, and not trained

	fanIn int     // if set, the values start uniform within ±1/√fanIn
	fill  float32 // otherwise they start at this
}

// Of is the parameter's part of a state, or of a gradient. It is nil for a nil one.
func (p Param) Of(state []float32) []float32 {
	if state == nil {
		return nil
	}
	return state[p.Offset : p.Offset+p.Len : p.Offset+p.Len]
}

// A Pass is one batch's way through a network.
type Pass struct {
	State    []float32
	Grad     []float32 // laid out like State; nil if only the activations' gradients are wanted
	N        int       // images
	Training bool      // use and record the batch's statistics, and drop units
	Random   *rand.PCG // for dropout
}

// A layer owns the slices that it returns. They hold until its next call, and
// backward may overwrite its argument and the input of forward.
type layer interface {
	forward(p *Pass, x []float32) (y []float32)
	backward(p *Pass, dy []float32) (dx []float32)
}

// A packer keeps its weights in a layout of its own.
type packer interface{ pack(state []float32) }

// A Network is a chain of layers. One goroutine uses it at a time.
type Network struct {
	engine *kernel.Engine
	out    Shape
	layers []layer
	params []Param
	size   int
}

// New starts a network on the given input. Methods named after layers append to it.
func New(e *kernel.Engine, in Shape) *Network { return &Network{engine: e, out: in} }

// Params lists the state's tensors, back to back.
func (n *Network) Params() []Param { return n.params }

func (n *Network) declare(p Param) Param {
	p.Offset, p.Len = n.size, 1
	for _, d := range p.Dims {
		p.Len *= d
	}
	n.size += p.Len
	n.params = append(n.params, p)
	return p
}

// InitialState draws the starting weights. They are the same bits on every CPU.
func (n *Network) InitialState(seed uint64) []float32 {
	state := make([]float32, n.size)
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

// Pack must be called before Forward whenever the weights have changed.
func (n *Network) Pack(state []float32) {
	for _, l := range n.layers {
		if l, ok := l.(packer); ok {
			l.pack(state)
		}
	}
}

// Forward returns the outputs for the batch x. They hold until the next call.
func (n *Network) Forward(p *Pass, x []float32) []float32 {
	for _, l := range n.layers {
		x = l.forward(p, x)
	}
	return x
}

// Backward sets p.Grad from the gradient of the last Forward's outputs. It uses up
// that pass's activations, and may overwrite dy.
func (n *Network) Backward(p *Pass, dy []float32) { n.backwardTo(0, p, dy) }

func (n *Network) backwardTo(first int, p *Pass, dy []float32) []float32 {
	for i := len(n.layers) - 1; i >= first; i-- {
		dy = n.layers[i].backward(p, dy)
	}
	return dy
}

// minMapSide is the side of the coarsest map that still says where in an image something is.
const minMapSide = 7

// mapLayer is the last block whose map is large enough, or else the first block.
func (n *Network) mapLayer() (index int, block *normPool) {
	for i, l := range n.layers {
		if l, ok := l.(*normPool); ok && (block == nil || min(l.in.H, l.in.W) >= minMapSide) {
			index, block = i, l
		}
	}
	return index, block
}

// MapShape is the shape of the activations that BackwardToMap reads.
func (n *Network) MapShape() Shape {
	_, block := n.mapLayer()
	return block.in
}

// BackwardToMap is Backward as far as the last block whose map is at least 7×7. It sets
// a to that block's activations before pooling, and da to their gradient.
func (n *Network) BackwardToMap(p *Pass, a, da, dy []float32) {
	index, block := n.mapLayer()
	dy = n.backwardTo(index+1, p, dy)
	for i := range p.N {
		at := i * block.in.Len()
		block.norm.Unpooled(a[at:], da[at:], block.x[at:], dy[i*block.out.Len():])
	}
}
