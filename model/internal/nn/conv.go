package nn

import "consilium/model/internal/kernel"

type conv struct {
	kernel.Conv
	byImage *kernel.ImageGradients
	x, y    *Value
	weight  Param

	stride, pad      int
	packed, training bool
	next             *affine // the layer after it, if that can be done as its result is made
}

// Conv adds a square convolution without bias.
func (n *Network) Conv(name string, x *Value, channels, size, stride, pad int) *Value {
	return n.convolve(name, x, kernel.ConvShape{Out: channels, Kernel: size, Stride: stride, Pad: pad}, channels, size, size, x.C)
}

// Depthwise adds a convolution of each channel by itself, padded by half its size and without bias.
func (n *Network) Depthwise(name string, x *Value, size, stride int) *Value {
	return n.convolve(name, x, kernel.ConvShape{Out: x.C, Kernel: size, Stride: stride, Pad: size / 2, Depthwise: true}, x.C, size, size, 1)
}

// Linear adds a fully connected layer without bias, which takes each pixel by itself.
func (n *Network) Linear(name string, x *Value, channels int) *Value {
	return n.convolve(name, x, kernel.ConvShape{Out: channels, Kernel: 1, Stride: 1}, channels, x.C)
}

func (n *Network) convolve(name string, x *Value, s kernel.ConvShape, dims ...int) *Value {
	s.H, s.W, s.In = x.H, x.W, x.C
	h, w := s.OutSize()
	newConv := n.engine.NewConv
	if len(dims) == 2 {
		newConv = n.engine.NewLinear
	}
	l := &conv{Conv: newConv(s), byImage: n.engine.NewImageGradients(s), x: x, y: &Value{Shape: Shape{h, w, s.Out}}, stride: s.Stride, pad: s.Pad}
	l.weight = n.declare(Param{Name: name + ".weight", Dims: dims, fanIn: s.Kernel * s.Kernel * dims[len(dims)-1]})
	return n.add(step{layer: l, in: []*Value{x}, keeps: []*Value{x}, params: true}, l.y)
}

// pack leaves the work to forward, which then finds the weights in the cache.
func (l *conv) pack([]float32) { l.packed = false }

func (l *conv) forward(p *Pass) {
	if training := p.Training && !l.weight.Frozen; !l.packed || l.training != training {
		l.SetWeights(l.weight.Of(p.State), training)
		l.packed, l.training = true, training
	}
	var finish kernel.Finish
	if l.next != nil && !l.next.measures(p) {
		finish = l.next.finish(p)
	}
	l.Forward(l.y.data, l.x.data, p.N, finish)
}

func (l *conv) backward(p *Pass) {
	if dw := p.imageGradients(l.weight); dw.Data != nil {
		l.byImage.Set(dw, l.x.data, l.y.grad, p.N)
	}
	if dw := p.gradient(l.weight); dw != nil || l.x.grad != nil {
		l.Backward(l.x.grad, dw, l.y.grad, l.x.hasGrad)
	}
}
