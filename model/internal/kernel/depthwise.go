package kernel

// depthwise convolves each channel with a kernel of its own. Forward reads the input where it lies. Backward
// copies a band of rows, with its zero border, into memory that stays in the cache, and multiplies from there.
type depthwise struct {
	ConvShape
	e                *Engine
	outH, outW       int
	down, across     []stretch
	rows, channels   int // of a task of Forward
	n, band          int
	taps, flipped    []float32 // [Kernel][Kernel][channel], and the same turned by half a circle
	x, dx, dy, parts []float32
	y                output
	add              bool
}

func newDepthwise(e *Engine, s ConvShape) *depthwise {
	c := &depthwise{ConvShape: s, e: e}
	c.outH, c.outW = s.OutSize()
	c.down, c.across = c.stretches(s.H, c.outH), c.stretches(s.W, c.outW)
	c.band = evenly(c.outH, min(bandRows, ceilDiv(c.outH, 2)), 1)
	if c.rows, c.channels = bandRows/2, s.In; s.In > s.H*s.W { // a few channels of a small map fit the first-level cache
		c.rows, c.channels = evenly(c.outH, bandRows, 1), widestPanel
	}
	return c
}

func (c *depthwise) SetWeights(w []float32, _ bool) {
	count := c.Kernel * c.Kernel
	c.e.Transpose(Resize(&c.taps, count*c.In), w, c.In, count)
	Resize(&c.flipped, count*c.In)
	for tap := range count {
		copy(c.flipped[tap*c.In:][:c.In], c.taps[(count-1-tap)*c.In:])
	}
}

// bordered copies rows×cols pixels of an h×w image, from a corner that may lie outside it.
func (c *depthwise) bordered(on *worker, image []float32, h, w, top, left, rows, cols int) []float32 {
	copied := on.scratch(rows * cols * c.In)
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

// input returns the rows of x under one band of dy, and the length of one.
func (c *depthwise) input(w *worker, task int) (x []float32, xRow int, dy []float32, rows int) {
	bands, cols := ceilDiv(c.outH, c.band), c.W+2*c.Pad
	image, top := task/bands, task%bands*c.band
	rows = min(c.band, c.outH-top)
	x = c.bordered(w, c.x[image*c.H*c.W*c.In:], c.H, c.W, top*c.Stride-c.Pad, -c.Pad, (rows-1)*c.Stride+c.Kernel, cols)
	return x, cols * c.In, c.dy[(image*c.outH+top)*c.outW*c.In:], rows
}

// A stretch is some rows or columns of the result, whose windows have the same taps inside the image.
type stretch struct{ first, count, tap, taps int }

func (c *depthwise) stretches(in, out int) (all []stretch) {
	for at := range out {
		start := at*c.Stride - c.Pad
		s := stretch{at, 1, max(0, -start), min(c.Kernel, in-start) - max(0, -start)}
		if last := len(all) - 1; last >= 0 && all[last].tap == s.tap && all[last].taps == s.taps {
			all[last].count++
		} else {
			all = append(all, s)
		}
	}
	return all
}

func (c *depthwise) Forward(y, x []float32, n int, f Finish) {
	c.x, c.y, c.n = x, output{Rows: Rows{y, c.In}, finish: f}, n
	Each(c.e, n*ceilDiv(c.outH, c.rows)*ceilDiv(c.In, c.channels), c, (*depthwise).forwardPart)
}

func (c *depthwise) forwardPart(task int) {
	bands, groups := ceilDiv(c.outH, c.rows), ceilDiv(c.In, c.channels)
	image, top, channel := task/(groups*bands), task/groups%bands*c.rows, task%groups*c.channels
	bottom := min(top+c.rows, c.outH)
	p := product{n: min(c.channels, c.In-channel), aCol: c.In, bRow: c.In, aRun: c.W * c.In, bRun: c.Kernel * c.In, lanewise: true}
	for _, down := range c.down {
		first, end := max(down.first, top), min(down.first+down.count, bottom)
		for i := 0; i < len(c.across) && first < end; i++ {
			across := c.across[i]
			x := c.x[((image*c.H+first*c.Stride-c.Pad+down.tap)*c.W+across.first*c.Stride-c.Pad+across.tap)*c.In+channel:]
			y := c.y.From((image*c.outH+first)*c.outW+across.first, channel).Data
			p.b, p.k, p.runs = c.taps[(down.tap*c.Kernel+across.tap)*c.In+channel:], across.taps, down.taps
			xRow, yRow := c.Stride*c.W*c.In, c.outW*c.In
			if across.count == 1 { // an edge, which the tiles go down
				p.a, p.c, p.m, p.aRow, p.cRow = x, y, end-first, xRow, yRow
				c.e.isa.multiply(&p)
				continue
			}
			for row := range end - first {
				p.a, p.c, p.m, p.aRow, p.cRow = x[row*xRow:], y[row*yRow:], across.count, c.Stride*c.In, c.In
				c.e.isa.multiply(&p)
			}
		}
	}
	c.e.emitInPlace(&c.y, (image*c.outH+top)*c.outW, channel, (bottom-top)*c.outW, p.n)
}

func (c *depthwise) Backward(dx, dw, dy []float32, add bool) {
	c.dx, c.dy, c.add = dx, dy, add
	if dw != nil {
		c.parts = Resize(&c.e.scratch[0], gradientParts*len(c.taps))
		eachWith(c.e, gradientParts, c, (*depthwise).weightGradient)
		sum := Row(c.parts)
		c.e.Run(Add, gradientParts-1, len(c.taps), sum, sum, Rows{c.parts[len(c.taps):], len(c.taps)})
		c.e.Transpose(dw, c.parts, c.Kernel*c.Kernel, c.In)
	}
	if dx != nil {
		eachWith(c.e, c.n*ceilDiv(c.H, c.band*c.Stride), c, (*depthwise).inputGradient)
	}
}

func (c *depthwise) weightGradient(w *worker, part int) {
	sum := c.parts[part*len(c.taps):][:len(c.taps)]
	clear(sum)
	for task := part; task < c.n*ceilDiv(c.outH, c.band); task += gradientParts {
		x, xRow, dy, rows := c.input(w, task)
		for row := range rows {
			for ky := range c.Kernel {
				c.e.isa.multiply(&product{
					a: x[(row*c.Stride+ky)*xRow:], b: dy[row*c.outW*c.In:], c: sum[ky*c.Kernel*c.In:], lanewise: true, add: true,
					m: c.Kernel, n: c.In, k: c.outW, aRow: c.In, aCol: c.Stride * c.In, bRow: c.In, cRow: c.In,
				})
			}
		}
	}
}

// reach returns, for one row or column of x, the first of y that it feeds, the flipped tap by
// which it does, and how many it feeds. Each further one is a stride of taps on.
func (c *depthwise) reach(at int) (first, tap, count int) {
	phase := (at + c.Pad) % c.Stride
	count = ceilDiv(c.Kernel-phase, c.Stride)
	return (at+c.Pad)/c.Stride - count + 1, c.Kernel - 1 - phase - (count-1)*c.Stride, count
}

func (c *depthwise) inputGradient(w *worker, task int) {
	band := c.band * c.Stride
	bands := ceilDiv(c.H, band)
	image, top := task/bands, task%bands*band
	bottom := min(top+band, c.H)
	dyTop, _, _ := c.reach(top)
	dyLeft, _, _ := c.reach(0)
	cols := (c.W-1+c.Pad)/c.Stride + 1 - dyLeft
	dy := c.bordered(w, c.dy[image*c.outH*c.outW*c.In:], c.outH, c.outW, dyTop, dyLeft, (bottom-1+c.Pad)/c.Stride+1-dyTop, cols)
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
