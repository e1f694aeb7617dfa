package zoo

import (
	"fmt"

	"consilium/model/internal/kernel"
	"consilium/model/internal/nn"
)

// An inverted block widens, convolves by channel, perhaps gates through a few squeezed channels, and narrows again.
type inverted struct {
	wide, size, stride, squeezed, out int
	activation                        kernel.Activation
}

// A squeeze is the activations inside and after the gate's two layers.
type squeeze struct{ inner, gate kernel.Activation }

func (b builder) invertedBlocks(x *nn.Value, s squeeze, groups [][]inverted) *nn.Value {
	stage := -1
	for group, blocks := range groups {
		for i, block := range blocks {
			stage += block.stride - 1 // so a stage has the side that a ResNet's has
			b.stage(max(stage, 0))
			x = block.add(b, fmt.Sprintf("blocks.%d.%d.", group, i), x, s)
		}
		b.Map(x, x.H)
	}
	return x
}

func (v inverted) add(b builder, name string, x *nn.Value, s squeeze) *nn.Value {
	var shortcut *nn.Value
	if v.stride == 1 && x.C == v.out {
		shortcut = x
	}
	narrow, norms := "conv_pw", []string{"bn1", "bn2", "bn3"}
	if v.wide != x.C {
		x = b.Norm(name+norms[0], v.activation, nil, b.Conv(name+"conv_pw", x, v.wide, 1, 1, 0))
		narrow, norms = "conv_pwl", norms[1:]
	}
	x = b.Norm(name+norms[0], v.activation, nil, b.Depthwise(name+"conv_dw", x, v.size, v.stride))
	if v.squeezed > 0 {
		squeezed := b.pointwise(name+"se.conv_reduce", b.AveragePool(x), v.squeezed, s.inner)
		x = b.Gate(x, b.pointwise(name+"se.conv_expand", squeezed, x.C, s.gate))
	}
	return b.Norm(name+norms[1], kernel.Identity, shortcut, b.Conv(name+narrow, x, v.out, 1, 1, 0))
}

func mobilenet(b builder, x *nn.Value) *nn.Value {
	const relu, swish = kernel.ReLU, kernel.HardSwish
	b.stage(0)
	x = b.Norm("bn1", swish, nil, b.Conv("conv_stem", x, 16, 3, 2, 1))
	x = b.invertedBlocks(x, squeeze{relu, kernel.HardSigmoid}, [][]inverted{
		{{16, 3, 1, 0, 16, relu}},
		{{64, 3, 2, 0, 24, relu}, {72, 3, 1, 0, 24, relu}},
		{{72, 5, 2, 24, 40, relu}, {120, 5, 1, 32, 40, relu}, {120, 5, 1, 32, 40, relu}},
		{{240, 3, 2, 0, 80, swish}, {200, 3, 1, 0, 80, swish}, {184, 3, 1, 0, 80, swish}, {184, 3, 1, 0, 80, swish}},
		{{480, 3, 1, 120, 112, swish}, {672, 3, 1, 168, 112, swish}},
		{{672, 5, 2, 168, 160, swish}, {960, 5, 1, 240, 160, swish}, {960, 5, 1, 240, 160, swish}},
	})
	x = b.Norm("blocks.6.0.bn1", swish, nil, b.Conv("blocks.6.0.conv", x, 960, 1, 1, 0))
	b.Map(x, x.H)
	return b.pointwise("conv_head", b.AveragePool(x), 1280, swish)
}

func efficientnet(b builder, x *nn.Value) *nn.Value {
	b.stage(0)
	x = b.Norm("bn1", kernel.SiLU, nil, b.Conv("conv_stem", x, 32, 3, 2, 1))
	var groups [][]inverted
	in := x.C
	for _, g := range []struct{ depth, expansion, size, stride, out int }{
		{1, 1, 3, 1, 16}, {2, 6, 3, 2, 24}, {2, 6, 5, 2, 40}, {3, 6, 3, 2, 80}, {3, 6, 5, 1, 112}, {4, 6, 5, 2, 192}, {1, 6, 3, 1, 320},
	} {
		blocks := make([]inverted, g.depth)
		for i := range blocks {
			blocks[i] = inverted{in * g.expansion, g.size, g.stride, in / 4, g.out, kernel.SiLU}
			in, g.stride = g.out, 1
		}
		groups = append(groups, blocks)
	}
	x = b.invertedBlocks(x, squeeze{kernel.SiLU, kernel.Sigmoid}, groups)
	x = b.Norm("bn2", kernel.SiLU, nil, b.Conv("conv_head", x, 1280, 1, 1, 0))
	b.Map(x, x.H)
	return b.AveragePool(x)
}
