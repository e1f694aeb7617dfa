package gpt

import (
	"slices"

	"consilium/model/internal/kernel"
)

// logitRows bounds the memory of the logits, and passRows that of all else, whatever the batch.
const logitRows, passRows = 384, 2048

// A Text is a prefix, and the tokens that should follow it and the start token.
type Text struct {
	Prefix []float32
	Tokens []int32 // at least one; the last is the end token, unless the text was cut
	Weight float32 // of each token's loss in the gradient
	// Learn sets DPrefix, which is as long as Prefix.
	DPrefix []float32
}

// A target is what one row of the top layer should predict.
type target struct {
	row, text int
	token     int32
}

// Losses returns each text's negative log-likelihood.
func (d *Decoder) Losses(texts []Text) []float64 {
	return d.inPasses(texts, func(part []Text) []float64 {
		_, targets := d.forward(part)
		return d.predict(part, targets, false)
	})
}

func (d *Decoder) inPasses(texts []Text, pass func([]Text) []float64) (losses []float64) {
	first, rows := 0, 0
	for i, text := range texts {
		length := len(text.Prefix)/d.Width + len(text.Tokens)
		if rows += length; rows > passRows && i > first {
			losses, first, rows = append(losses, pass(texts[first:i])...), i, length
		}
	}
	return append(losses, pass(texts[first:])...)
}

// Learn is Losses, and adds the gradient of their weighted sum to the decoder's.
func (d *Decoder) Learn(texts []Text) []float64 {
	return d.inPasses(texts, d.learn)
}

func (d *Decoder) learn(texts []Text) []float64 {
	lengths, targets := d.forward(texts)
	losses := d.predict(texts, targets, true)
	dTop := kernel.Resize(&d.scratch.narrow, len(d.top))
	clear(dTop)
	d.final.backward(d.engine, &d.normed, dTop, d.normed.y)
	clear(kernel.Resize(&d.dx, len(d.x)))
	for i, t := range targets {
		copy(d.row(d.dx, t.row), d.row(dTop, i))
	}
	for i := range slices.Backward(d.blocks) {
		d.blocks[i].backward(d.engine, d.dx, &d.scratch, func(dQKV, dy, qkv []float32) { d.causal.Backward(dQKV, dy, qkv, lengths) })
	}
	dx := d.dx
	for i, text := range texts {
		copy(text.DPrefix, dx[:len(text.Prefix)])
		if d.dTokens != nil {
			d.add(d.dPlaces, dx[:lengths[i]*d.Width])
			for j, token := range d.inputs(text) {
				d.add(d.row(d.dTokens, int(token)), d.row(dx[len(text.Prefix):], j))
			}
		}
		dx = dx[lengths[i]*d.Width:]
	}
	return losses
}

func (d *Decoder) inputs(text Text) []int32 {
	return append([]int32{d.end()}, text.Tokens[:len(text.Tokens)-1]...)
}

// forward lays the texts back to back, with no padding, and leaves a row in d.normed for each target.
func (d *Decoder) forward(texts []Text) (lengths []int, targets []target) {
	d.x, d.top = d.x[:0], d.top[:0]
	for i, text := range texts {
		d.feed(0, text.Prefix, d.inputs(text)...)
		lengths = append(lengths, len(text.Prefix)/d.Width+len(text.Tokens))
		for j, token := range text.Tokens {
			targets = append(targets, target{len(d.x)/d.Width - len(text.Tokens) + j, i, token})
		}
	}
	x := d.x
	for i := range d.blocks {
		x = d.blocks[i].forward(d.engine, x, func(y, qkv []float32) { d.causal.Forward(y, qkv, lengths) })
	}
	for _, t := range targets {
		d.top = append(d.top, d.row(x, t.row)...)
	}
	d.final.forward(d.engine, &d.normed, d.top)
	return lengths, targets
}

// predict sums the losses by text. When learning, it replaces d.normed.y by its gradient.
func (d *Decoder) predict(texts []Text, targets []target, learning bool) []float64 {
	losses, normed := make([]float64, len(texts)), d.normed.y
	var ofRow [logitRows]float64
	for part := range slices.Chunk(targets, logitRows) {
		x := normed[:len(part)*d.Width]
		logits := d.logitsOf(x)
		d.each(len(part), func(i int) {
			row, token, weight := logits[i*d.Vocabulary:][:d.Vocabulary], part[i].token, texts[part[i].text].Weight
			wanted := float64(row[token])
			ofRow[i] = d.engine.Softmax(row, weight) - wanted
			row[token] -= weight
		})
		for i, t := range part {
			losses[t.text] += ofRow[i]
		}
		if normed = normed[len(x):]; learning {
			d.engine.ProductGradients(kernel.Resize(&d.dx, len(x)), d.dTokens, logits, x, d.tokens)
			copy(x, d.dx)
		}
	}
	return losses
}
