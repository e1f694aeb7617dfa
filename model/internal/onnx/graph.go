package onnx

import (
	"encoding/binary"
	"fmt"

	"consilium/model/internal/nn"
	"consilium/model/internal/weights"
)

// A graph collects nodes and their constants. It is an nn.Tracer.
type graph struct {
	state  []float32
	pooled bool

	nodes, initializers message
	names               int
}

// A layout is the order of a value's axes. ONNX convolves planes, and multiplies matrices along the last axis.
type layout int

const (
	planes layout = iota // [N, C, H, W]
	tokens               // [N, H·W, C]
)

type value struct {
	name string
	nn.Shape
	layout layout
}

// like is a value of v's shape and layout.
func (v value) like(name string) value { return value{name, v.Shape, v.layout} }

// as gives the name of x in a layout.
func (g *graph) as(l layout, x value) string {
	switch l {
	case x.layout:
		return x.name
	case tokens:
		return g.transpose(g.reshape(x.name, 0, x.C, x.H*x.W), 0, 2, 1)
	}
	return g.reshape(g.transpose(x.name, 0, 2, 1), 0, x.C, x.H, x.W)
}

func (g *graph) newName(kind string) string {
	g.names++
	return fmt.Sprintf("%s_%d", kind, g.names)
}

// node adds an operator, and returns the name of its output.
func (g *graph) node(operator string, inputs []string, attributes ...attribute) string {
	output := g.newName(operator)
	g.nodes = g.nodes.nested(graphNode, nodeProto(operator, inputs, output, attributes))
	return output
}

func (g *graph) op(operator string, inputs ...string) string { return g.node(operator, inputs) }

// reshape keeps a dimension that is given as zero.
func (g *graph) reshape(x string, dims ...int) string { return g.op("Reshape", x, g.ints(dims...)) }

func (g *graph) transpose(x string, order ...int) string {
	return g.node("Transpose", []string{x}, attribute{"perm", order})
}

// padTokens puts tokens of zeros before and after those of x.
func (g *graph) padTokens(x string, before, after int) string {
	return g.op("Pad", x, g.ints(0, before, 0, 0, after, 0))
}

func (g *graph) ints(values ...int) string {
	name, raw := g.newName("ints"), []byte{}
	for _, value := range values {
		raw = binary.LittleEndian.AppendUint64(raw, uint64(value))
	}
	g.initializers = g.initializers.nested(graphInitializer, tensorProto(name, int64Type, []int{len(values)}, raw))
	return name
}

func (g *graph) floats(name string, values []float32, dims ...int) string {
	g.initializers = g.initializers.nested(graphInitializer, tensorProto(name, floatType, dims, floatBytes(values)))
	return name
}

func (g *graph) scalar(value float32) string { return g.floats(g.newName("scalar"), []float32{value}) }

// param adds a parameter under its own name, in PyTorch's layout.
func (g *graph) param(p nn.Param) string {
	return g.floats(p.Name, weights.InFileOrder(p, p.Of(g.state)), weights.Shape(p)...)
}

// byChannel adds a parameter in the shape that broadcasts over x.
func (g *graph) byChannel(p nn.Param, x value) string {
	if x.layout == planes {
		return g.floats(p.Name, p.Of(g.state), p.Len, 1, 1)
	}
	return g.param(p)
}
