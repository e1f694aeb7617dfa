package nn

import "consilium/model/kernel"

type normPool struct {
	*batchNorm
	engine *kernel.Engine
	x, y   *Value
	sums   sums
}

// NormPool adds BatchNorm, ReLU and 2×2 max-pooling, fused so that the full-size map is never
// written again, and offers that map for heat maps. An odd last row or column is left out of
// the pooling. Nothing else may read x.
func (n *Network) NormPool(name string, x *Value) *Value {
	l := &normPool{batchNorm: n.newBatchNorm(name, x.Shape), engine: n.engine, x: x, y: &Value{Shape: Shape{x.H / 2, x.W / 2, x.C}}}
	n.offerMap(mapSource{x.Shape, l.y, func(a, da []float32, i int) { l.Unpooled(a, da, l.input(i), l.dy(i)) }})
	return n.add(step{layer: l, in: []*Value{x}, keeps: []*Value{x}, recycles: x, params: true}, l.y)
}

func (l *normPool) forward(p *Pass) {
	if l.measures(p, l.x.Shape) {
		copy(l.Centre, l.x.sample())
		sum, squares := l.total(p, (*normPool).moments)
		l.useBatch(p, 0, l.x, sum, squares)
	} else {
		l.useRunning(p)
	}
	l.setScale(p)
	kernel.Each(l.engine, p.N, l, (*normPool).pool)
}

func (l *normPool) backward(p *Pass) {
	dz, dzx := l.total(p, (*normPool).gradientSums)
	l.setSlope(p, l.x.Shape, dz, dzx)
	if l.x.grad != nil {
		kernel.Each(l.engine, p.N, l, (*normPool).gradient)
	}
}

func (l *normPool) total(p *Pass, perImage func(*normPool, int)) (first, second []float64) {
	l.sums.reset(p.N, l.x.C)
	kernel.Each(l.engine, p.N, l, perImage)
	return l.sums.total()
}

func (l *normPool) input(i int) []float32 { return l.x.data[i*l.x.Len():][:l.x.Len()] }
func (l *normPool) dy(i int) []float32    { return l.y.grad[i*l.y.Len():] }

func (l *normPool) moments(i int)      { l.Moments(l.sums.part(i), l.input(i)) }
func (l *normPool) pool(i int)         { l.Pool(l.y.data[i*l.y.Len():], l.input(i)) }
func (l *normPool) gradientSums(i int) { l.GradientSums(l.sums.part(i), l.input(i), l.dy(i)) }

func (l *normPool) gradient(i int) {
	dx := l.x.grad[i*l.x.Len():]
	copy(dx, l.input(i)) // which costs nothing where they are one
	l.Gradient(dx, l.dy(i))
}
