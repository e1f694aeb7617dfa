package kernel

import (
	"math"
	"slices"
)

// windowParts is the most tasks among which one head's windows are shared.
const windowParts = 4

// Attention is multi-head self-attention within windows of tokens. A token's input is its queries,
// keys and values side by side. One head's scores exist at a time, and Backward computes them again.
// They lie [key][query], so that softmax runs down the columns and needs no sum across a vector.
type Attention struct {
	// Bias, if set, is added to the scores of each head, and Mask to those of each window.
	// Each of those has Tokens rows of Padded columns.
	Bias, Mask []float32
	Padded     int

	e                             *Engine
	windows, tokens, heads, width int // width is one head's
	parts, n                      int
	scale                         []float32 // 1/√width in every column
	y, qkv, dQKV, dBias           []float32 // y is also the gradient of y
	causal                        Rows      // in place of Mask, for every window
	weights                       []float32 // while MeanWeights gathers them
}

// NewAttention is for images of windows×tokens rows, with channels in each of the query, the key and the value.
func (e *Engine) NewAttention(windows, tokens, heads, channels int) *Attention {
	a := &Attention{e: e, windows: windows, tokens: tokens, heads: heads, width: channels / heads, parts: min(windows, windowParts)}
	a.Padded = ceilDiv(tokens, lineFloats) * lineFloats
	a.scale = slices.Repeat([]float32{float32(1 / math.Sqrt(float64(a.width)))}, a.Padded)
	return a
}

// Forward sets y for n images.
func (a *Attention) Forward(y, qkv []float32, n int) {
	a.y, a.qkv, a.dQKV, a.dBias, a.n = y, qkv, nil, nil, n
	eachWith(a.e, n*a.parts*a.heads, a, (*Attention).attend)
}

// Backward sets dQKV for the input of the last Forward. With bias, BiasGradient may follow.
func (a *Attention) Backward(dQKV, dy []float32, bias bool) {
	a.y, a.dQKV = dy, dQKV
	if bias {
		a.dBias = Resize(&a.e.scratch[0], a.n*a.parts*len(a.Bias))
	}
	eachWith(a.e, a.n*a.parts*a.heads, a, (*Attention).attend)
}

// BiasGradient sets dBias to that of some of the images.
func (a *Attention) BiasGradient(dBias []float32, first, images int) {
	clear(dBias)
	a.e.Run(Add, images*a.parts, len(a.Bias), Row(dBias), Row(dBias), Rows{a.dBias, len(a.Bias)}.From(first*a.parts, 0))
}

// MeanWeights is the mean over heads of what each query gives each key, in the first window of the last Forward.
func (a *Attention) MeanWeights() []float32 {
	weights := make([]float32, a.tokens*a.tokens)
	a.weights = weights
	for head := range a.heads {
		a.attend(a.e.pool.workers[0], head)
	}
	a.weights = nil
	return weights
}

// head is the working memory for one head in one window.
type head struct {
	*Attention
	q, k, v, dy Rows // [token][width]
	transposed  Rows // the queries or dy, [width][Padded]
	p, dp       Rows // [key][Padded]
	top, sum    Rows
}

func (a *Attention) attend(w *worker, task int) {
	memory := w.scratch(a.Padded * (5*a.width + 2*a.tokens + 2))
	take := func(rows, cols int) (taken Rows) {
		taken, memory = Rows{memory[:rows*cols], cols}, memory[rows*cols:]
		return taken
	}
	h := head{
		a, take(a.Padded, a.width), take(a.Padded, a.width), take(a.Padded, a.width), take(a.Padded, a.width),
		take(a.width, a.Padded), take(a.tokens, a.Padded), take(a.tokens, a.Padded), Row(take(1, a.Padded).Data), Row(take(1, a.Padded).Data),
	}
	clear(h.q.Data[a.tokens*a.width:])
	clear(h.dy.Data[a.tokens*a.width:])
	number, part, image := task%a.heads, task/a.heads%a.parts, task/(a.heads*a.parts)
	channels, square := a.heads*a.width, a.tokens*a.Padded
	bias, mask := Zeros(), Zeros()
	if a.Bias != nil {
		bias = Rows{a.Bias[number*square:], a.Padded}
	}
	if a.causal.Data != nil {
		mask = a.causal
	}
	var dBias []float32
	if a.dBias != nil {
		dBias = a.dBias[task*square:][:square]
		clear(dBias)
	}
	for window := part * a.windows / a.parts; window < (part+1)*a.windows/a.parts; window++ {
		if a.Mask != nil {
			mask = Rows{a.Mask[window*square:], a.Padded}
		}
		row, col := (image*a.windows+window)*a.tokens, number*a.width
		for i, dst := range [...]Rows{h.q, h.k, h.v} {
			a.e.Run(Copy, a.tokens, a.width, dst, Rows{a.qkv, 3 * channels}.From(row, i*channels+col))
		}
		h.softmax(bias, mask)
		for i := range a.weights {
			a.weights[i] += h.p.Data[i%a.tokens*a.Padded+i/a.tokens] / float32(a.heads)
		}
		if y := (Rows{a.y, channels}).From(row, col); a.dQKV == nil {
			h.mix(y, h.p, true, h.v)
		} else {
			h.backward(Rows{a.dQKV, 3 * channels}.From(row, col), dBias, y)
		}
	}
}

// compare sets dst[key][query] to the products of the rows of two matrices.
func (h *head) compare(dst, keys, queries Rows) {
	h.e.Transpose(h.transposed.Data, queries.Data, h.Padded, h.width)
	h.e.isa.multiply(&product{
		a: keys.Data, b: h.transposed.Data, c: dst.Data, m: h.tokens, n: h.Padded, k: h.width, aRow: h.width, aCol: 1, bRow: h.Padded, cRow: h.Padded,
	})
}

// mix sets a row of dst, for each key or else each query, to a weighted sum of the rows of src.
func (h *head) mix(dst, weights Rows, forQueries bool, src Rows) {
	p := product{
		a: weights.Data, b: src.Data, c: dst.Data, m: h.tokens, n: h.width, k: h.tokens, aRow: h.Padded, aCol: 1, bRow: h.width, cRow: dst.Stride,
	}
	if forQueries {
		p.aRow, p.aCol = 1, h.Padded
	}
	h.e.isa.multiply(&p)
}

func (h *head) softmax(bias, mask Rows) {
	h.compare(h.p, h.k, h.q)
	for i := range h.top.Data {
		h.top.Data[i], h.sum.Data[i] = -math.MaxFloat32, 0
	}
	h.e.Run(scores, h.tokens, h.Padded, h.p, h.top, Row(h.scale), bias, mask)
	h.e.Run(exponentials, h.tokens, h.Padded, h.p, h.top, h.sum)
	for i, sum := range h.sum.Data {
		h.sum.Data[i] = 1 / sum
	}
	h.e.Run(MultiplyAdd, h.tokens, h.Padded, h.p, h.p, h.sum, Zeros())
}

func (h *head) backward(dQKV Rows, dBias []float32, dy Rows) {
	channels := h.heads * h.width
	h.e.Run(Copy, h.tokens, h.width, h.dy, dy)
	h.mix(dQKV.From(0, 2*channels), h.p, false, h.dy)
	h.compare(h.dp, h.v, h.dy)
	clear(h.sum.Data)
	h.e.Run(MultiplyAdd, h.tokens, h.Padded, h.sum, h.p, h.dp, h.sum)
	h.e.Run(softmaxGradient, h.tokens, h.Padded, h.dp, h.p, h.sum, Row(h.scale))
	h.mix(dQKV, h.dp, true, h.k)
	h.mix(dQKV.From(0, channels), h.dp, false, h.q)
	if dBias != nil { // the bias is added after the scaling
		for i, scale := range h.scale {
			h.sum.Data[i] = 1 / scale
		}
		sum := Rows{dBias, h.Padded}
		h.e.Run(MultiplyAdd, h.tokens, h.Padded, sum, h.dp, h.sum, sum)
	}
}
