package kernel

// The transforms of one tile size, in the order of winogradMatrices.
const (
	toInput     = iota // Bᵀ
	toWeights          // G
	toOutput           // Aᵀ
	fromInput          // B, which adds: input tiles overlap
	fromWeights        // Gᵀ
	fromOutput         // A
	transformKinds
)

// Forward keeps blockTiles, or twice as many, and planeFloats of each plane of the weights in the second-level cache.
const blockTiles, planeFloats = 30, 4096

// winograd computes a padded 3×3 convolution as F(m×m, 3×3) (Lavin and Gray 2016):
//
//	y = Aᵀ[(G·w·Gᵀ) ⊙ (Bᵀ·x·B)]A
//
// for each m×m tile of the result. Summed over channels, each of the (m+2)² cells of
// the bracket is a matrix product, called a plane here. Backward is the exact adjoint.
type winograd struct {
	ConvShape
	e                *Engine
	m, side, planes  int
	matrices         int // where this tile size starts in winogradMatrices
	across, perImage int // tiles
	depth            int // input channels that Forward takes at a time

	n             int
	first, tiles  int // Backward's chunk in progress; tiles is also those of a task of Forward
	w, panels     []float32
	x, dx, dy, dw []float32
	y             output
	uBack, du     planes // weights and their gradient, [Out][In]
	v, out        planes // [tile][In] and [tile][Out], or their gradients
}

// planes is a stack of row-major matrices.
type planes struct {
	data       []float32
	step, cols int
}

// planesOf has no data yet. An odd number of cache lines apart, a tile's cells fall into different cache sets.
func (c *winograd) planesOf(rows, cols int) planes {
	return planes{step: (ceilDiv(rows*cols, lineFloats) | 1) * lineFloats, cols: cols}
}

// plane is empty past the last one.
func (p planes) plane(i int) []float32 {
	return p.data[min(i*p.step, len(p.data)):min((i+1)*p.step, len(p.data))]
}

// cells is one row of every plane.
func (c *winograd) cells(p planes, row int) grid { return square(p.data, row*p.cols, c.side, p.step) }

func newWinograd(e *Engine, s ConvShape) *winograd {
	products := func(m int) int { return ceilDiv(s.H, m) * ceilDiv(s.W, m) * (m + 2) * (m + 2) }
	c := &winograd{ConvShape: s, e: e, m: 4}
	if products(3) < products(4) {
		c.m, c.matrices = 3, transformKinds
	}
	c.side, c.planes = c.m+2, (c.m+2)*(c.m+2)
	c.across, c.depth = ceilDiv(s.W, c.m), evenly(s.In, planeFloats/min(s.Out, widestPanel), lineFloats)
	c.perImage = ceilDiv(s.H, c.m) * c.across
	return c
}

// window is the part of an image under a tile of the batch, widened by margin on each side.
func (c *winograd) window(images []float32, channels, tile, margin int) grid {
	image, within := tile/c.perImage, tile%c.perImage
	y, x, side := within/c.across*c.m-margin, within%c.across*c.m-margin, c.m+2*margin
	return grid{
		data: images, at: ((image*c.H+y)*c.W + x) * channels, row: c.W * channels, col: channels,
		top: max(0, -y), bottom: min(side, c.H-y), left: max(0, -x), right: min(side, c.W-x),
	}
}

func (c *winograd) transform(kind int, dst, src grid, channels int) {
	c.e.isa.transform(c.matrices+kind, &dst, &src, channels)
}

// SetWeights lays the weights out as panels, each [In][3][3][some of Out]. They are transformed as they are used:
// that makes them four times as large, and to read those from memory would take longer.
func (c *winograd) SetWeights(w []float32, _ bool) {
	c.w = w
	c.e.keep(&c.panels, 9*c.In*c.Out)
	Each(c.e, ceilDiv(c.Out, widestPanel), c, func(c *winograd, panel int) {
		col := panel * widestPanel
		cols := min(widestPanel, c.Out-col)
		for tap := range 9 {
			c.e.isa.transposeStrided(c.panels[9*c.In*col+tap*cols:], c.w[(col*9+tap)*c.In:], cols, c.In, 9*cols, 9*c.In)
		}
	})
}

func (c *winograd) Forward(y, x []float32, n int, f Finish) {
	c.x, c.y, c.n = x, output{Rows: Rows{y, c.Out}, finish: f}, n
	total, panels := n*c.perImage, ceilDiv(c.Out, widestPanel)
	// Every task transforms its weights, so there are few. One whose weights all fit goes through several blocks with them.
	tasks := max(1, ceilDiv(c.e.Threads, panels), min(total/(4*blockTiles), 4*c.e.Threads))
	if c.In > c.depth {
		tasks = max(tasks, ceilDiv(total, 2*blockTiles))
	}
	c.tiles = ceilDiv(total, tasks)
	eachWith(c.e, ceilDiv(total, c.tiles)*panels, c, (*winograd).forwardTiles)
}

func (c *winograd) forwardTiles(w *worker, task int) {
	panels := ceilDiv(c.Out, widestPanel)
	first, col := task/panels*c.tiles, task%panels*widestPanel
	end, cols, size := min(first+c.tiles, c.n*c.perImage), min(widestPanel, c.Out-col), c.tiles
	if c.In <= c.depth {
		size = evenly(size, blockTiles, 1)
	}
	u, v, out := c.planesOf(c.depth, cols), c.planesOf(size, c.depth), c.planesOf(size, cols)
	memory := w.scratch(c.planes * (u.step + v.step + out.step))
	u.data, v.data, out.data = memory, memory[c.planes*u.step:], memory[c.planes*(u.step+v.step):]
	for block := first; block < end; block += size {
		tiles := min(size, end-block)
		for at := 0; at < c.In; at += c.depth {
			depth, weights := min(c.depth, c.In-at), c.panels[9*(c.In*col+at*cols):]
			for i := 0; i < depth && block == first; i++ {
				c.transform(toWeights, c.cells(u, i), square(weights, 9*i*cols, 3, cols), cols)
			}
			for t := range tiles {
				c.transform(toInput, c.cells(v, t), c.window(c.x[at:], c.In, block+t, 1), depth)
			}
			p := product{m: tiles, n: cols, k: depth, aRow: c.depth, aCol: 1, bRow: cols, cRow: cols, add: at > 0}
			next := weights[9*depth*cols:]
			for i, share := 0, min(len(next), 9*depth*cols)/c.planes; i < c.planes; i++ {
				p.a, p.b, p.c, p.ahead = v.plane(i), u.plane(i), out.plane(i), next[i*share:][:share]
				c.e.isa.multiply(&p)
			}
		}
		for t := range tiles {
			y := c.window(c.y.Data[col:], c.Out, block+t, 0)
			c.transform(toOutput, y, c.cells(out, t), cols)
			for row := range y.bottom {
				c.e.emitInPlace(&c.y, y.at/c.Out+row*c.W, col, y.right, cols)
			}
		}
	}
}
