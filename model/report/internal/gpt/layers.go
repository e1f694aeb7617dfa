package gpt

import (
	"math"

	"consilium/model/internal/kernel"
)

const epsilon = 1e-5

func rows(data []float32, width int) kernel.Rows { return kernel.Rows{Data: data, Stride: width} }

// A Linear is a layer with a bias. Its gradients are nil if it is frozen.
type Linear struct {
	*kernel.Matrix
	Bias, DWeights, DBias []float32
}

// Forward sets *y from the rows of x, and returns it.
func (l Linear) Forward(e *kernel.Engine, y *[]float32, x []float32) []float32 {
	n := len(x) / l.In
	e.Run(kernel.Copy, n, l.Out, rows(kernel.Resize(y, n*l.Out), l.Out), kernel.Row(l.Bias))
	e.AddProduct(*y, x, l.Matrix)
	return *y
}

// Backward adds to the layer's gradients, and sets dx unless it is nil.
func (l Linear) Backward(e *kernel.Engine, dx, dy, x []float32) {
	if l.DBias != nil {
		e.Run(kernel.Add, len(dy)/l.Out, l.Out, kernel.Row(l.DBias), kernel.Row(l.DBias), rows(dy, l.Out))
	}
	e.ProductGradients(dx, l.DWeights, dy, x, l.Matrix)
}

// A norm is a LayerNorm. A frozen one has gradients too, which nobody reads.
type norm struct{ weight, bias, dWeight, dBias []float32 }

// normed is a norm's input and output, and each token's statistics.
type normed struct{ x, y, mean, inverse []float32 }

func (l norm) forward(e *kernel.Engine, a *normed, x []float32) []float32 {
	width := len(l.weight)
	n := len(x) / width
	a.x = x
	clear(kernel.Resize(&a.mean, n))
	clear(kernel.Resize(&a.inverse, n))
	e.Run(kernel.RowSum, n, width, rows(a.mean, 1), rows(x, width))
	scale(e, a.mean, 1/float32(width))
	e.Run(kernel.RowSquares, n, width, rows(a.inverse, 1), rows(x, width), rows(a.mean, 1))
	for i, squares := range a.inverse {
		a.inverse[i] = 1 / float32(math.Sqrt(float64(squares/float32(width)+epsilon)))
	}
	e.Run(kernel.Standardise, n, width, rows(kernel.Resize(&a.y, len(x)), width), rows(x, width),
		rows(a.mean, 1), rows(a.inverse, 1), kernel.Row(l.weight), kernel.Row(l.bias))
	return a.y
}

// backward adds to dx.
func (l norm) backward(e *kernel.Engine, a *normed, dx, dy []float32) {
	width, n := len(l.weight), len(a.mean)
	sums := make([]float32, 2*n)
	x, mean, inverse, weight := rows(a.x, width), rows(a.mean, 1), rows(a.inverse, 1), kernel.Row(l.weight)
	e.Run(kernel.StandardSums, n, width, rows(dy, width), x, mean, inverse, weight, kernel.Row(l.dWeight), kernel.Row(l.dBias), rows(sums, 1), rows(sums[n:], 1))
	scale(e, sums, 1/float32(width))
	e.Run(kernel.StandardGradient, n, width, rows(dx, width), rows(dx, width), rows(dy, width), x, mean, inverse, weight, rows(sums, 1), rows(sums[n:], 1))
}

// scale multiplies values in place.
func scale(e *kernel.Engine, values []float32, by float32) {
	e.Run(kernel.Scale, 1, len(values), kernel.Row(values), kernel.Row(values), kernel.Row([]float32{by}))
}

// A branch is what joins the residual stream, through a linear layer.
type branch struct{ x, sum []float32 }

func (b *branch) forward(e *kernel.Engine, l Linear, stream []float32) []float32 {
	sum := rows(l.Forward(e, &b.sum, b.x), l.Out)
	e.Run(kernel.MultiplyAdd, len(stream)/l.Out, l.Out, sum, sum, kernel.Ones(), rows(stream, l.Out))
	return b.sum
}

// backward returns the gradient of b.x.
func (b *branch) backward(e *kernel.Engine, l Linear, dx *[]float32, dStream []float32) []float32 {
	l.Backward(e, kernel.Resize(dx, len(b.x)), dStream, b.x)
	return *dx
}

// A block is one layer, with its activations from the last pass.
type block struct {
	norm1, norm2          norm
	toQKV, join, up, down Linear

	normed1, normed2 normed
	qkv, hidden      []float32
	attended, fed    branch
}

func (b *block) forward(e *kernel.Engine, x []float32, attend func(y, qkv []float32)) []float32 {
	attend(kernel.Resize(&b.attended.x, len(x)), b.toQKV.Forward(e, &b.qkv, b.norm1.forward(e, &b.normed1, x)))
	x = b.attended.forward(e, b.join, x)
	b.up.Forward(e, &b.hidden, b.norm2.forward(e, &b.normed2, x))
	wide := b.up.Out
	e.Run(kernel.TanhGELU.Forward(), len(b.hidden)/wide, wide, rows(kernel.Resize(&b.fed.x, len(b.hidden)), wide), rows(b.hidden, wide),
		kernel.Ones(), kernel.Zeros(), kernel.Zeros())
	return b.fed.forward(e, b.down, x)
}

// scratch holds gradients on their way through a block.
type scratch struct{ narrow, wide, unread []float32 }

// backward turns the gradient of the block's output into that of its input.
func (b *block) backward(e *kernel.Engine, dx []float32, s *scratch, attend func(dQKV, dy, qkv []float32)) {
	dHidden, wide := b.fed.backward(e, b.down, &s.wide, dx), b.up.Out
	unread := kernel.Row(kernel.Resize(&s.unread, wide))
	e.Run(kernel.TanhGELU.Backward(), len(dHidden)/wide, wide, rows(dHidden, wide), rows(b.hidden, wide),
		kernel.Ones(), kernel.Zeros(), kernel.Zeros(), kernel.Zeros(), unread, unread)
	b.up.Backward(e, kernel.Resize(&s.narrow, len(dx)), dHidden, b.normed2.y)
	b.norm2.backward(e, &b.normed2, dx, s.narrow)
	attend(kernel.Resize(&s.wide, len(b.qkv)), b.attended.backward(e, b.join, &s.narrow, dx), b.qkv)
	b.toQKV.Backward(e, s.narrow, s.wide, b.normed1.y)
	b.norm1.backward(e, &b.normed1, dx, s.narrow)
}
