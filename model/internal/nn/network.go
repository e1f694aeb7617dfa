// Package nn builds networks from layers, and trains them. A network holds no weights:
// it reads them from a flat state, so that one network and its buffers can serve many models.
package nn

import (
	"math/rand/v2"

	"consilium/model/internal/kernel"
)

// Shape is the shape of one image's activations, channels last. Tokens are pixels too.
type Shape struct{ H, W, C int }

// Len is the number of values.
func (s Shape) Len() int { return s.H * s.W * s.C }

func (s Shape) pixels() int { return s.H * s.W }

// A Value is what one layer gives to others.
type Value struct {
	Shape
	number int // of the step that makes it

	// During a pass. The gradient is nil if nobody needs it.
	data, grad []float32
	hasGrad    bool
	// What BatchNorm has measured of the data, which several may read.
	moments  []float64
	measured bool
}

func (v *Value) rows() kernel.Rows     { return kernel.Rows{Data: v.data, Stride: v.C} }
func (v *Value) gradRows() kernel.Rows { return kernel.Rows{Data: v.grad, Stride: v.C} }

// prior is what a layer must add its own part of the gradient to.
func (v *Value) prior() kernel.Rows {
	if v.hasGrad {
		return v.gradRows()
	}
	return kernel.Zeros()
}

// A Pass is one batch's way through a network.
type Pass struct {
	State []float32
	Grad  []float32 // laid out like State; nil unless Backward is to set it
	// ByImage is instead for Backward to set a row for each image, with the gradients of the
	// trained parameters at their Packed offsets. BatchNorm must then not measure.
	ByImage kernel.Rows
	Mapping bool // BackwardToMap will follow
	Branch  int  // whose map that is
	// Attend, if set, is given each global attention's weights for the first image, as the mean over heads by query and key.
	Attend   func(weights []float32)
	N        int       // images
	Training bool      // use and record the batch's statistics
	Momentum float32   // how far those move the running ones; zero is PyTorch's tenth
	Random   *rand.PCG // for dropout, which is off without it
}

func (p *Pass) gradient(of Param) []float32 {
	if of.Frozen {
		return nil
	}
	return of.Of(p.Grad)
}

// imageGradients has no data unless the pass gives the parameter a gradient for each image.
func (p *Pass) imageGradients(of Param) kernel.Rows {
	if of.Frozen || of.Len == 0 || p.ByImage.Data == nil {
		return kernel.Rows{}
	}
	return p.ByImage.From(0, of.Packed)
}

// A Normalisation is what Norm and NormPool add.
type Normalisation int

// The normalisations.
const (
	BatchNorm Normalisation = iota
	FixedNorm               // BatchNorm whose statistics never change
	GroupNorm
)

// A layer reads and writes its values. backward gives its part to each input that has a
// gradient, and may overwrite its output's.
type layer interface {
	forward(p *Pass)
	backward(p *Pass)
}

// A packer keeps its weights in a layout of its own.
type packer interface{ pack(state []float32) }

// A step is a layer, with what the layout of memory needs to know of it.
type step struct {
	layer
	in     []*Value
	keeps  []*Value // whose data backward reads
	shares []*Value // whose gradient may lie where the output's does
	// overwrites may be replaced by the output, and recycles by its own gradient.
	overwrites, recycles *Value
	early                bool // the step before may write its output

	out             *Value
	params, trained bool
}

// A Network is a graph of layers, which its methods of their names add. The last one added
// gives the result. One goroutine uses it at a time.
type Network struct {
	// Prefix starts the names of the parameters that are added, and Frozen says whether they train.
	Prefix        string
	Frozen        bool
	Normalisation Normalisation

	engine        *kernel.Engine
	steps         []step
	params        []Param
	size, trained int
	sources       []mapSource // by branch

	layouts map[purpose]*layout
	layout  *layout // of the pass in progress
	arena   []float32
}

// New starts a network, and returns its input.
func New(e *kernel.Engine, in Shape) (*Network, *Value) {
	n := &Network{engine: e, layouts: map[purpose]*layout{}, sources: make([]mapSource, 1)}
	return n, n.add(step{}, &Value{Shape: in})
}

func (n *Network) add(s step, out *Value) *Value {
	out.number, s.out, s.trained = len(n.steps), out, s.params && !n.Frozen
	n.steps = append(n.steps, s)
	return out
}

// Pack must be called before Forward whenever the weights have changed. After a step of
// training, the frozen ones have not.
func (n *Network) Pack(state []float32, frozenToo bool) {
	for _, s := range n.steps {
		if l, ok := s.layer.(packer); ok && (s.trained || frozenToo) {
			l.pack(state)
		}
	}
}

// Forward returns the outputs for the batch x. They hold until the next call.
func (n *Network) Forward(p *Pass, x []float32) []float32 {
	n.layout = n.layoutFor(purpose{p.Grad != nil || p.ByImage.Data != nil, p.Mapping, p.Branch})
	kernel.Resize(&n.arena, p.N*n.layout.size)
	for i, s := range n.steps {
		v := s.out
		v.data, v.grad = n.layout.data[i].of(n.arena, p.N, v), n.layout.grad[i].of(n.arena, p.N, v)
		v.hasGrad, v.measured = false, false
	}
	n.steps[0].out.data = x
	for _, s := range n.steps[1:] {
		s.forward(p)
	}
	return n.steps[len(n.steps)-1].out.data
}

// Products is the number of multiplications for one image, if convolutions and attention are done by their definitions.
func (n *Network) Products() (count int) {
	for _, s := range n.steps {
		switch l := s.layer.(type) {
		case *conv:
			count += l.y.pixels() * l.weight.Len
		case *attention:
			count += 2 * l.y.Len() * l.y.W
		}
	}
	return count
}

// Features returns what the last Forward gave to the Linear and Bias that end the network. They hold until the next call.
func (n *Network) Features() []float32 { return n.steps[len(n.steps)-2].in[0].data }

// Backward sets p.Grad or p.ByImage from the gradient of the last Forward's outputs, and uses up that pass's activations.
func (n *Network) Backward(p *Pass, dy []float32) {
	copy(n.steps[len(n.steps)-1].out.grad, dy)
	n.backward(p, n.steps)
}

// minMapSide is the side of the coarsest map that still says where in an image something is.
const minMapSide = 7

// A mapSource is where heat maps come from.
type mapSource struct {
	Shape
	at   *Value
	read func(a, da []float32, image int)
}

func (n *Network) offerMap(s mapSource) {
	if last := &n.sources[len(n.sources)-1]; last.at == nil || min(s.H, s.W) >= minMapSide {
		*last = s
	}
}

// NextBranch lets the layers that follow have a heat map of their own.
func (n *Network) NextBranch() { n.sources = append(n.sources, mapSource{}) }

// Map offers the last side×side pixels of x for heat maps. They come from the last
// offer that is at least 7×7, or else from the first.
func (n *Network) Map(x *Value, side int) {
	shape := Shape{side, side, x.C}
	n.offerMap(mapSource{shape, x, func(a, da []float32, image int) {
		end := (image + 1) * x.Len()
		copy(a, x.data[end-shape.Len():end])
		copy(da, x.grad[end-shape.Len():end])
	}})
}

// MapShape is the shape of the activations that BackwardToMap reads, and whether they are a ViT's, beside its class token.
func (n *Network) MapShape(branch int) (shape Shape, tokens bool) {
	s := n.sources[branch]
	return s.Shape, s.at.pixels() == s.pixels()+1
}

// BackwardToMap is Backward for a Mapping pass. It sets a to the map's activations, and da to their gradient.
func (n *Network) BackwardToMap(p *Pass, a, da, dy []float32) {
	n.Backward(p, dy)
	for i, s := 0, n.sources[p.Branch]; i < p.N; i++ {
		s.read(a[i*s.Len():], da[i*s.Len():], i)
	}
}
