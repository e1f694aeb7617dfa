package kernel

// ImageGradients gives each image of a batch its own gradient of a convolution's weights.
type ImageGradients struct {
	ConvShape
	e     *Engine
	dw    Rows
	x, dy []float32
}

// NewImageGradients is for a convolution of this shape.
func (e *Engine) NewImageGradients(s ConvShape) *ImageGradients {
	return &ImageGradients{ConvShape: s, e: e}
}

// Set sets row i of dw, in OHWI order, from image i of x and of dy.
func (g *ImageGradients) Set(dw Rows, x, dy []float32, n int) {
	g.dw, g.x, g.dy = dw, x, dy
	eachWith(g.e, n, g, (*ImageGradients).image)
}

func (g *ImageGradients) image(w *worker, i int) {
	const narrowestTile = 8
	outH, outW := g.OutSize()
	row, span := (g.W+2*g.Pad)*g.In, g.Kernel*g.In
	taps, padded := g.Kernel*span, (g.H+2*g.Pad)*row
	if g.Depthwise {
		taps = g.Kernel * g.Kernel
	}
	memory := w.scratch(padded + taps*g.Out)
	x, dy, dw, turned := g.x[i*g.H*g.W*g.In:], g.dy[i*outH*outW*g.Out:], g.dw.From(i, 0).Data, memory[padded:]
	if g.Pad > 0 {
		clear(memory[:padded])
		g.e.Run(Copy, g.H, g.W*g.In, Rows{memory, row}.From(g.Pad, g.Pad*g.In), Rows{x, g.W * g.In})
		x = memory
	}
	switch {
	case g.Depthwise:
		clear(turned)
		for tap := range taps {
			sum, first := Row(turned[tap*g.Out:]), x[tap/g.Kernel*row+tap%g.Kernel*g.In:]
			for y := range outH {
				g.e.Run(MultiplyAdd, outW, g.In, sum, Rows{first[y*g.Stride*row:], g.Stride * g.In}, Rows{dy[y*outW*g.Out:], g.Out}, sum)
			}
		}
	case span%narrowestTile == 0:
		for ky := range g.Kernel {
			g.e.isa.multiply(&product{
				a: dy, b: x[ky*row:], c: dw[ky*span:], m: g.Out, n: span, k: outW, runs: outH,
				aRow: 1, aCol: g.Out, aRun: outW * g.Out, bRow: g.Stride * g.In, bRun: g.Stride * row, cRow: taps,
			})
		}
		return
	default: // a kernel's row fills no vector, so the output channels must
		for ky := range g.Kernel {
			g.e.isa.multiply(&product{
				a: x[ky*row:], b: dy, c: turned[ky*span*g.Out:], m: span, n: g.Out, k: outW, runs: outH,
				aRow: 1, aCol: g.Stride * g.In, aRun: g.Stride * row, bRow: g.Out, bRun: outW * g.Out, cRow: g.Out,
			})
		}
	}
	g.e.Transpose(dw, turned, taps, g.Out)
}
