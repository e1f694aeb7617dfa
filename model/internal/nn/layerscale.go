package nn

import "consilium/model/internal/kernel"

type layerScale struct {
	unary
	residual *Value
	gamma    Param

	gammas kernel.Rows
	split  split
	sums   sums
}

// LayerScale adds residual + γ·x, with a γ for each channel that starts at the given value (Touvron et al. 2021).
func (n *Network) LayerScale(name string, start float32, residual, x *Value) *Value {
	l := &layerScale{unary: n.unary(x, x.Shape), residual: residual, gamma: n.declare(Param{Name: name + ".gamma", Dims: []int{x.C}, fill: start})}
	return n.add(step{layer: l, in: []*Value{x, residual}, keeps: []*Value{x}, shares: []*Value{residual}, overwrites: x, params: true}, l.y)
}

func (l *layerScale) forward(p *Pass) {
	l.gammas, l.split = kernel.Row(l.gamma.Of(p.State)), p.split(l.x.Shape)
	kernel.Each(l.engine, l.split.tasks, l, func(l *layerScale, task int) {
		row, end := l.split.of(task)
		l.engine.Run(kernel.MultiplyAdd, end-row, l.x.C, l.y.rows().From(row, 0), l.x.rows().From(row, 0), l.gammas, l.residual.rows().From(row, 0))
	})
}

func (l *layerScale) backward(p *Pass) {
	l.sums.reset(l.split.tasks, l.x.C)
	kernel.Each(l.engine, l.split.tasks, l, (*layerScale).gradient)
	l.sums.give(p, l.gamma, Param{})
}

func (l *layerScale) gradient(task int) {
	row, end := l.split.of(task)
	rows, c, dy := end-row, l.x.C, l.y.gradRows().From(row, 0)
	dGamma, _ := l.sums.rows(task)
	l.engine.Run(kernel.MultiplyAdd, rows, c, dGamma, dy, l.x.rows().From(row, 0), dGamma)
	if x := l.x; x.grad != nil {
		l.engine.Run(kernel.MultiplyAdd, rows, c, x.gradRows().From(row, 0), dy, l.gammas, x.prior().From(row, 0))
	}
	if r := l.residual; r.grad != nil && &r.grad[0] != &l.y.grad[0] {
		l.engine.Run(kernel.Add, rows, c, r.gradRows().From(row, 0), r.prior().From(row, 0), dy)
	}
}
