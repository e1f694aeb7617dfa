package report

import (
	"context"
	"math"
	"math/rand/v2"
	"slices"

	"consilium/model/internal/nn"
	"consilium/model/report/internal/gpt"
)

// A lesson is one text for the decoder to learn, after the prefix of a code.
type lesson struct {
	gpt.Text
	code  []float32
	image int // in the batch, or blank
}

// blank stands for no image. What follows it is what guidance steers away from.
const blank = -1

// gradient sets n.grad for the images with these indices, and returns their loss.
func (t *Trainer) gradient(ctx context.Context, n *network, batch []int) (loss float64, err error) {
	n.engine.Clear(n.grad)
	t.model.look(n, pick(t.model.features[t.set], batch), t.random)
	loss = t.classLoss(n, batch) + t.findingLoss(n, batch)
	lessons := t.references(n, batch)
	references := len(lessons)
	if references == 0 {
		return loss, nil
	}
	if from := t.settings.RewardFrom; from > 0 && t.round >= from {
		drawn, err := t.rewarded(ctx, n, batch)
		if err != nil {
			return 0, err
		}
		lessons = append(lessons, drawn...)
	}
	for i, textLoss := range n.learn(lessons)[:references] {
		loss += float64(lessons[i].Weight) * textLoss
	}
	return loss, nil
}

func (t *Trainer) classLoss(n *network, batch []int) float64 {
	labels, dLogits := make([]int, len(batch)), make([]float32, len(n.classLogits))
	for i, image := range batch {
		labels[i] = t.set.Label(image)
	}
	loss := nn.Loss{Focal: t.settings.Focal, Smoothing: t.settings.Smoothing}.Of(dLogits, n.classLogits, labels, t.classWeights)
	n.head.Backward(n.engine, nil, dLogits, n.classToken)
	return loss
}

// findingLoss is the mean binary cross-entropy of the findings that the terms read in the reports.
func (t *Trainer) findingLoss(n *network, batch []int) (loss float64) {
	dLogits := make([]float32, len(n.findingLogits))
	for i, image := range batch {
		for j, present := range t.examples[image].findings {
			at := i*n.findings.Out + j
			logit := float64(n.findingLogits[at])
			loss += max(logit, 0) - logit*float64(present) + math.Log1p(math.Exp(-math.Abs(logit)))
			dLogits[at] = (sigmoid(float32(logit)) - present) / float32(len(dLogits))
		}
	}
	n.findings.Backward(n.engine, nil, dLogits, n.x)
	return loss / float64(len(dLogits))
}

// references pairs each report with its own findings, so the decoder learns to write those that it is given.
func (t *Trainer) references(n *network, batch []int) (lessons []lesson) {
	for i, image := range batch {
		e := t.examples[image]
		if e.tokens == nil {
			continue
		}
		l := lesson{gpt.Text{Tokens: e.tokens, Weight: float32(t.settings.Lambda)}, slices.Concat(row(n.narrow, i, codeWidth), e.findings, []float32{e.typicality}), i}
		if rand.New(t.random).Float32() < blankShare {
			clear(l.code)
			l.image = blank
		}
		lessons = append(lessons, l)
	}
	return perToken(lessons)
}

func perToken(lessons []lesson) []lesson {
	tokens := 0
	for _, l := range lessons {
		tokens += len(l.Tokens)
	}
	for i := range lessons {
		lessons[i].Weight /= float32(tokens)
	}
	return lessons
}

// rewarded is REINFORCE: it draws a draft for each image, and weighs it by how far its reward beats the running mean.
func (t *Trainer) rewarded(ctx context.Context, n *network, batch []int) (lessons []lesson, err error) {
	m := t.model
	var drafts [][]int32
	for prefixes := range slices.Chunk(n.seenPrefixes(), atOnce) {
		texts, err := n.decoder.Write(ctx, prefixes, gpt.Search{Most: m.spec.Longest, Beams: 1, Random: rand.New(t.random)})
		if err != nil {
			return nil, err
		}
		drafts = append(drafts, texts...)
	}
	for i, image := range batch {
		if t.examples[image].tokens != nil {
			reward := m.spec.Terms.Reward(m.tokenizer.Decode(drafts[i]), m.learned(t.set, image), t.settings.Reward)
			lessons = append(lessons, lesson{gpt.Text{Tokens: drafts[i], Weight: float32(t.baseline.advantage(reward))}, n.seenCode(i), i})
		}
	}
	return perToken(lessons), nil
}

// A runningMean is over all values at first, and then over about the last hundred.
type runningMean struct{ mean, count float64 }

// advantage is how far a value lies above the mean of those before, which it then joins. The first has none.
func (r *runningMean) advantage(value float64) float64 {
	above := value - r.mean
	r.count = min(r.count+1, 100)
	if r.mean += above / r.count; r.count == 1 {
		return 0
	}
	return above
}

// learn adds the gradient of the lessons' weighted losses, which it returns unweighted.
func (n *network) learn(lessons []lesson) []float64 {
	n.code = n.code[:0]
	for _, l := range lessons {
		n.code = append(n.code, l.code...)
	}
	prefixes := n.up.Forward(n.engine, &n.prefixes, n.code)
	dPrefixes, dCode, dNarrow := make([]float32, len(prefixes)), make([]float32, len(n.code)), make([]float32, len(n.narrow))
	texts := make([]gpt.Text, len(lessons))
	for i, l := range lessons {
		texts[i] = l.Text
		texts[i].Prefix, texts[i].DPrefix = row(prefixes, i, n.up.Out), row(dPrefixes, i, n.up.Out)
	}
	losses := n.decoder.Learn(texts)
	n.up.Backward(n.engine, dCode, dPrefixes, n.code)
	for i, l := range lessons {
		for j := 0; j < codeWidth && l.image != blank; j++ {
			dNarrow[l.image*codeWidth+j] += dCode[i*n.up.In+j]
		}
	}
	n.down.Backward(n.engine, nil, dNarrow, n.x)
	return losses
}
