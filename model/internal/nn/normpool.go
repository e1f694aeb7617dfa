package nn

import "consilium/model/internal/kernel"

// pooling is what NormPool has with either kind of normalisation.
type pooling struct {
	x, y *Value
	sums sums
}

type normPool struct {
	pooling
	*batchNorm
	engine *kernel.Engine
}

// NormPool adds normalisation, ReLU and 2×2 max-pooling, fused so that the full-size map is never
// written again, and offers that map for heat maps. An odd last row or column is left out of
// the pooling. Nothing else may read x.
func (n *Network) NormPool(name string, x *Value) *Value {
	ends := pooling{x: x, y: &Value{Shape: Shape{x.H / 2, x.W / 2, x.C}}}
	s := step{in: []*Value{x}, keeps: []*Value{x}, recycles: x, params: true}
	var normOf func(image int) *kernel.Norm
	if n.Normalisation == GroupNorm {
		l := &groupPool{ends, n.newGroupNorm(name, x.Shape)}
		s.layer, normOf = l, func(i int) *kernel.Norm { return l.images[i].Norm }
	} else {
		l := &normPool{ends, n.newBatchNorm(name, x.Shape), n.engine}
		s.layer, normOf = l, func(int) *kernel.Norm { return l.Norm }
	}
	n.offerMap(mapSource{x.Shape, ends.y, func(a, da []float32, i int) { normOf(i).Unpooled(a, da, ends.input(i), ends.dy(i)) }})
	return n.add(s, ends.y)
}

func (l *normPool) forward(p *Pass) {
	if l.measures(p, l.x.Shape) {
		copy(l.Centre, l.x.sample(0))
		sum, squares := l.total(p, func(l *normPool, i int) { l.Moments(l.sums.part(i), l.input(i)) })
		l.useBatch(p, 0, l.x, sum, squares)
		l.setScale(p)
	} else {
		l.useRunning(p)
	}
	kernel.Each(l.engine, p.N, l, func(l *normPool, i int) { l.Pool(l.output(i), l.input(i)) })
}

func (l *normPool) backward(p *Pass) {
	l.total(p, func(l *normPool, i int) { l.GradientSums(l.sums.part(i), l.input(i), l.dy(i)) })
	l.setSlope(p, l.x.Shape, &l.sums)
	if l.x.grad != nil {
		kernel.Each(l.engine, p.N, l, func(l *normPool, i int) { l.unpool(l.Norm, i) })
	}
}

func (l *normPool) total(p *Pass, perImage func(*normPool, int)) (first, second []float64) {
	l.sums.reset(p.N, l.x.C)
	kernel.Each(l.engine, p.N, l, perImage)
	return l.sums.total()
}

func (l *pooling) input(i int) []float32  { return l.x.data[i*l.x.Len():][:l.x.Len()] }
func (l *pooling) output(i int) []float32 { return l.y.data[i*l.y.Len():] }
func (l *pooling) dy(i int) []float32     { return l.y.grad[i*l.y.Len():] }

func (l *pooling) unpool(n *kernel.Norm, i int) {
	dx := l.x.grad[i*l.x.Len():]
	copy(dx, l.input(i)) // which costs nothing where they are one
	n.Gradient(dx, l.dy(i))
}
