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

const (
	chunkFloats   = 112 << 10 // transformed activations at a time, to stay in the second-level cache
	minChunkTiles = 96        // enough to repay reading the transformed weights
	taskTiles     = 4
)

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

	n            int
	first, tiles int // the chunk in progress
	w, flipped   []float32
	x, y, dx, dw []float32 // y is also the gradient of y
	u            planes    // weights, [In][Out]
	uBack, du    planes    // weights and their gradient, [Out][In]
	v, out       planes    // [tile][In] and [tile][Out], or their gradients
}

// planes is a stack of row-major matrices.
type planes struct {
	data       []float32
	step, cols int
}

func (c *winograd) stack(buffer *[]float32, rows, cols int) planes {
	// An odd number of cache lines apart, a tile's cells fall into different cache sets.
	step := (ceilDiv(rows*cols, lineFloats) | 1) * lineFloats
	return planes{Resize(buffer, c.planes*step), step, cols}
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
	c.across = ceilDiv(s.W, c.m)
	c.perImage = ceilDiv(s.H, c.m) * c.across
	return c
}

// window is the part of an image under a tile of the chunk, widened by margin on each side.
func (c *winograd) window(images []float32, channels, tile, margin int) grid {
	tile += c.first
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

// chunks sizes the scratch planes, and returns the tiles in a chunk.
func (c *winograd) chunks() int {
	total := c.n * c.perImage
	size := max(minChunkTiles, chunkFloats/(c.planes*(c.In+c.Out)))
	size = ceilDiv(total, max(1, total/size))
	c.v, c.out = c.stack(&c.e.scratch[0], size, c.In), c.stack(&c.e.scratch[1], size, c.Out)
	return size
}

func (c *winograd) SetWeights(w []float32) {
	c.w, c.u = w, c.stack(&c.u.data, c.In, c.Out)
	c.flipped = Resize(&c.e.scratch[0], 9*c.In*c.Out)
	Each(c.e, ceilDiv(c.In, lineFloats), c, (*winograd).packForward)
}

// packForward transposes the weights of some input channels to [In][3][3][Out] and transforms them.
func (c *winograd) packForward(task int) {
	first := task * lineFloats
	count := min(lineFloats, c.In-first)
	for tap := range 9 {
		c.e.isa.transposeStrided(c.flipped[(first*9+tap)*c.Out:], c.w[tap*c.In+first:], c.Out, count, 9*c.Out, 9*c.In)
	}
	for i := first; i < first+count; i++ {
		c.transform(toWeights, c.cells(c.u, i), square(c.flipped, i*9*c.Out, 3, c.Out), c.Out)
	}
}

func (c *winograd) Forward(y, x []float32, n int) {
	c.x, c.y, c.n = x, y, n
	size := c.chunks()
	for c.first = 0; c.first < n*c.perImage; c.first += size {
		c.tiles = min(size, n*c.perImage-c.first)
		Each(c.e, ceilDiv(c.tiles, taskTiles), c, (*winograd).readInput)
		Each(c.e, c.planes, c, (*winograd).forwardPlane)
		Each(c.e, ceilDiv(c.tiles, taskTiles), c, (*winograd).writeOutput)
	}
}

func (c *winograd) readInput(task int) {
	for t := task * taskTiles; t < min((task+1)*taskTiles, c.tiles); t++ {
		c.transform(toInput, c.cells(c.v, t), c.window(c.x, c.In, t, 1), c.In)
	}
}

func (c *winograd) forwardPlane(i int) {
	c.e.isa.multiply(&product{
		a: c.v.plane(i), b: c.u.plane(i), c: c.out.plane(i), ahead: c.u.plane(i + 1),
		m: c.tiles, n: c.Out, k: c.In, aRow: c.In, aCol: 1, bRow: c.Out, cRow: c.Out,
	})
}

func (c *winograd) writeOutput(task int) {
	for t := task * taskTiles; t < min((task+1)*taskTiles, c.tiles); t++ {
		c.transform(toOutput, c.window(c.y, c.Out, t, 0), c.cells(c.out, t), c.Out)
	}
}

func (c *winograd) Backward(dx, dw, dy []float32, add bool) {
	c.dx, c.dw, c.y = dx, dw, dy
	size := c.chunks()
	c.uBack, c.du = c.stack(&c.e.scratch[2], c.Out, c.In), c.stack(&c.e.scratch[3], c.Out, c.In)
	if dx != nil {
		if !add {
			c.e.Clear(dx[:c.n*c.H*c.W*c.In])
		}
		Each(c.e, ceilDiv(c.Out, lineFloats), c, (*winograd).packBackward)
	}
	for c.first = 0; c.first < c.n*c.perImage; c.first += size {
		c.tiles = min(size, c.n*c.perImage-c.first)
		Each(c.e, ceilDiv(c.tiles, taskTiles), c, (*winograd).readGradient)
		Each(c.e, c.planes, c, (*winograd).backwardPlane)
		if dx != nil {
			images, width := c.inputTasks()
			Each(c.e, images*ceilDiv(c.In, width), c, (*winograd).addInputGradient)
		}
	}
	if dw != nil {
		Each(c.e, ceilDiv(c.Out, lineFloats), c, (*winograd).writeWeightGradient)
	}
}

func (c *winograd) packBackward(task int) {
	for o := task * lineFloats; o < min((task+1)*lineFloats, c.Out); o++ {
		c.transform(toWeights, c.cells(c.uBack, o), square(c.w, o*9*c.In, 3, c.In), c.In)
	}
}

func (c *winograd) readGradient(task int) {
	for t := task * taskTiles; t < min((task+1)*taskTiles, c.tiles); t++ {
		c.transform(fromOutput, c.cells(c.out, t), c.window(c.y, c.Out, t, 0), c.Out)
	}
	if c.dw != nil {
		c.readInput(task)
	}
}

// backwardPlane uses v for the weights' gradient, then overwrites it with its own.
func (c *winograd) backwardPlane(i int) {
	if c.dw != nil {
		c.e.isa.multiply(&product{
			a: c.out.plane(i), b: c.v.plane(i), c: c.du.plane(i), ahead: c.uBack.plane(i), add: c.first > 0,
			m: c.Out, n: c.In, k: c.tiles, aRow: 1, aCol: c.Out, bRow: c.In, cRow: c.In,
		})
	}
	if c.dx != nil {
		c.e.isa.multiply(&product{
			a: c.out.plane(i), b: c.uBack.plane(i), c: c.v.plane(i), ahead: c.out.plane(i + 1),
			m: c.tiles, n: c.In, k: c.Out, aRow: c.Out, aCol: 1, bRow: c.In, cRow: c.In,
		})
	}
}

// inputTasks splits the chunk by image, and by channel if it spans few images.
// Neighbouring tiles add to the same pixels, so they must stay in one task.
func (c *winograd) inputTasks() (images, channels int) {
	images = (c.first+c.tiles-1)/c.perImage - c.first/c.perImage + 1
	if images < 4 {
		return images, lineFloats
	}
	return images, c.In
}

func (c *winograd) addInputGradient(task int) {
	images, width := c.inputTasks()
	start, channel := (c.first/c.perImage+task%images)*c.perImage-c.first, task/images*width
	for t := max(start, 0); t < min(start+c.perImage, c.tiles); t++ {
		dst, src := c.window(c.dx, c.In, t, 1), c.cells(c.v, t)
		dst.at += channel
		src.at += channel
		c.transform(fromInput, dst, src, min(width, c.In-channel))
	}
}

func (c *winograd) writeWeightGradient(task int) {
	for o := task * lineFloats; o < min((task+1)*lineFloats, c.Out); o++ {
		c.transform(fromWeights, square(c.dw, o*9*c.In, 3, c.In), c.cells(c.du, o), c.In)
	}
}
