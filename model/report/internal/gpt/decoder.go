package gpt

import (
	"consilium/model/internal/kernel"
	"consilium/model/internal/nn"
)

// Base is the part of a decoder that never changes. Any number of decoders may share it.
type Base struct {
	Config
	// Weights are those of the frozen tensors.
	Weights []float32

	packed map[string]*kernel.Matrix
}

// NewBase keeps the weights, which must not change afterwards.
func NewBase(c Config, frozen []float32) *Base {
	b, e := &Base{c, frozen, map[string]*kernel.Matrix{}}, newEngine()
	for i, p := range c.Params() {
		if p.Frozen && (i == 0 || isTransposed(p)) {
			b.packed[p.Name] = matrix(p, p.Of(frozen))
			e.Pack(b.packed[p.Name])
		}
	}
	return b
}

func matrix(p nn.Param, values []float32) *kernel.Matrix {
	return &kernel.Matrix{Weights: values, Out: p.Dims[0], In: p.Dims[1]}
}

// A Decoder is used by one goroutine at a time.
type Decoder struct {
	Config

	engine             *kernel.Engine
	tokens             *kernel.Matrix // the embeddings, which also give the logits
	places             []float32
	dTokens, dPlaces   []float32
	blocks             []block
	final              norm
	trained            []*kernel.Matrix
	causal             *kernel.Causal
	x, dx, top, logits []float32
	normed             normed
	scratch            scratch
}

// New returns a decoder that reads the tensors that train from state, and adds their gradients to grad. Pack must follow.
func (b *Base) New(e *kernel.Engine, state, grad []float32) *Decoder {
	d, params := &Decoder{Config: b.Config, engine: e, causal: e.NewCausal(b.Positions, b.Heads, b.Width)}, b.Params()
	next := func() (values, gradient []float32) {
		p := params[0]
		if params = params[1:]; p.Frozen {
			return p.Of(b.Weights), nil
		}
		p.Offset -= len(b.Weights)
		return p.Of(state), p.Of(grad)
	}
	nextMatrix := func() (*kernel.Matrix, []float32) {
		p := params[0]
		values, gradient := next()
		if p.Frozen {
			return b.packed[p.Name], nil
		}
		d.trained = append(d.trained, matrix(p, values))
		return d.trained[len(d.trained)-1], gradient
	}
	nextLinear := func() (l Linear) {
		l.Matrix, l.DWeights = nextMatrix()
		l.Bias, l.DBias = next()
		return l
	}
	nextNorm := func() (l norm) {
		l.weight, l.dWeight = next()
		if l.bias, l.dBias = next(); l.dBias == nil {
			l.dWeight, l.dBias = make([]float32, b.Width), make([]float32, b.Width)
		}
		return l
	}
	d.tokens, d.dTokens = nextMatrix()
	d.places, d.dPlaces = next()
	for range b.Layers {
		d.blocks = append(d.blocks, block{norm1: nextNorm(), toQKV: nextLinear(), join: nextLinear(), norm2: nextNorm(), up: nextLinear(), down: nextLinear()})
	}
	d.final = nextNorm()
	return d
}

// Pack must be called whenever the state has changed.
func (d *Decoder) Pack() {
	for _, w := range d.trained {
		d.engine.Pack(w)
	}
}

func (d *Decoder) end() int32 { return int32(d.Vocabulary - 1) }

// row is one token's or one place's stretch of a table.
func (d *Decoder) row(table []float32, i int) []float32 { return table[i*d.Width:][:d.Width] }

func (d *Decoder) add(sum, values []float32) {
	d.engine.Run(kernel.Add, 1, len(values), kernel.Row(sum), kernel.Row(sum), kernel.Row(values))
}

// feed appends to the input a prefix and then some tokens, the first of all at this place.
func (d *Decoder) feed(place int, prefix []float32, tokens ...int32) {
	first := len(d.x)
	d.x = append(d.x, prefix...)
	for _, token := range tokens {
		d.x = append(d.x, d.row(d.tokens.Weights, int(token))...)
	}
	d.add(d.x[first:], d.places[place*d.Width:][:len(d.x)-first])
}

// logitsOf holds until the next call.
func (d *Decoder) logitsOf(normed []float32) []float32 {
	clear(kernel.Resize(&d.logits, len(normed)/d.Width*d.Vocabulary))
	d.engine.AddProduct(d.logits, normed, d.tokens)
	return d.logits
}

func (d *Decoder) each(n int, do func(i int)) {
	kernel.Each(d.engine, n, &do, func(do *func(int), i int) { (*do)(i) })
}
