package kernel

const (
	chunkFloats   = 112 << 10 // transformed activations at a time, to stay in the second-level cache
	minChunkTiles = 96        // enough to repay reading the transformed weights
	taskTiles     = 4
)

func (c *winograd) stack(buffer *[]float32, rows, cols int) planes {
	p := c.planesOf(rows, cols)
	p.data = Resize(buffer, c.planes*p.step)
	return p
}

// chunks sizes the scratch planes, and returns the tiles in a chunk.
func (c *winograd) chunks() int {
	total := c.n * c.perImage
	size := max(minChunkTiles, chunkFloats/(c.planes*(c.In+c.Out)))
	size = ceilDiv(total, max(1, total/size))
	c.v, c.out = c.stack(&c.e.scratch[0], size, c.In), c.stack(&c.e.scratch[1], size, c.Out)
	return size
}

func (c *winograd) Backward(dx, dw, dy []float32, add bool) {
	c.dx, c.dw, c.dy = dx, dw, dy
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
		c.transform(fromOutput, c.cells(c.out, t), c.window(c.dy, c.Out, c.first+t, 0), c.Out)
		if c.dw != nil {
			c.transform(toInput, c.cells(c.v, t), c.window(c.x, c.In, c.first+t, 1), c.In)
		}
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
		dst, src := c.window(c.dx, c.In, c.first+t, 1), c.cells(c.v, t)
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
