package nn

import (
	"slices"

	"consilium/model/internal/kernel"
)

// A unary layer has one input and no parameters.
type unary struct {
	engine *kernel.Engine
	x, y   *Value
}

func (n *Network) unary(x *Value, out Shape) unary { return unary{n.engine, x, &Value{Shape: out}} }

type averagePool struct {
	unary
	split split // of one image
	parts []float32
}

// AveragePool adds the mean of each channel over the whole map.
func (n *Network) AveragePool(x *Value) *Value {
	l := &averagePool{unary: n.unary(x, Shape{1, 1, x.C}), split: splitRows(x.pixels(), x.C)}
	return n.add(step{layer: l, in: []*Value{x}}, l.y)
}

func (l *averagePool) forward(p *Pass) {
	c := l.x.C
	kernel.Resize(&l.parts, p.N*l.split.tasks*c)
	kernel.Each(l.engine, p.N*l.split.tasks, l, func(l *averagePool, task int) {
		first, end := l.split.of(task)
		sum := kernel.Row(l.parts[task*l.x.C:][:l.x.C])
		clear(sum.Data)
		l.engine.Run(kernel.Add, end-first, l.x.C, sum, sum, l.x.rows().From(first, 0))
	})
	clear(l.y.data)
	for i := range p.N {
		sum := kernel.Row(l.y.data[i*c:])
		l.engine.Run(kernel.Add, l.split.tasks, c, sum, sum, kernel.Rows{Data: l.parts, Stride: c}.From(i*l.split.tasks, 0))
	}
	scale(l.y.data, 1/float32(l.x.pixels()))
}

func (l *averagePool) backward(p *Pass) {
	scale(l.y.grad, 1/float32(l.x.pixels()))
	kernel.Each(l.engine, p.N, l, func(l *averagePool, i int) {
		row := i * l.x.pixels()
		l.engine.Run(kernel.Add, l.x.pixels(), l.x.C, l.x.gradRows().From(row, 0), l.x.prior().From(row, 0), kernel.Row(l.y.grad[i*l.x.C:]))
	})
}

// A windowPool halves a map, by the largest of 3×3 pixels or by the mean of 2×2.
type windowPool struct {
	unary
	size, pad int
	share     kernel.Rows // of one pixel in a mean
}

// MaxPool adds the largest of each padded 3×3 window, at a stride of two. Ties go to the first.
func (n *Network) MaxPool(x *Value) *Value {
	l := &windowPool{unary: n.unary(x, Shape{(x.H + 1) / 2, (x.W + 1) / 2, x.C}), size: 3, pad: 1}
	return n.add(step{layer: l, in: []*Value{x}, keeps: []*Value{x, l.y}}, l.y)
}

// MeanPool adds the mean of each 2×2 window. An odd last row or column is left out.
func (n *Network) MeanPool(x *Value) *Value {
	l := &windowPool{unary: n.unary(x, Shape{x.H / 2, x.W / 2, x.C}), size: 2, share: kernel.Row(slices.Repeat([]float32{0.25}, x.C))}
	return n.add(step{layer: l, in: []*Value{x}}, l.y)
}

// A tap is one place in the windows of a row of y: the pixels from x on, at a stride of two, go with those from y on.
type tap struct{ x, y, count int }

func (l *windowPool) everyOther(values []float32, first int) kernel.Rows {
	return kernel.Rows{Data: values[first*l.x.C:], Stride: 2 * l.x.C}
}

func (l *windowPool) taps(row int, do func(*windowPool, tap)) {
	top := 2*(row%l.y.H) - l.pad
	for y := max(top, 0); y < min(top+l.size, l.x.H); y++ {
		for dx := -l.pad; dx < l.size-l.pad; dx++ {
			if first, end := max(-dx, 0), min(l.y.W, (l.x.W-dx+1)/2); first < end {
				do(l, tap{(row/l.y.H*l.x.H+y)*l.x.W + 2*first + dx, row*l.y.W + first, end - first})
			}
		}
	}
}

func (l *windowPool) forward(p *Pass) { kernel.Each(l.engine, p.N*l.y.H, l, (*windowPool).poolRow) }

func (l *windowPool) poolRow(row int) {
	start := kernel.Zeros()
	if l.share.Data == nil {
		start = l.everyOther(l.x.data, (row/l.y.H*l.x.H+2*(row%l.y.H))*l.x.W)
	}
	l.engine.Run(kernel.Copy, l.y.W, l.x.C, l.y.rows().From(row*l.y.W, 0), start)
	l.taps(row, func(l *windowPool, t tap) {
		if x, y := l.everyOther(l.x.data, t.x), l.y.rows().From(t.y, 0); l.share.Data == nil {
			l.engine.Run(kernel.Max, t.count, l.x.C, y, x, y)
		} else {
			l.engine.Run(kernel.MultiplyAdd, t.count, l.x.C, y, x, l.share, y)
		}
	})
}

func (l *windowPool) backward(p *Pass) { kernel.Each(l.engine, p.N, l, (*windowPool).gradient) }

// gradient takes a whole image, as its windows may overlap.
func (l *windowPool) gradient(image int) {
	if !l.x.hasGrad {
		clear(l.x.grad[image*l.x.Len():][:l.x.Len()])
	}
	for row := range l.y.H {
		l.taps(image*l.y.H+row, func(l *windowPool, t tap) {
			if dx, dy := l.everyOther(l.x.grad, t.x), l.y.gradRows().From(t.y, 0); l.share.Data == nil {
				l.engine.Run(kernel.MaxGradient, t.count, l.x.C, dx, dy, l.everyOther(l.x.data, t.x), l.y.rows().From(t.y, 0))
			} else {
				l.engine.Run(kernel.MultiplyAdd, t.count, l.x.C, dx, dy, l.share, dx)
			}
		})
	}
}
