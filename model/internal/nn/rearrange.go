package nn

import (
	"slices"

	"consilium/model/internal/kernel"
)

type gather struct {
	unary
	from, to []int
	split    split
}

// Gather adds the pixels of x that from lists, one after another, in a new shape. A negative
// number gives zeros. A pixel may be listed twice only if x needs no gradient.
func (n *Network) Gather(x *Value, out Shape, from []int) *Value {
	l := &gather{unary: n.unary(x, out), from: from, to: slices.Repeat([]int{-1}, x.pixels())}
	for i, pixel := range from {
		if pixel >= 0 {
			l.to[pixel] = i
		}
	}
	return n.add(step{layer: l, in: []*Value{x}}, l.y)
}

func (l *gather) forward(p *Pass) {
	l.split = splitRows(p.N*len(l.from), l.x.C)
	kernel.Each(l.engine, l.split.tasks, l, func(l *gather, task int) { l.move(task, l.y.data, l.x.data, l.from, l.x.Len(), false) })
}

func (l *gather) backward(p *Pass) {
	l.split = splitRows(p.N*len(l.to), l.x.C)
	kernel.Each(l.engine, l.split.tasks, l, func(l *gather, task int) { l.move(task, l.x.grad, l.y.grad, l.to, l.y.Len(), l.x.hasGrad) })
}

func (l *gather) move(task int, dst, src []float32, from []int, srcImage int, add bool) {
	for row, end := l.split.of(task); row < end; row++ {
		pixel, source := dst[row*l.x.C:][:l.x.C], kernel.Zeros()
		if i := from[row%len(from)]; i >= 0 {
			source.Data = src[row/len(from)*srcImage+i*l.x.C:]
		}
		if add {
			l.engine.Run(kernel.Add, 1, l.x.C, kernel.Row(pixel), kernel.Row(pixel), source)
		} else {
			copy(pixel, source.Data)
		}
	}
}

type concat struct {
	engine *kernel.Engine
	inputs []*Value
	y      *Value
}

// Concat adds the channels of a and then those of b.
func (n *Network) Concat(a, b *Value) *Value {
	l := &concat{n.engine, []*Value{a, b}, &Value{Shape: Shape{a.H, a.W, a.C + b.C}}}
	return n.add(step{layer: l, in: l.inputs}, l.y)
}

func (l *concat) forward(p *Pass) {
	for i, x := range l.inputs {
		l.engine.Run(kernel.Copy, p.N*x.pixels(), x.C, l.y.rows().From(0, i*l.inputs[0].C), x.rows())
	}
}

func (l *concat) backward(p *Pass) {
	for i, x := range l.inputs {
		if x.grad != nil {
			l.engine.Run(kernel.Add, p.N*x.pixels(), x.C, x.gradRows(), x.prior(), l.y.gradRows().From(0, i*l.inputs[0].C))
		}
	}
}
