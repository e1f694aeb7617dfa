package kernel

// depthwise convolves each channel with a kernel of its own. A task copies a band of rows, with
// its zero border, into memory that stays in the cache, and multiplies from there.
type depthwise struct {
	ConvShape
	e               *Engine
	outH, outW      int
	n, band         int
	taps, flipped   []float32 // [Kernel][Kernel][channel], and the same turned by half a circle
	x, y, dx, parts []float32 // y is also the gradient of y
	add             bool
}

func newDepthwise(e *Engine, s ConvShape) *depthwise {
	c := &depthwise{ConvShape: s, e: e}
	c.outH, c.outW = s.OutSize()
	c.band = evenly(c.outH, min(bandRows, ceilDiv(c.outH, 2)), 1)
	return c
}

func (c *depthwise) SetWeights(w []float32) {
	count := c.Kernel * c.Kernel
	c.e.Transpose(Resize(&c.taps, count*c.In), w, c.In, count)
	Resize(&c.flipped, count*c.In)
	for tap := range count {
		copy(c.flipped[tap*c.In:][:c.In], c.taps[(count-1-tap)*c.In:])
	}
}

// bordered copies rows×cols pixels of an h×w image, from a corner that may lie outside it.
func (c *depthwise) bordered(image []float32, h, w, top, left, rows, cols int) []float32 {
	copied := c.e.borrow(rows * cols * c.In)
	for y := range rows {
		row := copied[y*cols*c.In:][:cols*c.In]
		if top+y >= 0 && top+y < h {
			clear(row[:-left*c.In])
			row = row[-left*c.In:]
			row = row[copy(row, image[(top+y)*w*c.In:][:w*c.In]):]
		}
		clear(row)
	}
	return copied
}

// input returns the rows of x under one band of y, and the length of one.
func (c *depthwise) input(task int) (x []float32, xRow int, y []float32, rows int) {
	bands, cols := ceilDiv(c.outH, c.band), c.W+2*c.Pad
	image, top := task/bands, task%bands*c.band
	rows = min(c.band, c.outH-top)
	x = c.bordered(c.x[image*c.H*c.W*c.In:], c.H, c.W, top*c.Stride-c.Pad, -c.Pad, (rows-1)*c.Stride+c.Kernel, cols)
	return x, cols * c.In, c.y[(image*c.outH+top)*c.outW*c.In:], rows
}

func (c *depthwise) Forward(y, x []float32, n int) {
	c.x, c.y, c.n = x, y, n
	Each(c.e, n*ceilDiv(c.outH, c.band), c, (*depthwise).forwardBand)
}

func (c *depthwise) forwardBand(task int) {
	x, xRow, y, rows := c.input(task)
	defer c.e.giveBack(x)
	for row := range rows {
		c.e.isa.multiply(&product{
			a: x[row*c.Stride*xRow:], b: c.taps, c: y[row*c.outW*c.In:], lanewise: true,
			m: c.outW, n: c.In, k: c.Kernel, aRow: c.Stride * c.In, aCol: c.In, bRow: c.In, cRow: c.In,
			runs: c.Kernel, aRun: xRow, bRun: c.Kernel * c.In,
		})
	}
}

func (c *depthwise) Backward(dx, dw, dy []float32, add bool) {
	c.dx, c.y, c.add = dx, dy, add
	if dw != nil {
		c.parts = Resize(&c.e.scratch[0], gradientParts*len(c.taps))
		Each(c.e, gradientParts, c, (*depthwise).weightGradient)
		sum := Row(c.parts)
		c.e.Run(Add, gradientParts-1, len(c.taps), sum, sum, Rows{c.parts[len(c.taps):], len(c.taps)})
		c.e.Transpose(dw, c.parts, c.Kernel*c.Kernel, c.In)
	}
	if dx != nil {
		Each(c.e, c.n*ceilDiv(c.H, c.band*c.Stride), c, (*depthwise).inputGradient)
	}
}

func (c *depthwise) weightGradient(part int) {
	sum := c.parts[part*len(c.taps):][:len(c.taps)]
	clear(sum)
	for task := part; task < c.n*ceilDiv(c.outH, c.band); task += gradientParts {
		x, xRow, dy, rows := c.input(task)
		for row := range rows {
			for ky := range c.Kernel {
				c.e.isa.multiply(&product{
					a: x[(row*c.Stride+ky)*xRow:], b: dy[row*c.outW*c.In:], c: sum[ky*c.Kernel*c.In:], lanewise: true, add: true,
					m: c.Kernel, n: c.In, k: c.outW, aRow: c.In, aCol: c.Stride * c.In, bRow: c.In, cRow: c.In,
				})
			}
		}
		c.e.giveBack(x)
	}
}

// reach returns, for one row or column of x, the first of y that it feeds, the flipped tap by
// which it does, and how many it feeds. Each further one is a stride of taps on.
func (c *depthwise) reach(at int) (first, tap, count int) {
	phase := (at + c.Pad) % c.Stride
	count = ceilDiv(c.Kernel-phase, c.Stride)
	return (at+c.Pad)/c.Stride - count + 1, c.Kernel - 1 - phase - (count-1)*c.Stride, count
}

func (c *depthwise) inputGradient(task int) {
	band := c.band * c.Stride
	bands := ceilDiv(c.H, band)
	image, top := task/bands, task%bands*band
	bottom := min(top+band, c.H)
	dyTop, _, _ := c.reach(top)
	dyLeft, _, _ := c.reach(0)
	cols := (c.W-1+c.Pad)/c.Stride + 1 - dyLeft
	dy := c.bordered(c.y[image*c.outH*c.outW*c.In:], c.outH, c.outW, dyTop, dyLeft, (bottom-1+c.Pad)/c.Stride+1-dyTop, cols)
	defer c.e.giveBack(dy)
	for y := top; y < bottom; y++ {
		row, ky, runs := c.reach(y)
		for x := range min(c.Stride, c.W) {
			col, kx, k := c.reach(x)
			c.e.isa.multiply(&product{
				a: dy[((row-dyTop)*cols+col-dyLeft)*c.In:], b: c.flipped[(ky*c.Kernel+kx)*c.In:], c: c.dx[((image*c.H+y)*c.W+x)*c.In:],
				m: ceilDiv(c.W-x, c.Stride), n: c.In, k: k, aRow: c.In, aCol: c.In, bRow: c.Stride * c.In, cRow: c.Stride * c.In,
				runs: runs, aRun: cols * c.In, bRun: c.Stride * c.Kernel * c.In, lanewise: true, add: c.add,
			})
		}
	}
}
