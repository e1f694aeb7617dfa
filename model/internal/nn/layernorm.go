package nn

import (
	"math"

	"consilium/model/internal/kernel"
)

type layerNorm struct {
	engine       *kernel.Engine
	x, y         *Value
	weight, bias Param
	epsilon      float32

	state                      []float32
	mean, inverse, sum, moment []float32 // of each token
	split                      split
	sums                       sums
}

// tokenStripe tokens go through all passes while they are in the first-level cache.
const tokenStripe = 8

// LayerNorm adds the normalisation of each token over its channels.
func (n *Network) LayerNorm(name string, x *Value, epsilon float32) *Value {
	l := &layerNorm{
		engine: n.engine, x: x, y: &Value{Shape: x.Shape}, epsilon: epsilon,
		weight: n.declare(Param{Name: name + ".weight", Dims: []int{x.C}, fill: 1}),
		bias:   n.declare(Param{Name: name + ".bias", Dims: []int{x.C}}),
	}
	only := []*Value{x}
	return n.add(step{layer: l, in: only, keeps: only, shares: only, overwrites: x, params: true}, l.y)
}

func column(values []float32) kernel.Rows { return kernel.Rows{Data: values, Stride: 1} }

func (l *layerNorm) forward(p *Pass) {
	l.state, l.split = p.State, p.split(l.x.Shape)
	clear(kernel.Resize(&l.mean, l.split.rows))
	clear(kernel.Resize(&l.inverse, l.split.rows))
	kernel.Each(l.engine, l.split.tasks, l, (*layerNorm).normalise)
}

func (l *layerNorm) normalise(task int) {
	for row, end := l.split.of(task); row < end; row += tokenStripe {
		rows, c, x := min(tokenStripe, end-row), l.x.C, l.x.rows().From(row, 0)
		mean, inverse := l.mean[row:][:rows], l.inverse[row:][:rows]
		l.engine.Run(kernel.RowSum, rows, c, column(mean), x)
		scale(mean, 1/float32(c))
		l.engine.Run(kernel.RowSquares, rows, c, column(inverse), x, column(mean))
		for i, squares := range inverse {
			inverse[i] = 1 / float32(math.Sqrt(float64(squares/float32(c)+l.epsilon)))
		}
		l.engine.Run(kernel.Standardise, rows, c, l.y.rows().From(row, 0), x, column(mean), column(inverse),
			kernel.Row(l.weight.Of(l.state)), kernel.Row(l.bias.Of(l.state)))
	}
}

func (l *layerNorm) backward(p *Pass) {
	clear(kernel.Resize(&l.sum, l.split.rows))
	clear(kernel.Resize(&l.moment, l.split.rows))
	l.sums.reset(l.split.tasks, l.x.C)
	kernel.Each(l.engine, l.split.tasks, l, (*layerNorm).gradient)
	l.sums.give(p, l.weight, l.bias)
}

func (l *layerNorm) gradient(task int) {
	dWeight, dBias := l.sums.rows(task)
	for row, end := l.split.of(task); row < end; row += tokenStripe {
		rows, c, x, dy := min(tokenStripe, end-row), l.x.C, l.x.rows().From(row, 0), l.y.gradRows().From(row, 0)
		mean, inverse, weight := column(l.mean[row:]), column(l.inverse[row:]), kernel.Row(l.weight.Of(l.state))
		sum, moment := l.sum[row:][:rows], l.moment[row:][:rows]
		l.engine.Run(kernel.StandardSums, rows, c, dy, x, mean, inverse, weight, dWeight, dBias, column(sum), column(moment))
		if l.x.grad != nil {
			scale(sum, 1/float32(c))
			scale(moment, 1/float32(c))
			l.engine.Run(kernel.StandardGradient, rows, c, l.x.gradRows().From(row, 0), l.x.prior().From(row, 0), dy, x,
				mean, inverse, weight, column(sum), column(moment))
		}
	}
}

func scale(values []float32, by float32) {
	for i := range values {
		values[i] *= by
	}
}
