package onnx

import (
	"fmt"
	"math"
	"slices"

	"consilium/model/internal/kernel"
	"consilium/model/internal/nn"
	"consilium/model/internal/weights"
)

// This file has the methods of nn.Tracer.

// window slides a square over x, with an operator that gives so many channels.
func (g *graph) window(operator string, x value, channels, size, stride, pad int, more []string, attributes ...attribute) value {
	side := func(in int) int { return (in+2*pad-size)/stride + 1 }
	attributes = append(attributes,
		attribute{"kernel_shape", []int{size, size}}, attribute{"strides", []int{stride, stride}}, attribute{"pads", []int{pad, pad, pad, pad}})
	return value{g.node(operator, append([]string{g.as(planes, x)}, more...), attributes...), nn.Shape{H: side(x.H), W: side(x.W), C: channels}, planes}
}

func (g *graph) Conv(x value, weight nn.Param, stride, pad int) value {
	out, size, in := weight.Dims[0], weight.Dims[1], weight.Dims[3]
	return g.window("Conv", x, out, size, stride, pad, []string{g.param(weight)}, attribute{"group", x.C / in})
}

func (g *graph) MaxPool(x value, size, pad int) value {
	return g.window("MaxPool", x, x.C, size, 2, pad, nil)
}

func (g *graph) MeanPool(x value, size int) value {
	return g.window("AveragePool", x, x.C, size, 2, 0, nil)
}

func (g *graph) AveragePool(x value) value {
	pixel := nn.Shape{H: 1, W: 1, C: x.C}
	if x.layout == planes {
		return value{g.op("GlobalAveragePool", x.name), pixel, planes}
	}
	return value{g.node("ReduceMean", []string{x.name}, attribute{"axes", []int{1}}), pixel, tokens}
}

func (g *graph) Linear(x value, weight nn.Param) value {
	out, in := weight.Dims[0], weight.Dims[1]
	transposed := weights.Transposed(weight.Of(g.state), out, in)
	return value{g.op("MatMul", g.as(tokens, x), g.floats(weight.Name+".T", transposed, in, out)), nn.Shape{H: x.H, W: x.W, C: out}, tokens}
}

func (g *graph) Scale(x value, by nn.Param) value {
	return x.like(g.op("Mul", x.name, g.byChannel(by, x)))
}
func (g *graph) Shift(x value, by nn.Param) value {
	return x.like(g.op("Add", x.name, g.byChannel(by, x)))
}
func (g *graph) Add(x, y value) value { return x.like(g.op("Add", x.name, g.as(x.layout, y))) }
func (g *graph) Gate(x, factors value) value {
	return x.like(g.op("Mul", x.name, g.as(x.layout, factors)))
}

func (g *graph) BatchNorm(x value, weight, bias, mean, variance nn.Param, epsilon float32) value {
	variances := slices.Clone(variance.Of(g.state))
	for i, v := range variances {
		variances[i] = max(v, 0) // a compressed update can take one below zero
	}
	inputs := []string{g.as(planes, x), g.param(weight), g.param(bias), g.param(mean), g.floats(variance.Name, variances, x.C)}
	return value{g.node("BatchNormalization", inputs, attribute{"epsilon", epsilon}), x.Shape, planes}
}

// GroupNorm takes each group for an instance, as the operator set has no GroupNormalization.
func (g *graph) GroupNorm(x value, groups int, epsilon float32) value {
	ones, zeros := g.floats(g.newName("ones"), slices.Repeat([]float32{1}, groups), groups), g.floats(g.newName("zeros"), make([]float32, groups), groups)
	normal := g.node("InstanceNormalization", []string{g.reshape(g.as(planes, x), 0, groups, x.Len()/groups), ones, zeros}, attribute{"epsilon", epsilon})
	return value{g.reshape(normal, 0, x.C, x.H, x.W), x.Shape, planes}
}

func (g *graph) LayerNorm(x value, weight, bias nn.Param, epsilon float32) value {
	return value{g.node("LayerNormalization", []string{g.as(tokens, x), g.param(weight), g.param(bias)}, attribute{"epsilon", epsilon}), x.Shape, tokens}
}

func (g *graph) Activate(x value, activation kernel.Activation) value {
	switch activation {
	case kernel.Identity:
		return x
	case kernel.ReLU:
		return x.like(g.op("Relu", x.name))
	case kernel.Sigmoid:
		return x.like(g.op("Sigmoid", x.name))
	case kernel.SiLU:
		return x.like(g.op("Mul", x.name, g.op("Sigmoid", x.name)))
	case kernel.HardSigmoid:
		return x.like(g.node("HardSigmoid", []string{x.name}, attribute{"alpha", float32(1. / 6)}))
	case kernel.HardSwish:
		return x.like(g.op("HardSwish", x.name))
	case kernel.GELU: // in the form that runtimes know, and fuse
		twiceCDF := g.op("Add", g.op("Erf", g.op("Div", x.name, g.scalar(math.Sqrt2))), g.scalar(1))
		return x.like(g.op("Mul", g.op("Mul", x.name, twiceCDF), g.scalar(0.5)))
	}
	panic(fmt.Sprintf("no classifier has the activation %d", activation))
}

func (g *graph) Concat(inputs ...value) value {
	out, names := inputs[0], []string{inputs[0].name}
	for _, x := range inputs[1:] {
		out.C, names = out.C+x.C, append(names, g.as(out.layout, x))
	}
	return out.like(g.node("Concat", names, attribute{"axis", map[layout]int{planes: 1, tokens: 2}[out.layout]}))
}

func (g *graph) Gather(x value, out nn.Shape, from []int) value {
	source, from := g.as(tokens, x), slices.Clone(from)
	if slices.Min(from) < 0 {
		source = g.padTokens(source, 1, 0)
		for i, pixel := range from {
			from[i] = max(pixel+1, 0)
		}
	}
	return value{g.reshape(g.node("Gather", []string{source, g.ints(from...)}, attribute{"axis", 1}), 0, out.H*out.W, out.C), out, tokens}
}

// Tokens adds the class token to the first place, which saves repeating it for each image.
func (g *graph) Tokens(x value, class, places nn.Param) value {
	embedding := slices.Clone(places.Of(g.state))
	for c, v := range class.Of(g.state) {
		embedding[c] += v
	}
	sum := g.op("Add", g.padTokens(g.as(tokens, x), 1, 0), g.floats(places.Name+"+class", embedding, places.Dims...))
	return value{sum, nn.Shape{H: 1, W: 1 + x.H*x.W, C: x.C}, tokens}
}

func (g *graph) Attention(qkv value, heads int, table nn.Param, entries []int, mask []float32) value {
	windows, count, width := qkv.H, qkv.W, qkv.C/3
	all := g.reshape(g.as(tokens, qkv), 0, windows, count, 3*heads, width/heads)
	part := func(i int, order ...int) string {
		return g.transpose(g.op("Slice", all, g.ints(i*heads), g.ints((i+1)*heads), g.ints(3)), order...)
	}
	queries := g.op("Mul", part(0, 0, 1, 3, 2, 4), g.scalar(float32(1/math.Sqrt(float64(width/heads)))))
	scores := g.op("MatMul", queries, part(1, 0, 1, 3, 4, 2)) // [N, window, head, query, key]
	if entries != nil {
		bias := make([]float32, len(entries))
		for i, entry := range entries {
			bias[i] = table.Of(g.state)[entry]
		}
		scores = g.op("Add", scores, g.floats(g.newName("position_bias"), bias, heads, count, count))
	}
	if mask != nil {
		scores = g.op("Add", scores, g.floats(g.newName("mask"), mask, windows, 1, count, count))
	}
	attended := g.transpose(g.op("MatMul", g.op("Softmax", scores), part(2, 0, 1, 3, 2, 4)), 0, 1, 3, 2, 4)
	return value{g.reshape(attended, 0, windows*count, width), nn.Shape{H: windows, W: count, C: width}, tokens}
}

func (g *graph) Dropout(x value, _ float32) value { return x }

func (g *graph) Features(x value) value {
	if !g.pooled {
		return x
	}
	return x.like(g.node("ReduceMax", []string{x.name}, attribute{"axes", []int{0}}))
}
