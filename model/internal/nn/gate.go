package nn

import (
	"math/rand/v2"

	"consilium/model/internal/kernel"
)

type gate struct {
	unary
	factors *Value
	split   split // of one image
}

// Gate adds the product of each channel of x with its image's factor for that channel.
func (n *Network) Gate(x, factors *Value) *Value {
	l, both := &gate{n.unary(x, x.Shape), factors, splitRows(x.pixels(), x.C)}, []*Value{x, factors}
	return n.add(step{layer: l, in: both, keeps: both, shares: both[:1], overwrites: x}, l.y)
}

func (l *gate) forward(p *Pass) {
	kernel.Each(l.engine, p.N*l.split.tasks, l, func(l *gate, task int) {
		row, end := l.split.of(task)
		factors := kernel.Row(l.factors.data[task/l.split.tasks*l.x.C:])
		l.engine.Run(kernel.MultiplyAdd, end-row, l.x.C, l.y.rows().From(row, 0), l.x.rows().From(row, 0), factors, kernel.Zeros())
	})
}

func (l *gate) backward(p *Pass) {
	if !l.factors.hasGrad {
		clear(l.factors.grad)
	}
	kernel.Each(l.engine, p.N, l, func(l *gate, i int) {
		row, c := i*l.x.pixels(), l.x.C
		dy := l.y.gradRows().From(row, 0)
		if l.factors.grad != nil {
			sum := kernel.Row(l.factors.grad[i*c:])
			l.engine.Run(kernel.MultiplyAdd, l.x.pixels(), c, sum, dy, l.x.rows().From(row, 0), sum)
		}
		if l.x.grad != nil {
			l.engine.Run(kernel.MultiplyAdd, l.x.pixels(), c, l.x.gradRows().From(row, 0), dy, kernel.Row(l.factors.data[i*c:]), l.x.prior().From(row, 0))
		}
	})
}

type dropout struct {
	unary
	rate    float32
	factors []float32
}

// Dropout adds a layer that, in training, zeroes this share of the values and scales up the rest.
func (n *Network) Dropout(x *Value, rate float32) *Value {
	l := &dropout{unary: n.unary(x, x.Shape), rate: rate}
	return n.add(step{layer: l, in: []*Value{x}}, l.y)
}

func (l *dropout) forward(p *Pass) {
	for i := range kernel.Resize(&l.factors, len(l.y.data)) {
		if l.factors[i] = 1; p.Training && p.Random != nil {
			l.factors[i] = DropoutFactor(p.Random, l.rate)
		}
		l.y.data[i] = l.factors[i] * l.x.data[i]
	}
}

// DropoutFactor draws what Dropout multiplies one value by.
func DropoutFactor(random *rand.PCG, rate float32) float32 {
	if float32(random.Uint64()>>40) < rate*(1<<24) {
		return 0
	}
	return 1 / (1 - rate)
}

func (l *dropout) backward(p *Pass) {
	l.engine.Run(kernel.MultiplyAdd, p.N*l.x.pixels(), l.x.C, l.x.gradRows(), l.y.gradRows(), kernel.Rows{Data: l.factors, Stride: l.x.C}, l.x.prior())
}
