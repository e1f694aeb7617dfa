package model

import (
	"cmp"
	"context"
	"slices"

	"consilium/model/data"
	"consilium/model/head"
	"consilium/model/internal/kernel"
)

// slicesAtOnce is the most in one training pass. It follows the batch, whatever the length of a case.
func (s Training) slicesAtOnce() int { return min(4*s.Batch, privateBatch) }

// stratify spreads each class evenly through a shuffled order. In a batch of a few cases, a chance excess of
// one class would give a gradient that drowns the finding's.
func stratify(order []int, set *data.Set) {
	byLabels, places := map[string][]int{}, make([]float64, set.Len())
	for _, i := range order {
		byLabels[set.LabelText(i)] = append(byLabels[set.LabelText(i)], i)
	}
	for _, alike := range byLabels {
		for rank, i := range alike {
			places[i] = (float64(rank) + 0.5) / float64(len(alike))
		}
	}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(places[a], places[b]) })
}

// caseStep trains on the cases with these indices, and returns their loss.
func (t *Trainer) caseStep(ctx context.Context, batch []int, rate float64) (loss float64, err error) {
	clear(kernel.Resize(&t.caseGrad, len(t.model.state)))
	for _, index := range batch {
		part, err := t.addCaseGradient(ctx, index, 1/float32(len(batch)), t.logPriors)
		if err != nil {
			return 0, err
		}
		loss += part / float64(len(batch))
	}
	w := t.model.borrow(1)
	defer w.release()
	copy(kernel.Resize(&w.grad, len(t.caseGrad)), t.caseGrad)
	t.descend(w, rate)
	return loss, nil
}

// caseUnitGradients is unitGradients for cases: each unit's mean gradient, to which no other unit's slices contribute.
func (t *Trainer) caseUnitGradients(ctx context.Context, drawn []int, add func([]float32)) error {
	p := t.private
	for _, unit := range drawn {
		clear(kernel.Resize(&t.caseGrad, len(t.model.state)))
		for _, index := range p.units[unit] {
			if _, err := t.addCaseGradient(ctx, index, 1/float32(len(p.units[unit])), nil); err != nil { // the priors are other patients'
				return err
			}
		}
		for _, param := range t.model.params {
			if param.Trained() {
				copy(p.unit[param.Packed:], param.Of(t.caseGrad))
			}
		}
		add(p.unit)
	}
	return nil
}

// addCaseGradient adds a multiple of one case's exact gradient to t.caseGrad. A first pass over the slices finds which
// of them has each feature's largest value, and a second takes the gradient back through those alone.
func (t *Trainer) addCaseGradient(ctx context.Context, index int, weight float32, logPriors []float32) (loss float64, err error) {
	m, images, p := t.model, t.set.Case(index), t.model.NewPool()
	change, width := t.settings.Augment.draw(t.random), m.width() // all slices move together
	err = t.forwardSlices(ctx, images, upTo(images.Len()), change, false, func(w *workspace, part []int) {
		for i, slice := range part {
			p.add(slice, w.net.Features()[i*width:][:width])
		}
	})
	if err != nil {
		return 0, err
	}
	logits := head.Apply(m.lastLayer(), p.features)
	for class, prior := range logPriors {
		logits[class] += prior
	}
	dLogits, dFeatures, dLayer := make([]float32, len(logits)), make([]float32, width), t.caseGrad[len(m.belowHead(m.state)):]
	t.labels, t.marks = []int{t.set.Label(index)}, [][]int8{t.set.Marks(index)}
	loss = t.lossOf(dLogits, logits, 0, 1)
	for class, d := range dLogits {
		kernel.AddScaled(dFeatures, weight*d, m.lastLayer()[class*width:][:width])
		kernel.AddScaled(dLayer[class*width:][:width], weight*d, p.features)
		dLayer[len(logits)*width+class] += weight * d
	}
	if onlyHeadTrains(m.params) {
		return loss, nil
	}
	return loss, t.forwardSlices(ctx, images, slices.Compact(slices.Sorted(slices.Values(p.from))), change, true, func(w *workspace, part []int) {
		won := make([]float32, len(part)*width)
		for feature, slice := range p.from {
			if i, here := slices.BinarySearch(part, slice); here {
				won[i*width+feature] = dFeatures[feature]
			}
		}
		w.net.BackwardFromFeatures(&w.pass, won)
		for _, param := range m.params[:len(m.params)-2] {
			if param.Trained() {
				kernel.AddScaled(param.Of(t.caseGrad), 1, param.Of(w.grad))
			}
		}
	})
}

// forwardSlices runs some of a case's slices forward, a few at a time. There is no dropout, so two passes agree.
func (t *Trainer) forwardSlices(ctx context.Context, images *data.Set, chosen []int, c change, learning bool, use func(w *workspace, part []int)) error {
	m := t.model
	pass := func(part []int) error {
		w := m.borrow(len(part))
		defer w.release()
		if err := t.readSlices(w.images, images, part, c); err != nil {
			return err
		}
		if learning {
			w.pass.Grad = kernel.Resize(&w.grad, len(m.state))
		}
		w.net.Forward(&w.pass, w.images)
		use(w, part)
		return ctx.Err()
	}
	for part := range slices.Chunk(chosen, t.settings.slicesAtOnce()) {
		if err := pass(part); err != nil {
			return err
		}
	}
	return nil
}

// readSlices sets dst to some of a case's slices, changed and normalised.
func (t *Trainer) readSlices(dst []float32, images *data.Set, part []int, c change) error {
	m := t.model
	for i, slice := range part {
		if err := images.Image(slice, t.original); err != nil {
			return err
		}
		c.apply(dst[i*m.imageLen():][:m.imageLen()], t.original, m.spec.Size, m.spec.Channels, m.normalisation)
	}
	return nil
}
