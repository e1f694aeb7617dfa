package nn

import "consilium/model/internal/kernel"

type tokens struct {
	unary
	class, places Param
}

// Tokens adds a vision transformer's input: a class token and then the pixels of x, each plus the embedding of its place.
func (n *Network) Tokens(class, places string, x *Value) *Value {
	l := &tokens{
		n.unary(x, Shape{1, 1 + x.pixels(), x.C}),
		n.declare(Param{Name: class, Dims: []int{1, 1, x.C}, fanIn: embeddingFanIn}),
		n.declare(Param{Name: places, Dims: []int{1, 1 + x.pixels(), x.C}, fanIn: embeddingFanIn}),
	}
	return n.add(step{layer: l, in: []*Value{x}, params: true}, l.y)
}

func (l *tokens) forward(p *Pass) {
	c, places := l.x.C, kernel.Rows{Data: l.places.Of(p.State), Stride: l.x.C}
	for i := range p.N {
		y := l.y.rows().From(i*l.y.W, 0)
		l.engine.Run(kernel.Add, 1, c, y, kernel.Row(l.class.Of(p.State)), places)
		l.engine.Run(kernel.Add, l.x.pixels(), c, y.From(1, 0), l.x.rows().From(i*l.x.pixels(), 0), places.From(1, 0))
	}
}

func (l *tokens) backward(p *Pass) {
	if dPlaces := p.gradient(l.places); dPlaces != nil {
		clear(dPlaces)
		l.engine.Run(kernel.Add, p.N, l.y.Len(), kernel.Row(dPlaces), kernel.Row(dPlaces), kernel.Rows{Data: l.y.grad, Stride: l.y.Len()})
		copy(p.gradient(l.class), dPlaces)
	}
	for i, rows := 0, p.imageGradients(l.places); i < p.N && rows.Data != nil; i++ {
		copy(rows.From(i, 0).Data[:l.places.Len], l.y.grad[i*l.y.Len():])
		copy(p.imageGradients(l.class).From(i, 0).Data[:l.class.Len], l.y.grad[i*l.y.Len():])
	}
	for i := 0; i < p.N && l.x.grad != nil; i++ {
		row := i * l.x.pixels()
		l.engine.Run(kernel.Add, l.x.pixels(), l.x.C, l.x.gradRows().From(row, 0), l.x.prior().From(row, 0), l.y.gradRows().From(i*l.y.W+1, 0))
	}
}

type attention struct {
	*kernel.Attention
	qkv, y      *Value
	heads, side int
	table       Param // empty if there is no bias
	dBias       []float32
}

// maskedScore is timm's.
const maskedScore = -100

func (n *Network) newAttention(qkv *Value, heads int) *attention {
	y := &Value{Shape: Shape{qkv.H, qkv.W, qkv.C / 3}}
	return &attention{Attention: n.engine.NewAttention(y.H, y.W, heads, y.C), qkv: qkv, y: y, heads: heads}
}

// Attention adds self-attention among the tokens in each row of qkv, which nothing else may read.
func (n *Network) Attention(qkv *Value, heads int) *Value {
	l := n.newAttention(qkv, heads)
	return n.add(step{layer: l, in: []*Value{qkv}, keeps: []*Value{qkv}}, l.y)
}

// WindowAttention is Attention for rows that are side×side windows, with a learned bias for each
// offset between two tokens. If regions is not nil, a token sees only those of its own region.
func (n *Network) WindowAttention(table string, qkv *Value, heads, side int, regions []int) *Value {
	l, tokens := n.newAttention(qkv, heads), qkv.W
	l.side, l.Bias = side, make([]float32, heads*tokens*l.Padded)
	l.table = n.declare(Param{Name: table, Dims: []int{(2*side - 1) * (2*side - 1), heads}, fanIn: embeddingFanIn})
	for key, region := range regions {
		row := make([]float32, l.Padded)
		for query, other := range regions[key/tokens*tokens:][:tokens] {
			if other != region {
				row[query] = maskedScore
			}
		}
		l.Mask = append(l.Mask, row...)
	}
	return n.add(step{layer: l, in: []*Value{qkv}, keeps: []*Value{qkv}, params: true}, l.y)
}

// entries visits each score of the bias, with its entry in the table.
func (l *attention) entries(visit func(score, entry int)) {
	side, tokens := l.side, l.side*l.side
	for key := range tokens {
		for query := range tokens {
			offset := (query/side-key/side+side-1)*(2*side-1) + query%side - key%side + side - 1
			for head := range l.heads {
				visit((head*tokens+key)*l.Padded+query, offset*l.heads+head)
			}
		}
	}
}

func (l *attention) pack(state []float32) {
	table := l.table.Of(state)
	l.entries(func(score, entry int) { l.Bias[score] = table[entry] })
}

func (l *attention) forward(p *Pass) {
	if l.Forward(l.y.data, l.qkv.data, p.N); p.Attend != nil && l.side == 0 {
		p.Attend(l.MeanWeights())
	}
}

func (l *attention) backward(p *Pass) {
	dTable, rows := p.gradient(l.table), p.imageGradients(l.table)
	l.Backward(l.qkv.grad, l.y.grad, len(dTable) > 0 || rows.Data != nil)
	if len(dTable) > 0 {
		l.tableGradient(dTable, 0, p.N)
	}
	for i := 0; i < p.N && rows.Data != nil; i++ {
		l.tableGradient(rows.From(i, 0).Data[:l.table.Len], i, 1)
	}
}

func (l *attention) tableGradient(dTable []float32, first, images int) {
	l.BiasGradient(kernel.Resize(&l.dBias, len(l.Bias)), first, images)
	clear(dTable)
	l.entries(func(score, entry int) { dTable[entry] += l.dBias[score] })
}
