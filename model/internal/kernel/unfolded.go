package kernel

// unfolded makes a row of each window of the input, and so one large product of a convolution.
// The rows of a 1×1 convolution, which is also a linear layer, are the input as it lies.
type unfolded struct {
	ConvShape
	e                *Engine
	outH, outW, taps int
	linear, exact    bool
	n                int
	w, panels        []float32
	x, dx, windows   []float32
}

func newUnfolded(e *Engine, s ConvShape, linear bool) *unfolded {
	c := &unfolded{ConvShape: s, e: e, linear: linear, taps: s.Kernel * s.Kernel * s.In}
	c.outH, c.outW = s.OutSize()
	return c
}

func (c *unfolded) pointwise() bool { return c.Kernel == 1 && c.Stride == 1 && c.Pad == 0 }
func (c *unfolded) pixels() int     { return c.n * c.outH * c.outW }

// SetWeights keeps AMX from a convolution's inference: through many BatchNorms its error would grow, and part a model from its export.
func (c *unfolded) SetWeights(w []float32, training bool) {
	c.w, c.exact = w, !training && !c.linear
	c.e.packTransposed(&c.panels, w, c.Out, c.taps, c.exact)
}

func (c *unfolded) Forward(y, x []float32, n int, f Finish) {
	c.x, c.n = x, n
	c.e.multiplyBlocked(blocked{a: c.unfold(), b: c.panels, c: output{Rows: Rows{y, c.Out}, finish: f}, m: c.pixels(), n: c.Out, k: c.taps, bInPanels: true, exact: c.exact})
}

func (c *unfolded) Backward(dx, dw, dy []float32, add bool) {
	if dw != nil {
		c.e.multiplyBlocked(blocked{a: dy, b: c.unfold(), c: output{Rows: Rows{dw, c.taps}}, m: c.Out, n: c.taps, k: c.pixels(), aTransposed: true})
	}
	p := blocked{a: dy, b: c.w, c: output{Rows: Rows{dx, c.taps}, add: add}, m: c.pixels(), n: c.taps, k: c.Out}
	switch {
	case dx == nil:
	case c.pointwise():
		c.e.multiplyBlocked(p)
	default:
		c.dx, c.windows = dx, Resize(&c.e.scratch[0], c.pixels()*c.taps)
		p.c.Data, p.c.add = c.windows, false
		c.e.multiplyBlocked(p)
		if !add {
			c.e.Clear(dx[:c.n*c.H*c.W*c.In])
		}
		Each(c.e, c.n, c, (*unfolded).foldImage)
	}
}

func (c *unfolded) unfold() []float32 {
	if c.pointwise() {
		return c.x
	}
	c.windows = Resize(&c.e.scratch[0], c.pixels()*c.taps)
	Each(c.e, c.n*c.outH, c, (*unfolded).unfoldRow)
	return c.windows
}

// spans visits the part of each window of one row of the result that each kernel row has inside the image.
func (c *unfolded) spans(row int, images []float32, visit func(c *unfolded, window, image []float32)) {
	top := row%c.outH*c.Stride - c.Pad
	for x := range c.outW {
		left := x*c.Stride - c.Pad
		first, end := max(0, -left), min(c.Kernel, c.W-left)
		for ky := max(0, -top); ky < min(c.Kernel, c.H-top); ky++ {
			window := c.windows[(row*c.outW+x)*c.taps+(ky*c.Kernel+first)*c.In:][:(end-first)*c.In]
			visit(c, window, images[((row/c.outH*c.H+top+ky)*c.W+left+first)*c.In:][:len(window)])
		}
	}
}

func (c *unfolded) unfoldRow(row int) {
	for x := range c.outW {
		if top, left := row%c.outH*c.Stride-c.Pad, x*c.Stride-c.Pad; min(top, left) < 0 || top+c.Kernel > c.H || left+c.Kernel > c.W {
			clear(c.windows[(row*c.outW+x)*c.taps:][:c.taps])
		}
	}
	c.spans(row, c.x, func(_ *unfolded, window, image []float32) { copy(window, image) })
}

// foldImage takes a whole image, as its windows overlap.
func (c *unfolded) foldImage(image int) {
	for y := range c.outH {
		c.spans(image*c.outH+y, c.dx, func(c *unfolded, window, image []float32) { c.e.accumulate(image, window) })
	}
}
