package device

import (
	"consilium/model/internal/kernel"
	"consilium/model/internal/nn"
)

// A Graph is a classifier's network, as a device is told it. Value 0 is the images, and layer i gives value i+1.
// All are channels last, and the last layer turns the features into logits.
type Graph struct {
	Input   [3]int   `json:"input"`
	Tensors []tensor `json:"tensors"`
	Layers  []layer  `json:"layers"`
	// Dropouts has the number of one image's values at each such layer.
	Dropouts []int `json:"dropouts"`

	rates []float32 // of the dropouts
	width int       // of the features
}

type tensor struct {
	Name  string `json:"name"`
	Shape []int  `json:"shape"`
	Kind  string `json:"kind"`
}

// A layer has the numbers of the values and the names of the tensors that it reads.
type layer struct {
	Op      string   `json:"op"`
	In      []int    `json:"in"`
	Tensors []string `json:"tensors,omitempty"`
	With    with     `json:"with,omitempty"`
}

type with = map[string]any

var activations = map[kernel.Activation]string{
	kernel.ReLU: "relu", kernel.Sigmoid: "sigmoid", kernel.SiLU: "silu", kernel.HardSigmoid: "hardsigmoid", kernel.HardSwish: "hardswish", kernel.GELU: "gelu",
}

// Describe traces a network that takes images of this shape.
func Describe(n *nn.Network, input nn.Shape) *Graph {
	params := n.Params()
	g := &Graph{Input: [3]int{input.H, input.W, input.C}, width: params[len(params)-2].Dims[1]}
	for _, p := range params {
		kind := "trained"
		if p.Frozen {
			kind = "fixed"
		} else if p.Statistic {
			kind = "statistic"
		}
		g.Tensors = append(g.Tensors, tensor{p.Name, p.Dims, kind})
	}
	nn.Trace[int](n, &tracer{Graph: g}, 0)
	return g
}

// A tracer is an nn.Tracer of the values' numbers.
type tracer struct {
	*Graph
	outputs int // of the last linear layer so far
}

func (t *tracer) add(op string, settings with, in []int, params ...nn.Param) int {
	l := layer{Op: op, In: in, With: settings}
	for _, p := range params {
		l.Tensors = append(l.Tensors, p.Name)
	}
	t.Layers = append(t.Layers, l)
	return len(t.Layers)
}

func (t *tracer) Conv(x int, weight nn.Param, stride, pad int) int {
	return t.add("conv", with{"stride": stride, "pad": pad}, []int{x}, weight)
}

func (t *tracer) Linear(x int, weight nn.Param) int {
	t.outputs = weight.Dims[0]
	return t.add("linear", nil, []int{x}, weight)
}

// Scale joins a GroupNorm as its weight.
func (t *tracer) Scale(x int, by nn.Param) int {
	if t.Layers[x-1].Op == "group_norm" {
		return t.Shift(x, by)
	}
	return t.add("scale", nil, []int{x}, by)
}

// Shift joins the layer before it as its bias, which mixed precision then adds in the same pass.
func (t *tracer) Shift(x int, by nn.Param) int {
	t.Layers[x-1].Tensors = append(t.Layers[x-1].Tensors, by.Name)
	return x
}

func (t *tracer) BatchNorm(x int, weight, bias, mean, variance nn.Param, epsilon float32) int {
	return t.add("batch_norm", with{"epsilon": epsilon, "measures": !mean.Frozen}, []int{x}, weight, bias, mean, variance)
}

func (t *tracer) GroupNorm(x, groups int, epsilon float32) int {
	return t.add("group_norm", with{"groups": groups, "epsilon": epsilon}, []int{x})
}

func (t *tracer) LayerNorm(x int, weight, bias nn.Param, epsilon float32) int {
	return t.add("layer_norm", with{"epsilon": epsilon}, []int{x}, weight, bias)
}

func (t *tracer) Activate(x int, activation kernel.Activation) int {
	if activation == kernel.Identity {
		return x
	}
	return t.add(activations[activation], nil, []int{x})
}

func (t *tracer) MaxPool(x, size, pad int) int {
	return t.add("max_pool", with{"size": size, "pad": pad}, []int{x})
}

func (t *tracer) MeanPool(x, size int) int { return t.add("mean_pool", with{"size": size}, []int{x}) }
func (t *tracer) AveragePool(x int) int    { return t.add("average_pool", nil, []int{x}) }
func (t *tracer) Add(x, y int) int         { return t.add("add", nil, []int{x, y}) }
func (t *tracer) Gate(x, factors int) int  { return t.add("scale", nil, []int{x, factors}) }
func (t *tracer) Concat(inputs ...int) int { return t.add("concat", nil, inputs) }
func (t *tracer) Features(x int) int       { return x }

// Dropout is only ever of a head's linear layer.
func (t *tracer) Dropout(x int, rate float32) int {
	t.Dropouts, t.rates = append(t.Dropouts, t.outputs), append(t.rates, rate)
	return t.add("dropout", nil, []int{x})
}

func (t *tracer) Gather(x int, out nn.Shape, from []int) int {
	return t.add("gather", with{"shape": []int{out.H, out.W, out.C}, "pixels": from}, []int{x})
}

func (t *tracer) Tokens(x int, class, places nn.Param) int {
	return t.add("tokens", nil, []int{x}, class, places)
}

func (t *tracer) Attention(qkv, heads int, table nn.Param, entries []int, mask []float32) int {
	if entries == nil {
		return t.add("attention", with{"heads": heads}, []int{qkv})
	}
	return t.add("attention", with{"heads": heads, "entries": entries, "mask": mask}, []int{qkv}, table)
}
