package nn

import (
	"bytes"
	"cmp"
	"math"

	"consilium/model/floats"
	"consilium/model/internal/kernel"
)

// PyTorch's defaults for BatchNorm.
const (
	normEpsilon  = 1e-5
	normMomentum = 0.1
)

// batchNorm turns sums over a batch into each channel's coefficients.
type batchNorm struct {
	*kernel.Norm
	weight, bias, mean, variance Param
	inverse                      []float64 // 1/σ
	source                       []byte    // the four tensors, if the coefficients come from their running statistics
}

func (n *Network) newBatchNorm(name string, in Shape) *batchNorm {
	dims, fixed := []int{in.C}, n.Normalisation == FixedNorm
	return &batchNorm{
		Norm: n.engine.NewNorm(in.H, in.W, in.C), inverse: make([]float64, in.C),
		weight:   n.declare(Param{Name: name + ".weight", Dims: dims, fill: 1}),
		bias:     n.declare(Param{Name: name + ".bias", Dims: dims}),
		mean:     n.declare(Param{Name: name + ".running_mean", Dims: dims, Statistic: true, Frozen: fixed}),
		variance: n.declare(Param{Name: name + ".running_var", Dims: dims, Statistic: true, Frozen: fixed, fill: 1}),
	}
}

// measures reports whether the pass uses the batch's statistics. One value has none.
func (b *batchNorm) measures(p *Pass, in Shape) bool {
	return p.Training && !b.mean.Frozen && p.N*in.pixels() > 1
}

// sample is a real pixel, which is near enough to the mean for squares about it not to cancel.
func (v *Value) sample(image int) []float32 {
	return v.data[image*v.Len()+(v.H/2*v.W+v.W/2)*v.C:][:v.C]
}

// useBatch takes some channels' sums about the centre, and moves their running statistics.
func (b *batchNorm) useBatch(p *Pass, first int, v *Value, sum, squares []float64) {
	b.source = b.source[:0]
	count, centre := float64(p.N*v.pixels()), v.sample(0)
	runningMean, runningVariance := b.mean.Of(p.State), b.variance.Of(p.State)
	momentum := cmp.Or(p.Momentum, normMomentum)
	for i := range sum {
		c, offset := first+i, sum[i]/count
		variance := max(squares[i]/count-offset*offset, 0)
		b.Centre[c], b.inverse[c] = centre[i]+float32(offset), 1/math.Sqrt(variance+normEpsilon)
		runningMean[c] += momentum * (b.Centre[c] - runningMean[c])
		runningVariance[c] += momentum * (float32(variance*count/(count-1)) - runningVariance[c])
	}
}

// useRunning also sets the scale. Its roots would take a thirtieth of a mobile network's time, so it keeps them while it can.
func (b *batchNorm) useRunning(p *Pass) {
	source := floats.Bytes(p.State[b.weight.Offset : b.variance.Offset+b.variance.Len])
	if bytes.Equal(source, b.source) {
		return
	}
	b.source = append(b.source[:0], source...)
	copy(b.Centre, b.mean.Of(p.State))
	for c, v := range b.variance.Of(p.State) {
		b.inverse[c] = 1 / math.Sqrt(float64(max(v, 0))+normEpsilon)
	}
	b.setScale(p)
}

func (b *batchNorm) setScale(p *Pass) {
	bias := b.bias.Of(p.State)
	for c, w := range b.weight.Of(p.State) {
		b.Scale[c] = w * float32(b.inverse[c])
		b.Shift[c] = bias[c] - b.Scale[c]*b.Centre[c]
	}
}

// setSlope takes the totals of Σdz and Σdz·(x − Centre), and also gives the parameters their gradients.
func (b *batchNorm) setSlope(p *Pass, in Shape, s *sums) {
	dz, dzx := s.totals[:in.C], s.totals[in.C:]
	count, measured := float64(p.N*in.pixels()), b.measures(p, in)
	dWeight, dBias := p.gradient(b.weight), p.gradient(b.bias)
	for c, inverse := range b.inverse {
		if dWeight != nil {
			dWeight[c], dBias[c] = float32(dzx[c]*inverse), float32(dz[c])
		}
		var slope, offset float64
		if measured { // then the mean and the variance depend on x too
			share := float64(b.Scale[c]) / count
			slope = -share * inverse * inverse * dzx[c]
			offset = -share*dz[c] - slope*float64(b.Centre[c])
		}
		b.Slope[c], b.Offset[c] = float32(slope), float32(offset)
	}
	if p.imageGradients(b.weight).Data == nil {
		return
	}
	if measured {
		panic("an image has no gradient of its own where BatchNorm measures the batch")
	}
	for i := range p.N {
		for c, inverse := range b.inverse {
			s.part(i)[in.C+c] *= float32(inverse)
		}
	}
	s.give(p, b.bias, b.weight)
}
