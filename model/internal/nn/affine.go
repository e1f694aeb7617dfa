package nn

import (
	"slices"

	"consilium/model/internal/kernel"
)

// affine is y = activation(x·scale + shift + residual) in one pass, where x is some inputs side by
// side. The coefficients are BatchNorm's or GroupNorm's, or else one and a bias.
type affine struct {
	engine      *kernel.Engine
	inputs      []*Value
	residual, y *Value
	activation  kernel.Activation
	norm        *batchNorm
	group       *groupNorm
	bias        Param
	fused       bool // the convolution before it goes forward through both, unless it measures

	biases    kernel.Rows
	split     split
	sums      sums
	measuring *Value
}

// stripeRows of all the inputs are done together, so that a row of y is filled while it is in the cache.
const stripeRows = 32

// Norm adds normalisation over the channels of the inputs side by side, then the residual if it is
// not nil, then the activation.
func (n *Network) Norm(name string, activation kernel.Activation, residual *Value, inputs ...*Value) *Value {
	l := &affine{inputs: slices.Clone(inputs), residual: residual, activation: activation, y: &Value{Shape: inputs[0].Shape}}
	for _, x := range inputs[1:] {
		l.y.C += x.C
	}
	if n.Normalisation == GroupNorm {
		l.group = n.newGroupNorm(name, l.y.Shape)
	} else {
		l.norm = n.newBatchNorm(name, l.y.Shape)
	}
	return n.addAffine(l)
}

// Silence makes the Norm just added start at zero, so that a residual block starts as its shortcut.
func (n *Network) Silence() {
	last := len(n.params) - 1
	for n.params[last].Statistic {
		last--
	}
	n.params[last-1].fill = 0
}

// Bias adds a bias to the Conv or Linear just added, then the residual if it is not nil, then the activation.
func (n *Network) Bias(name string, activation kernel.Activation, residual, x *Value) *Value {
	return n.addAffine(&affine{
		inputs: []*Value{x}, residual: residual, activation: activation, y: &Value{Shape: x.Shape},
		bias: n.declare(Param{Name: name + ".bias", Dims: []int{x.C}, fanIn: n.params[len(n.params)-1].fanIn}),
	})
}

func (n *Network) addAffine(l *affine) *Value {
	l.engine = n.engine
	s := step{layer: l, in: l.inputs, params: true}
	if l.group != nil {
		s.layer = groupAffine{l}
	}
	if l.residual != nil {
		s.in, s.shares = append(slices.Clip(s.in), l.residual), []*Value{l.residual}
	}
	if before, ok := n.steps[len(n.steps)-1].layer.(*conv); ok && l.group == nil && len(l.inputs) == 1 && l.inputs[0] == before.y {
		before.next, l.fused, s.early = l, true, true
	}
	if len(l.inputs) == 1 {
		s.overwrites = l.inputs[0]
		if l.isBias() || l.residual == nil { // a norm's dx is not the residual's
			s.shares = append(s.shares, l.inputs[0])
		}
	}
	if l.activation != kernel.Identity {
		s.keeps = s.in
	} else if !l.isBias() {
		s.keeps = l.inputs
	}
	return n.add(s, l.y)
}

func (l *affine) isBias() bool { return l.bias.Len > 0 }

func (l *affine) normOf(s stripe) *kernel.Norm {
	if l.group != nil {
		return l.group.images[s.task].Norm
	}
	return l.norm.Norm
}

func (l *affine) coefficients(s stripe) (scale, shift, centre kernel.Rows) {
	if l.isBias() {
		return kernel.Ones(), l.biases, kernel.Zeros()
	}
	n := l.normOf(s)
	return kernel.Row(n.Scale[s.col:]), kernel.Row(n.Shift[s.col:]), kernel.Row(n.Centre[s.col:])
}

func (l *affine) residualRows() kernel.Rows {
	if l.residual == nil {
		return kernel.Zeros()
	}
	return l.residual.rows()
}

func (l *affine) measures(p *Pass) bool { return !l.isBias() && l.norm.measures(p, l.y.Shape) }

// finish sets the coefficients of a pass.
func (l *affine) finish(p *Pass) kernel.Finish {
	switch {
	case l.isBias():
		l.biases = kernel.Row(l.bias.Of(p.State))
	case l.measures(p):
		l.measure(p)
		l.norm.setScale(p)
	default:
		l.norm.useRunning(p)
	}
	l.split = p.split(l.y.Shape)
	scale, shift, _ := l.coefficients(stripe{})
	return kernel.Finish{Activation: l.activation, Y: l.y.rows(), Scale: scale, Shift: shift, Residual: l.residualRows()}
}

func (l *affine) forward(p *Pass) {
	if !l.fused || l.measures(p) {
		l.finish(p)
		kernel.Each(l.engine, l.split.tasks, l, func(l *affine, task int) { l.stripes(task, (*affine).activate) })
	}
}

func (l *affine) measure(p *Pass) {
	first := 0
	for _, x := range l.inputs {
		if !x.measured {
			l.measuring, l.split = x, splitRows(p.N*x.pixels(), x.C)
			l.sums.reset(l.split.tasks, x.C)
			kernel.Each(l.engine, l.split.tasks, l, (*affine).moments)
			l.sums.total()
			x.moments, x.measured = append(x.moments[:0], l.sums.totals...), true
		}
		l.norm.useBatch(p, first, x, x.moments[:x.C], x.moments[x.C:])
		first += x.C
	}
}

func (l *affine) moments(task int) {
	x := l.measuring
	first, end := l.split.of(task)
	sum, squares := l.sums.rows(task)
	l.engine.Run(kernel.Moments, end-first, x.C, sum, squares, x.rows().From(first, 0), kernel.Row(x.sample(0)))
}

// A stripe is some rows of one input, and where they lie in y.
type stripe struct {
	x                    *Value
	task, row, rows, col int
}

func (s stripe) of(m kernel.Rows) kernel.Rows { return m.From(s.row, s.col) }

func (l *affine) stripes(task int, do func(*affine, stripe)) {
	first, end := l.split.of(task)
	rows := end - first
	if len(l.inputs) > 1 {
		rows = stripeRows
	}
	for row := first; row < end; row += rows {
		col := 0
		for _, x := range l.inputs {
			do(l, stripe{x, task, row, min(rows, end-row), col})
			col += x.C
		}
	}
}

func (l *affine) activate(s stripe) {
	scale, shift, _ := l.coefficients(s)
	l.engine.Run(l.activation.Forward(), s.rows, s.x.C, s.of(l.y.rows()), s.x.rows().From(s.row, 0), scale, shift, s.of(l.residualRows()))
}

func (l *affine) backward(p *Pass) {
	l.sums.reset(l.split.tasks, l.y.C)
	kernel.Each(l.engine, l.split.tasks, l, func(l *affine, task int) { l.stripes(task, (*affine).deactivate) })
	if l.isBias() {
		l.sums.give(p, l.bias, Param{})
		return
	}
	l.sums.total()
	l.norm.setSlope(p, l.y.Shape, &l.sums)
	kernel.Each(l.engine, l.split.tasks, l, func(l *affine, task int) { l.stripes(task, (*affine).normGradient) })
}

// deactivate turns dy into dz, takes its sums, and hands it to those whose gradient it is.
func (l *affine) deactivate(s stripe) {
	dz, x, residual := s.of(l.y.gradRows()), s.x.rows().From(s.row, 0), kernel.Zeros()
	sum, moment := l.sums.rows(s.task)
	if l.activation != kernel.Identity && l.residual != nil {
		residual = s.of(l.residual.rows())
	}
	if l.activation == kernel.Identity && l.isBias() {
		l.engine.Run(kernel.Add, s.rows, s.x.C, sum, sum, dz)
	} else {
		scale, shift, centre := l.coefficients(s)
		l.engine.Run(l.activation.Backward(), s.rows, s.x.C, dz, x, scale, shift, residual, centre, s.of(sum), s.of(moment))
	}
	if l.residual != nil {
		l.handOn(s, l.residual)
	}
	if l.isBias() {
		l.handOn(s, s.x)
	}
}

func (l *affine) handOn(s stripe, v *Value) {
	if v.grad != nil && &v.grad[0] != &l.y.grad[0] {
		l.engine.Run(kernel.Add, s.rows, s.x.C, s.of(v.gradRows()), s.of(v.prior()), s.of(l.y.gradRows()))
	}
}

func (l *affine) normGradient(s stripe) {
	if x, n := s.x, l.normOf(s); x.grad != nil {
		l.engine.Run(kernel.NormGradient, s.rows, x.C, x.gradRows().From(s.row, 0), x.prior().From(s.row, 0), s.of(l.y.gradRows()),
			x.rows().From(s.row, 0), s.of(kernel.Row(n.Scale)), s.of(kernel.Row(n.Slope)), s.of(kernel.Row(n.Offset)))
	}
}
