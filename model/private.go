package model

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"sync"

	"consilium/model/internal/kernel"
	"consilium/model/privacy"
)

// A private pass takes at most privateBatch images, and holds at most byImageFloats of their gradients.
const privateBatch, byImageFloats = 32, 1 << 25

// CheckPrivate refuses a model in which one image bears on another's gradient.
func (s Spec) CheckPrivate() error {
	s.Size, s.Channels, s.Classes = cmp.Or(s.DefaultSize(), commonStep), 1, []string{"a", "b"}
	tensors, err := s.Tensors()
	if slices.ContainsFunc(tensors, func(t Tensor) bool { return t.Statistic && !t.Frozen }) {
		return fmt.Errorf("%s cannot train privately with BatchNorm, which mixes patients and publishes their statistics; "+
			"set model.norm=group, or model.norm=fixed with pretrained weights", s.Name)
	}
	return err
}

// privateTraining is DP-SGD's part of a Trainer.
type privateTraining struct {
	privacy.Mechanism
	secret        *rand.Rand
	units         [][]int
	trained       int // the number of values that gradients move
	*gradientSums     // borrowed for a step
}

// gradientSums are of the trained parameters alone.
type gradientSums struct{ sum, unit []float32 }

var (
	// privateTurns admits one private step per core, as turns does for batches.
	privateTurns = make(chan struct{}, runtime.GOMAXPROCS(0))
	spareSums    = sync.Pool{New: func() any { return new(gradientSums) }}
)

func (p *privateTraining) borrowSums() {
	p.gradientSums = spareSums.Get().(*gradientSums)
	kernel.Resize(&p.sum, p.trained)
	kernel.Resize(&p.unit, p.trained)
}

// privatePass is how many images a private pass takes, of a batch that may have so many.
func privatePass(images, trained int) int { return max(1, min(images, byImageFloats/trained)) }

// A member is an image of a drawn unit.
type member struct {
	index, of int // of is how many the unit has
	last      bool
}

func (t *Trainer) privateSteps(ctx context.Context, rate float64) (steps int, step func(int) error, err error) {
	if t.private == nil {
		if err := t.model.spec.CheckPrivate(); err != nil {
			return 0, nil, err
		}
		trained := 0
		for _, p := range t.model.params {
			if p.Trained() {
				trained += p.Len
			}
		}
		t.private = &privateTraining{
			Mechanism: t.settings.Privacy.Training(t.settings.Batch, t.settings.Epochs),
			secret:    privacy.Random(), units: t.set.Units(), trained: trained,
		}
	}
	// With a known seed, one more patient would change the augmentation of all that follow.
	t.random.Seed(t.private.secret.Uint64(), t.private.secret.Uint64())
	return t.private.Steps, func(int) error { return t.privateStep(ctx, rate) }, nil
}

func (t *Trainer) privateStep(ctx context.Context, rate float64) error {
	p, plan := t.private, t.settings.Privacy
	privateTurns <- struct{}{}
	p.borrowSums()
	defer func() {
		spareSums.Put(p.gradientSums)
		p.gradientSums = nil
		<-privateTurns
	}()
	err := p.Step(p.secret, p.sum, plan.Clip, len(p.units), func(drawn []int, add func([]float32)) error {
		return t.unitGradients(ctx, drawn, add)
	})
	if err != nil {
		return err
	}
	w := t.model.borrow(1)
	defer w.release()
	grad, expected := kernel.Resize(&w.grad, len(t.model.state)), float32(p.Rate*float64(plan.Size))
	for _, param := range t.model.params {
		for i := 0; i < param.Len && param.Trained(); i++ {
			grad[param.Offset+i] = p.sum[param.Packed+i] / expected
		}
	}
	t.descend(w, rate)
	return nil
}

// unitGradients gives each unit's mean gradient over its images. Many images share one backward pass.
func (t *Trainer) unitGradients(ctx context.Context, drawn []int, add func([]float32)) error {
	if t.set.OfCases() {
		return t.caseUnitGradients(ctx, drawn, add)
	}
	p := t.private
	var members []member
	for _, unit := range drawn {
		for i, index := range p.units[unit] {
			members = append(members, member{index, len(p.units[unit]), i == len(p.units[unit])-1})
		}
	}
	clear(p.unit)
	for batch := range slices.Chunk(members, privatePass(t.settings.ImagesAtOnce(t.set), p.trained)) {
		if err := ctx.Err(); err != nil {
			return err
		}
		if err := t.imageGradients(batch, add); err != nil {
			return err
		}
	}
	return nil
}

func (t *Trainer) imageGradients(batch []member, add func([]float32)) error {
	p, w := t.private, t.model.borrow(len(batch))
	defer w.release()
	t.order = t.order[:0]
	for _, m := range batch {
		t.order = append(t.order, m.index)
	}
	if err := t.load(w, t.order); err != nil {
		return err
	}
	w.pass.ByImage = kernel.Rows{Data: kernel.Resize(&w.byImage, len(batch)*len(p.sum)), Stride: len(p.sum)}
	logits, classes := w.net.Forward(&w.pass, w.images), len(t.weights)
	kernel.Resize(&w.dLogits, len(logits))
	for i := range batch {
		t.lossOf(w.dLogits[i*classes:], logits[i*classes:], i, i+1)
	}
	w.net.Backward(&w.pass, w.dLogits)
	for i, m := range batch {
		gradient := w.byImage[i*len(p.sum):][:len(p.sum)]
		if m.of == 1 {
			add(gradient)
			continue
		}
		for j, v := range gradient {
			p.unit[j] += v / float32(m.of)
		}
		if m.last {
			add(p.unit)
			clear(p.unit)
		}
	}
	return nil
}
