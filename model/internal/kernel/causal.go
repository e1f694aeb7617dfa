package kernel

import (
	"math"
	"slices"
)

// unseen is the score of a key that lies ahead of its query.
const unseen = -1e30

// Causal is Attention for sequences of any lengths that lie back to back, in which no token sees a later one.
type Causal struct {
	longest   *Attention
	sequences []Attention
}

// NewCausal is for sequences of up to this many tokens.
func (e *Engine) NewCausal(tokens, heads, channels int) *Causal {
	a := e.NewAttention(1, tokens, heads, channels)
	a.causal = Rows{make([]float32, tokens*a.Padded), a.Padded}
	for key := range tokens {
		for query := range key {
			a.causal.Data[key*a.Padded+query] = unseen
		}
	}
	return &Causal{longest: a}
}

// Forward sets y.
func (c *Causal) Forward(y, qkv []float32, lengths []int) { c.run(y, qkv, nil, lengths) }

// Backward sets dQKV.
func (c *Causal) Backward(dQKV, dy, qkv []float32, lengths []int) { c.run(dy, qkv, dQKV, lengths) }

func (c *Causal) run(y, qkv, dQKV []float32, lengths []int) {
	c.sequences = c.sequences[:0]
	at := 0
	for _, tokens := range lengths {
		a := *c.longest
		a.tokens, a.Padded, a.y, a.qkv = tokens, ceilDiv(tokens, lineFloats)*lineFloats, y[at:], qkv[3*at:]
		if dQKV != nil {
			a.dQKV = dQKV[3*at:]
		}
		c.sequences, at = append(c.sequences, a), at+tokens*a.heads*a.width
	}
	eachWith(c.longest.e, len(lengths)*c.longest.heads, c, func(c *Causal, w *worker, task int) {
		c.sequences[task/c.longest.heads].attend(w, task%c.longest.heads)
	})
}

// A Past holds one head's keys and values for the tokens of a sequence so far.
type Past struct {
	keys   []float32 // by blocks of lineFloats tokens, each [width][lineFloats]
	values []float32 // [token][width]
	scores []float32 // scratch
}

// Clone lets a sequence go on in two ways.
func (p Past) Clone() Past { return Past{keys: slices.Clone(p.keys), values: slices.Clone(p.values)} }

// Attend appends a token's key and value to the past, and sets y to what its query draws from it.
// Calls for different pasts may run in parallel.
func (e *Engine) Attend(y, query, key, value []float32, p *Past) {
	width := len(y)
	last := len(p.values) / width
	if last%lineFloats == 0 {
		p.keys = append(p.keys, make([]float32, width*lineFloats)...)
	}
	for i, v := range key[:width] {
		p.keys[(last/lineFloats*width+i)*lineFloats+last%lineFloats] = v
	}
	p.values = append(p.values, value[:width]...)
	scores := Resize(&p.scores, len(p.keys)/width)
	for first := 0; first <= last; first += lineFloats {
		e.isa.multiply(&product{a: query, b: p.keys[first*width:], c: scores[first:], m: 1, n: lineFloats, k: width, aCol: 1, bRow: lineFloats})
	}
	for i := last + 1; i < len(scores); i++ {
		scores[i] = unseen
	}
	e.scale(scores, float32(1/math.Sqrt(float64(width))))
	e.Softmax(scores, 1)
	e.isa.multiply(&product{a: scores, b: p.values, c: y, m: 1, n: width, k: last + 1, aCol: 1, bRow: width})
}

func (e *Engine) scale(row []float32, by float32) {
	e.Run(Scale, 1, len(row), Row(row), Row(row), Row([]float32{by}))
}

// Softmax turns logits into shares of a total, and returns log Σ exp(logit). Calls may run in parallel.
func (e *Engine) Softmax(row []float32, total float32) (logSum float64) {
	whole, top := len(row)/lineFloats, row[0]
	if whole > 0 {
		tops := [lineFloats]float32(row)
		e.Run(Max, whole, lineFloats, Row(tops[:]), Row(tops[:]), Rows{row, lineFloats})
		top = slices.Max(tops[:])
	}
	for _, v := range row[whole*lineFloats:] {
		top = max(top, v)
	}
	topAndSum := []float32{top, 0}
	e.Run(rowExponentials, 1, len(row), Row(row), Row(topAndSum), Row(topAndSum[1:]))
	e.scale(row, total/topAndSum[1])
	return float64(top) + math.Log(float64(topAndSum[1]))
}
