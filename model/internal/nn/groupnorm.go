package nn

import (
	"math"

	"consilium/model/internal/kernel"
)

// mostGroups divides every width in the zoo, and leaves two channels or more in a group.
const mostGroups = 8

// groupNorm turns sums over one image into that image's coefficients, so no image bears on another.
type groupNorm struct {
	Shape
	engine       *kernel.Engine
	weight, bias Param
	width        int // of a group
	images       []imageNorm
	state        []float32
}

type imageNorm struct {
	*kernel.Norm
	inverse []float64 // 1/σ of each group
}

func (n *Network) newGroupNorm(name string, in Shape) *groupNorm {
	groups := mostGroups
	for in.C%groups != 0 {
		groups /= 2
	}
	return &groupNorm{
		Shape: in, engine: n.engine, width: in.C / groups,
		weight: n.declare(Param{Name: name + ".weight", Dims: []int{in.C}, fill: 1}),
		bias:   n.declare(Param{Name: name + ".bias", Dims: []int{in.C}}),
	}
}

func (g *groupNorm) begin(p *Pass) {
	for g.state = p.State; len(g.images) < p.N; {
		g.images = append(g.images, imageNorm{g.engine.NewNorm(g.H, g.W, g.C), make([]float64, g.C/g.width)})
	}
}

// setScale takes an image's sums about its centres, and then the sums of their squares.
func (g *groupNorm) setScale(image int, sums []float32) {
	n, pixels := g.images[image], float64(g.pixels())
	weight, bias := g.weight.Of(g.state), g.bias.Of(g.state)
	for group := range n.inverse {
		first, end := group*g.width, (group+1)*g.width
		var mean, variance float64
		for c := first; c < end; c++ {
			mean += (float64(n.Centre[c]) + float64(sums[c])/pixels) / float64(g.width)
		}
		for c := first; c < end; c++ {
			offset := mean - float64(n.Centre[c])
			variance += ((float64(sums[g.C+c])-2*offset*float64(sums[c]))/pixels + offset*offset) / float64(g.width)
		}
		n.inverse[group] = 1 / math.Sqrt(max(variance, 0)+normEpsilon)
		for c := first; c < end; c++ {
			n.Centre[c], n.Scale[c] = float32(mean), weight[c]*float32(n.inverse[group])
			n.Shift[c] = bias[c] - n.Scale[c]*n.Centre[c]
		}
	}
}

// setSlope takes an image's Σdz and Σdz·(x − Centre), and leaves its gradients of the bias and the weight in their place.
func (g *groupNorm) setSlope(image int, sums []float32) {
	n, count := g.images[image], float64(g.pixels()*g.width)
	for group, inverse := range n.inverse {
		first, end := group*g.width, (group+1)*g.width
		var dz, dzx float64
		for c := first; c < end; c++ {
			dz, dzx = dz+float64(n.Scale[c]*sums[c]), dzx+float64(n.Scale[c]*sums[g.C+c])
		}
		slope := -dzx * inverse * inverse / count
		for c := first; c < end; c++ {
			n.Slope[c], n.Offset[c] = float32(slope), float32(-dz/count-slope*float64(n.Centre[c]))
			sums[g.C+c] *= float32(inverse)
		}
	}
}

// groupAffine is an affine whose coefficients are each image's own. An image goes through all passes while it is in the cache.
type groupAffine struct{ *affine }

func (l groupAffine) forward(p *Pass) {
	l.group.begin(p)
	l.split = split{p.N * l.y.pixels(), p.N}
	l.sums.reset(p.N, l.y.C)
	kernel.Each(l.engine, p.N, l.affine, func(l *affine, i int) {
		centre, col := l.group.images[i].Centre, 0
		sum, squares := l.sums.rows(i)
		for _, x := range l.inputs {
			copy(centre[col:], x.sample(i))
			l.engine.Run(kernel.Moments, x.pixels(), x.C, sum.From(0, col), squares.From(0, col), x.rows().From(i*x.pixels(), 0), kernel.Row(centre[col:]))
			col += x.C
		}
		l.group.setScale(i, l.sums.part(i))
		l.stripes(i, (*affine).activate)
	})
}

func (l groupAffine) backward(p *Pass) {
	l.sums.reset(p.N, l.y.C)
	kernel.Each(l.engine, p.N, l.affine, func(l *affine, i int) {
		l.stripes(i, (*affine).deactivate)
		l.group.setSlope(i, l.sums.part(i))
		l.stripes(i, (*affine).normGradient)
	})
	l.sums.give(p, l.group.bias, l.group.weight)
}

// groupPool is normPool with GroupNorm.
type groupPool struct {
	pooling
	*groupNorm
}

func (l *groupPool) forward(p *Pass) {
	l.begin(p)
	l.sums.reset(p.N, l.x.C)
	kernel.Each(l.engine, p.N, l, func(l *groupPool, i int) {
		n := l.images[i]
		copy(n.Centre, l.x.sample(i))
		n.Moments(l.sums.part(i), l.input(i))
		l.setScale(i, l.sums.part(i))
		n.Pool(l.output(i), l.input(i))
	})
}

func (l *groupPool) backward(p *Pass) {
	kernel.Each(l.engine, p.N, l, func(l *groupPool, i int) {
		l.images[i].GradientSums(l.sums.part(i), l.input(i), l.dy(i))
		if l.setSlope(i, l.sums.part(i)); l.x.grad != nil {
			l.unpool(l.images[i].Norm, i)
		}
	})
	l.sums.give(p, l.bias, l.weight)
}
