package kernel

// bandRows of the result are one task.
const bandRows = 8

// direct multiplies rows of a zero-padded copy of the input by the weights. It suits a network's first layer.
type direct struct {
	ConvShape
	e                 *Engine
	outH, outW        int
	padRow, padImage  int // strides of padded
	taps              int // Kernel × Kernel × In
	n                 int
	w, packed         []float32 // [Out][taps] and [taps][Out]
	x, dx, dy         []float32
	y                 output
	padded            []float32
	dPadded, partials []float32
}

func newDirect(e *Engine, s ConvShape) *direct {
	c := &direct{ConvShape: s, e: e, padRow: (s.W + 2*s.Pad) * s.In, taps: s.Kernel * s.Kernel * s.In}
	c.outH, c.outW = s.OutSize()
	c.padImage = (s.H + 2*s.Pad) * c.padRow
	return c
}

func (c *direct) SetWeights(w []float32, _ bool) {
	c.w = w
	c.e.Transpose(Resize(&c.packed, c.taps*c.Out), w, c.Out, c.taps)
}

func (c *direct) Forward(y, x []float32, n int, f Finish) {
	c.x, c.y, c.n = x, output{Rows: Rows{y, c.Out}, finish: f}, n
	Resize(&c.padded, n*c.padImage) // nothing writes to the border, so it stays zero
	Each(c.e, n*ceilDiv(c.H, bandRows), c, (*direct).padBand)
	Each(c.e, n*ceilDiv(c.outH, bandRows), c, (*direct).forwardBand)
}

// interior is row y of an image within a padded batch.
func (c *direct) interior(padded []float32, image, y int) []float32 {
	return padded[image*c.padImage+(y+c.Pad)*c.padRow+c.Pad*c.In:][:c.W*c.In]
}

// outRow is row y of an image within a batch of results.
func (c *direct) outRow(batch []float32, image, y int) []float32 {
	return batch[(image*c.outH+y)*c.outW*c.Out:]
}

func (c *direct) padBand(task int) {
	bands := ceilDiv(c.H, bandRows)
	image, top := task/bands, task%bands*bandRows
	for y := top; y < min(top+bandRows, c.H); y++ {
		copy(c.interior(c.padded, image, y), c.x[(image*c.H+y)*c.W*c.In:][:c.W*c.In])
	}
}

func (c *direct) forwardBand(task int) {
	bands, span := ceilDiv(c.outH, bandRows), c.Kernel*c.In
	image, top := task/bands, task%bands*bandRows
	p := product{
		b: c.packed, m: c.outW, n: c.Out, k: span, aRow: c.Stride * c.In, aCol: 1, bRow: c.Out, cRow: c.Out,
		runs: c.Kernel, aRun: c.padRow, bRun: span * c.Out,
	}
	for y := top; y < min(top+bandRows, c.outH); y++ {
		p.a, p.c = c.padded[image*c.padImage+y*c.Stride*c.padRow:], c.outRow(c.y.Data, image, y)
		c.e.isa.multiply(&p)
		c.e.emitInPlace(&c.y, (image*c.outH+y)*c.outW, 0, c.outW, c.Out)
	}
}

func (c *direct) Backward(dx, dw, dy []float32, add bool) {
	c.dx, c.dy = dx, dy
	if dx != nil {
		if !add {
			clear(dx[:c.n*c.H*c.W*c.In])
		}
		c.dPadded = Resize(&c.e.scratch[0], c.n*c.padImage)
		Each(c.e, c.n, c, (*direct).inputGradient)
	}
	if dw != nil {
		size := c.taps * c.Out
		c.partials = Resize(&c.e.scratch[1], gradientParts*size)
		Each(c.e, gradientParts, c, (*direct).weightGradient)
		for part := 1; part < gradientParts; part++ {
			c.e.accumulate(c.partials[:size], c.partials[part*size:])
		}
		c.e.Transpose(dw, c.partials, c.taps, c.Out)
	}
}

func (c *direct) inputGradient(image int) {
	padded := c.dPadded[image*c.padImage:][:c.padImage]
	clear(padded)
	p := product{m: c.outW, n: c.In, k: c.Out, aRow: c.Out, aCol: 1, bRow: c.taps, cRow: c.Stride * c.In, add: true}
	for y := range c.outH {
		p.a = c.outRow(c.dy, image, y)
		for tap := range c.Kernel * c.Kernel {
			p.b, p.c = c.w[tap*c.In:], padded[(y*c.Stride+tap/c.Kernel)*c.padRow+tap%c.Kernel*c.In:]
			c.e.isa.multiply(&p)
		}
	}
	for y := range c.H {
		c.e.accumulate(c.dx[(image*c.H+y)*c.W*c.In:][:c.W*c.In], c.interior(c.dPadded, image, y))
	}
}

func (c *direct) weightGradient(part int) {
	const bandFloats = 4096 // of dy at a time, so that it stays in the first-level cache
	span, sum := c.Kernel*c.In, c.partials[part*c.taps*c.Out:][:c.taps*c.Out]
	clear(sum)
	p := product{
		m: span, n: c.Out, k: c.outW, aRow: 1, aCol: c.Stride * c.In, bRow: c.Out, cRow: c.Out,
		aRun: c.Stride * c.padRow, bRun: c.outW * c.Out, add: true,
	}
	band := max(1, bandFloats/p.bRun)
	for image := part; image < c.n; image += gradientParts {
		for y := 0; y < c.outH; y += band {
			p.b, p.runs = c.outRow(c.dy, image, y), min(band, c.outH-y)
			for ky := range c.Kernel {
				p.a, p.c = c.padded[image*c.padImage+(y*c.Stride+ky)*c.padRow:], sum[ky*span*c.Out:]
				c.e.isa.multiply(&p)
			}
		}
	}
}
