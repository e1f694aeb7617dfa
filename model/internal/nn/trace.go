package nn

import (
	"fmt"

	"consilium/model/internal/kernel"
)

// A Tracer builds a network anew, from values of its own kind T.
type Tracer[T any] interface {
	// Conv is depthwise if the weight has fewer input channels than x.
	Conv(x T, weight Param, stride, pad int) T
	Linear(x T, weight Param) T
	// Scale and Shift take a value for each channel.
	Scale(x T, by Param) T
	Shift(x T, by Param) T
	BatchNorm(x T, weight, bias, mean, variance Param, epsilon float32) T
	// GroupNorm has no weight or bias of its own.
	GroupNorm(x T, groups int, epsilon float32) T
	LayerNorm(x T, weight, bias Param, epsilon float32) T
	Activate(x T, activation kernel.Activation) T
	Add(x, y T) T
	// MaxPool and MeanPool have a stride of two.
	MaxPool(x T, size, pad int) T
	MeanPool(x T, size int) T
	// Attention adds to its scores the table's entries [heads, query, key] and a mask [window, query, key], where they are not nil.
	Attention(qkv T, heads int, table Param, entries []int, mask []float32) T
	// Features is given the inputs of the last linear layer, and returns what that layer is to take.
	Features(x T) T

	// These are as a Network's.
	Dropout(x T, rate float32) T
	Gate(x, factors T) T
	Concat(inputs ...T) T
	AveragePool(x T) T
	Gather(x T, out Shape, from []int) T
	Tokens(x T, class, places Param) T
}

// Trace takes the input through a classifier's layers, and returns its logits.
func Trace[T any](n *Network, t Tracer[T], input T) T {
	values := []T{input}
	for i, s := range n.steps[1:] {
		var in []T
		for _, v := range s.in {
			in = append(in, values[v.number])
		}
		if 1+i == len(n.steps)-2 {
			in[0] = t.Features(in[0])
		}
		values = append(values, traceLayer(s.layer, t, in))
	}
	return values[len(values)-1]
}

func traceLayer[T any](layer layer, t Tracer[T], in []T) T {
	switch x := in[0]; l := layer.(type) {
	case *conv:
		if len(l.weight.Dims) == 2 {
			return t.Linear(x, l.weight)
		}
		return t.Conv(x, l.weight, l.stride, l.pad)
	case *affine:
		return traceAffine(l, t, in)
	case groupAffine:
		return traceAffine(l.affine, t, in)
	case *normPool:
		return t.MaxPool(t.Activate(traceBatchNorm(l.batchNorm, t, x), kernel.ReLU), 2, 0)
	case *groupPool:
		return t.MaxPool(t.Activate(traceGroupNorm(l.groupNorm, t, x), kernel.ReLU), 2, 0)
	case *layerNorm:
		return t.LayerNorm(x, l.weight, l.bias, l.epsilon)
	case *layerScale:
		return t.Add(t.Scale(x, l.gamma), in[1])
	case *gate:
		return t.Gate(x, in[1])
	case *dropout:
		return t.Dropout(x, l.rate)
	case *averagePool:
		return t.AveragePool(x)
	case *windowPool:
		if l.share.Data == nil {
			return t.MaxPool(x, l.size, l.pad)
		}
		return t.MeanPool(x, l.size)
	case *gather:
		return t.Gather(x, l.y.Shape, l.from)
	case *concat:
		return t.Concat(in...)
	case *tokens:
		return t.Tokens(x, l.class, l.places)
	case *attention:
		entries := make([]int, len(l.Bias))
		l.entries(func(score, entry int) { entries[score] = entry })
		return t.Attention(x, l.heads, l.table, byQuery(l, entries), byQuery(l, l.Mask))
	}
	panic(fmt.Sprintf("the layer %T cannot be traced", layer))
}

func traceAffine[T any](l *affine, t Tracer[T], in []T) T {
	x := in[0]
	if len(l.inputs) > 1 {
		x = t.Concat(in[:len(l.inputs)]...)
	}
	switch {
	case l.isBias():
		x = t.Shift(x, l.bias)
	case l.group != nil:
		x = traceGroupNorm(l.group, t, x)
	default:
		x = traceBatchNorm(l.norm, t, x)
	}
	if l.residual != nil {
		x = t.Add(x, in[len(l.inputs)])
	}
	return t.Activate(x, l.activation)
}

func traceBatchNorm[T any](b *batchNorm, t Tracer[T], x T) T {
	return t.BatchNorm(x, b.weight, b.bias, b.mean, b.variance, normEpsilon)
}

func traceGroupNorm[T any](g *groupNorm, t Tracer[T], x T) T {
	return t.Shift(t.Scale(t.GroupNorm(x, g.C/g.width, normEpsilon), g.weight), g.bias)
}

// byQuery turns the kernel's squares of scores, which are [key, padded query], into [query, key].
func byQuery[V any](l *attention, squares []V) (scores []V) {
	tokens := l.qkv.W
	for ; len(squares) > 0; squares = squares[tokens*l.Padded:] {
		for i := range tokens * tokens {
			scores = append(scores, squares[i%tokens*l.Padded+i/tokens])
		}
	}
	return scores
}
