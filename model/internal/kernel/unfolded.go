package kernel

// unfolded makes a row of each window of the input, and so one large product of a convolution.
// The rows of a 1×1 convolution, which is also a linear layer, are the input as it lies.
type unfolded struct {
	ConvShape
	e                *Engine
	outH, outW, taps int
	n                int
	w, panels        []float32
	x, dx, windows   []float32
}

func newUnfolded(e *Engine, s ConvShape) *unfolded {
	c := &unfolded{ConvShape: s, e: e, taps: s.Kernel * s.Kernel * s.In}
	c.outH, c.outW = s.OutSize()
	return c
}

func (c *unfolded) pointwise() bool { return c.Kernel == 1 && c.Stride == 1 && c.Pad == 0 }
func (c *unfolded) pixels() int     { return c.n * c.outH * c.outW }

func (c *unfolded) SetWeights(w []float32) {
	c.w = w
	c.e.packTransposed(Resize(&c.panels, c.Out*c.taps), w, c.Out, c.taps)
}

func (c *unfolded) Forward(y, x []float32, n int) {
	c.x, c.n = x, n
	c.e.multiplyBlocked(blocked{a: c.unfold(), b: c.panels, c: y, m: c.pixels(), n: c.Out, k: c.taps, bInPanels: true})
}

func (c *unfolded) Backward(dx, dw, dy []float32, add bool) {
	if dw != nil {
		c.e.multiplyBlocked(blocked{a: dy, b: c.unfold(), c: dw, m: c.Out, n: c.taps, k: c.pixels(), aTransposed: true})
	}
	p := blocked{a: dy, b: c.w, c: dx, m: c.pixels(), n: c.taps, k: c.Out, add: add}
	switch {
	case dx == nil:
	case c.pointwise():
		c.e.multiplyBlocked(p)
	default:
		c.dx, c.windows = dx, Resize(&c.e.scratch[0], c.pixels()*c.taps)
		p.c, p.add = c.windows, false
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
	if c.Pad > 0 {
		clear(c.windows[row*c.outW*c.taps:][:c.outW*c.taps])
	}
	c.spans(row, c.x, func(_ *unfolded, window, image []float32) { copy(window, image) })
}

// foldImage takes a whole image, as its windows overlap.
func (c *unfolded) foldImage(image int) {
	for y := range c.outH {
		c.spans(image*c.outH+y, c.dx, func(c *unfolded, window, image []float32) { c.e.accumulate(image, window) })
	}
}
