package zoo

import (
	"fmt"

	"consilium/model/internal/kernel"
	"consilium/model/internal/nn"
)

// A residualBlock is the sizes of its convolutions. The last one is wider by the expansion.
type residualBlock struct {
	sizes              []int
	strided, expansion int
}

var (
	basicBlock = residualBlock{[]int{3, 3}, 0, 1}
	bottleneck = residualBlock{[]int{1, 3, 1}, 1, 4}
)

func (b builder) stem(conv, norm string, x *nn.Value) *nn.Value {
	b.stage(0)
	return b.MaxPool(b.Norm(norm, kernel.ReLU, nil, b.Conv(conv, x, 64, 7, 2, 3)))
}

func resnet(block residualBlock, depths ...int) func(builder, *nn.Value) *nn.Value {
	return func(b builder, x *nn.Value) *nn.Value { return b.AveragePool(b.resnetStages(x, block, depths...)) }
}

func (b builder) resnetStages(x *nn.Value, block residualBlock, depths ...int) *nn.Value {
	x = b.stem("conv1", "bn1", x)
	for stage, depth := range depths {
		b.stage(stage)
		for i := range depth {
			stride := 1
			if i == 0 && stage > 0 {
				stride = 2
			}
			x = block.add(b, fmt.Sprintf("layer%d.%d.", stage+1, i), x, 64<<stage, stride)
		}
		b.Map(x, x.H)
	}
	return x
}

func (r residualBlock) add(b builder, name string, x *nn.Value, width, stride int) *nn.Value {
	shortcut := x
	if stride > 1 || x.C != width*r.expansion {
		shortcut = b.Norm(name+"downsample.1", kernel.Identity, nil, b.Conv(name+"downsample.0", x, width*r.expansion, 1, stride, 0))
	}
	for i, size := range r.sizes {
		var residual *nn.Value
		channels, step := width, 1
		if i == r.strided {
			step = stride
		}
		if i == len(r.sizes)-1 {
			channels, residual = width*r.expansion, shortcut
		}
		x = b.Norm(fmt.Sprint(name, "bn", i+1), kernel.ReLU, residual, b.Conv(fmt.Sprint(name, "conv", i+1), x, channels, size, step, size/2))
	}
	b.Silence()
	return x
}

func densenet121(b builder, x *nn.Value) *nn.Value {
	const growth = 32
	x = b.stem("features.conv0", "features.norm0", x)
	for stage, depth := range []int{6, 12, 24, 16} {
		b.stage(stage)
		features := []*nn.Value{x} // never copied together: each Norm reads them where they lie
		for i := range depth {
			name := fmt.Sprintf("features.denseblock%d.denselayer%d.", stage+1, i+1)
			x = b.Conv(name+"conv1", b.Norm(name+"norm1", kernel.ReLU, nil, features...), 4*growth, 1, 1, 0)
			features = append(features, b.Conv(name+"conv2", b.Norm(name+"norm2", kernel.ReLU, nil, x), growth, 3, 1, 1))
		}
		if stage == Stages-1 {
			x = b.Norm("features.norm5", kernel.ReLU, nil, features...)
			b.Map(x, x.H)
			break
		}
		name := fmt.Sprintf("features.transition%d.", stage+1)
		x = b.Norm(name+"norm", kernel.ReLU, nil, features...)
		b.Map(x, x.H)
		// Pooling commutes with the convolution, and done first it saves three quarters of it.
		x = b.Conv(name+"conv", b.MeanPool(x), x.C/2, 1, 1, 0)
	}
	return b.AveragePool(x)
}
