package nn

import (
	"math"

	"consilium/model/kernel"
)

// PyTorch's defaults for BatchNorm.
const (
	normEpsilon  = 1e-5
	normMomentum = 0.1
)

type normPool struct {
	engine                       *kernel.Engine
	norm                         *kernel.Norm
	in, out                      Shape
	weight, bias, mean, variance Param

	x, y, dy []float32
	sums     []float32 // [image][2][channel]
	totals   []float64 // [2][channel]
	inverse  []float64 // 1/σ of each channel
}

// NormPool appends BatchNorm, ReLU and 2×2 max-pooling, fused so that the full-size
// map is never written again. An odd last row or column is left out of the pooling.
func (n *Network) NormPool(name string) {
	in, dims := n.out, []int{n.out.C}
	n.out = Shape{in.H / 2, in.W / 2, in.C}
	n.layers = append(n.layers, &normPool{
		engine: n.engine, norm: n.engine.NewNorm(in.H, in.W, in.C), in: in, out: n.out,
		weight:   n.declare(Param{Name: name + ".weight", Dims: dims, fill: 1}),
		bias:     n.declare(Param{Name: name + ".bias", Dims: dims}),
		mean:     n.declare(Param{Name: name + ".running_mean", Dims: dims, Statistic: true}),
		variance: n.declare(Param{Name: name + ".running_var", Dims: dims, Statistic: true, fill: 1}),
		totals:   make([]float64, 2*in.C), inverse: make([]float64, in.C),
	})
}

func (l *normPool) forward(p *Pass, x []float32) []float32 {
	l.x = x
	if p.Training {
		l.measure(p)
	} else {
		copy(l.norm.Centre, l.mean.Of(p.State))
		for c, v := range l.variance.Of(p.State) {
			l.inverse[c] = 1 / math.Sqrt(float64(max(v, 0))+normEpsilon)
		}
	}
	bias := l.bias.Of(p.State)
	for c, w := range l.weight.Of(p.State) {
		l.norm.Scale[c] = w * float32(l.inverse[c])
		l.norm.Shift[c] = bias[c] - l.norm.Scale[c]*l.norm.Centre[c]
	}
	kernel.Resize(&l.y, p.N*l.out.Len())
	kernel.Each(l.engine, p.N, l, (*normPool).pool)
	return l.y
}

// measure sets Centre and inverse from the batch, and moves the running statistics.
func (l *normPool) measure(p *Pass) {
	// Any real pixel is near enough to the mean for the squares not to cancel.
	copy(l.norm.Centre, l.x[(l.in.H/2*l.in.W+l.in.W/2)*l.in.C:])
	sum, squares := l.total(p, (*normPool).moments)
	count := float64(p.N * l.in.H * l.in.W)
	runningMean, runningVariance := l.mean.Of(p.State), l.variance.Of(p.State)
	for c := range l.in.C {
		offset := sum[c] / count
		variance := max(squares[c]/count-offset*offset, 0)
		l.norm.Centre[c] += float32(offset)
		l.inverse[c] = 1 / math.Sqrt(variance+normEpsilon)
		runningMean[c] += normMomentum * (l.norm.Centre[c] - runningMean[c])
		runningVariance[c] += normMomentum * (float32(variance*count/(count-1)) - runningVariance[c])
	}
}

func (l *normPool) backward(p *Pass, dy []float32) []float32 {
	l.dy = dy
	dz, dzx := l.total(p, (*normPool).gradientSums)
	count := float64(p.N * l.in.H * l.in.W)
	dWeight, dBias := l.weight.Of(p.Grad), l.bias.Of(p.Grad)
	for c, inverse := range l.inverse {
		if p.Grad != nil {
			dWeight[c], dBias[c] = float32(dzx[c]*inverse), float32(dz[c])
		}
		var slope, offset float64
		if p.Training { // then the mean and the variance depend on x too
			share := float64(l.norm.Scale[c]) / count
			slope = -share * inverse * inverse * dzx[c]
			offset = -share*dz[c] - slope*float64(l.norm.Centre[c])
		}
		l.norm.Slope[c], l.norm.Offset[c] = float32(slope), float32(offset)
	}
	kernel.Each(l.engine, p.N, l, (*normPool).gradient)
	return l.x
}

// total adds up, in the images' order, the two sums per channel that perImage leaves.
func (l *normPool) total(p *Pass, perImage func(*normPool, int)) (first, second []float64) {
	kernel.Resize(&l.sums, p.N*len(l.totals))
	kernel.Each(l.engine, p.N, l, perImage)
	clear(l.totals)
	for i := range p.N {
		for c, v := range l.sumsOf(i) {
			l.totals[c] += float64(v)
		}
	}
	return l.totals[:l.in.C], l.totals[l.in.C:]
}

func (l *normPool) sumsOf(i int) []float32 { return l.sums[i*len(l.totals):][:len(l.totals)] }
func (l *normPool) input(i int) []float32  { return l.x[i*l.in.Len():] }

func (l *normPool) moments(i int)  { l.norm.Moments(l.sumsOf(i), l.input(i)) }
func (l *normPool) pool(i int)     { l.norm.Pool(l.y[i*l.out.Len():], l.input(i)) }
func (l *normPool) gradient(i int) { l.norm.Gradient(l.input(i), l.dy[i*l.out.Len():]) }

func (l *normPool) gradientSums(i int) {
	l.norm.GradientSums(l.sumsOf(i), l.input(i), l.dy[i*l.out.Len():])
}
