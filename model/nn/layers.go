package nn

import "consilium/model/kernel"

type conv struct {
	kernel.Conv
	in, out Shape
	weight  Param
	first   bool // nobody needs the gradient of the images
	y, dx   []float32
}

// Conv appends a square convolution without bias.
func (n *Network) Conv(name string, channels, size, stride, pad int) {
	in := n.out
	s := kernel.ConvShape{H: in.H, W: in.W, In: in.C, Out: channels, Kernel: size, Stride: stride, Pad: pad}
	h, w := s.OutSize()
	n.out = Shape{h, w, channels}
	weight := n.declare(Param{Name: name + ".weight", Dims: []int{channels, size, size, in.C}, fanIn: size * size * in.C})
	n.layers = append(n.layers, &conv{Conv: n.engine.NewConv(s), in: in, out: n.out, weight: weight, first: len(n.layers) == 0})
}

func (l *conv) pack(state []float32) { l.SetWeights(l.weight.Of(state)) }

func (l *conv) forward(p *Pass, x []float32) []float32 {
	l.Forward(kernel.Resize(&l.y, p.N*l.out.Len()), x, p.N)
	return l.y
}

func (l *conv) backward(p *Pass, dy []float32) []float32 {
	if !l.first {
		kernel.Resize(&l.dx, p.N*l.in.Len())
	}
	l.Backward(l.dx, l.weight.Of(p.Grad), dy)
	return l.dx
}

type linear struct {
	engine           *kernel.Engine
	in, out          int
	weight, bias     Param
	packed, x, y, dx []float32
}

// Linear appends a fully connected layer.
func (n *Network) Linear(name string, out int) {
	in := n.out.Len()
	n.out = Shape{1, 1, out}
	n.layers = append(n.layers, &linear{
		engine: n.engine, in: in, out: out,
		weight: n.declare(Param{Name: name + ".weight", Dims: []int{out, in}, fanIn: in}),
		bias:   n.declare(Param{Name: name + ".bias", Dims: []int{out}, fanIn: in}),
	})
}

func (l *linear) pack(state []float32) {
	l.engine.Transpose(kernel.Resize(&l.packed, l.in*l.out), l.weight.Of(state), l.out, l.in)
}

func (l *linear) forward(p *Pass, x []float32) []float32 {
	l.x = x
	l.engine.MatMul(kernel.Resize(&l.y, p.N*l.out), x, l.packed, p.N, l.out, l.in)
	for i := range p.N {
		add(l.y[i*l.out:][:l.out], l.bias.Of(p.State))
	}
	return l.y
}

func (l *linear) backward(p *Pass, dy []float32) []float32 {
	if p.Grad != nil {
		l.engine.MatMulT(l.weight.Of(p.Grad), dy, l.x, l.out, l.in, p.N)
		clear(l.bias.Of(p.Grad))
		for i := range p.N {
			add(l.bias.Of(p.Grad), dy[i*l.out:])
		}
	}
	l.engine.MatMul(kernel.Resize(&l.dx, p.N*l.in), dy, l.weight.Of(p.State), p.N, l.in, l.out)
	return l.dx
}

type averagePool struct {
	in    Shape
	y, dx []float32
}

// AveragePool appends the mean of each channel over the whole map.
func (n *Network) AveragePool() {
	n.layers = append(n.layers, &averagePool{in: n.out})
	n.out = Shape{1, 1, n.out.C}
}

func (l *averagePool) forward(p *Pass, x []float32) []float32 {
	c, pixels := l.in.C, l.in.H*l.in.W
	clear(kernel.Resize(&l.y, p.N*c))
	for i := range p.N * pixels {
		add(l.y[i/pixels*c:][:c], x[i*c:])
	}
	scale(l.y, 1/float32(pixels))
	return l.y
}

func (l *averagePool) backward(p *Pass, dy []float32) []float32 {
	c, pixels := l.in.C, l.in.H*l.in.W
	kernel.Resize(&l.dx, p.N*l.in.Len())
	scale(dy, 1/float32(pixels))
	for i := range p.N * pixels {
		copy(l.dx[i*c:][:c], dy[i/pixels*c:])
	}
	return l.dx
}

// gate multiplies each value by a factor that forward chooses.
type gate struct{ factor, y []float32 }

func (l *gate) apply(x []float32) []float32 {
	kernel.Resize(&l.y, len(x))
	for i, f := range l.factor {
		l.y[i] = f * x[i]
	}
	return l.y
}

func (l *gate) backward(_ *Pass, dy []float32) []float32 {
	for i, f := range l.factor {
		dy[i] *= f
	}
	return dy
}

type relu struct{ gate }

// ReLU appends max(x, 0).
func (n *Network) ReLU() { n.layers = append(n.layers, &relu{}) }

func (l *relu) forward(_ *Pass, x []float32) []float32 {
	clear(kernel.Resize(&l.factor, len(x)))
	for i, v := range x {
		if v > 0 {
			l.factor[i] = 1
		}
	}
	return l.apply(x)
}

type dropout struct {
	gate
	rate float32
}

// Dropout appends a layer that, in training, zeroes this share of the values and scales up the rest.
func (n *Network) Dropout(rate float32) { n.layers = append(n.layers, &dropout{rate: rate}) }

func (l *dropout) forward(p *Pass, x []float32) []float32 {
	for i := range kernel.Resize(&l.factor, len(x)) {
		switch {
		case !p.Training:
			l.factor[i] = 1
		case float32(p.Random.Uint64()>>40) < l.rate*(1<<24):
			l.factor[i] = 0
		default:
			l.factor[i] = 1 / (1 - l.rate)
		}
	}
	return l.apply(x)
}

func add(dst, src []float32) {
	for i, v := range src[:len(dst)] {
		dst[i] += v
	}
}

func scale(values []float32, by float32) {
	for i := range values {
		values[i] *= by
	}
}
