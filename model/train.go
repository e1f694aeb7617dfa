package model

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"consilium/model/data"
	"consilium/model/kernel"
	"consilium/model/nn"
)

// ErrNotFinite reports that training diverged. The model's state is then of no use.
var ErrNotFinite = errors.New("training diverged")

// maxClassWeight is the most that one image can count, in images of the commonest class.
const maxClassWeight = 10

// Training holds the settings of local training.
type Training struct {
	Epochs, Batch, Rounds int // Epochs is per round; Rounds is the length of the schedule
	LR, WeightDecay       float64
	Augment               Augmentation
	Seed                  uint64
}

// A Trainer trains one model on one set, round by round.
type Trainer struct {
	model     *Model
	set       *data.Set
	settings  Training
	optimiser *nn.AdamW
	random    *rand.PCG
	weights   []float32 // of the classes
	order     []int
	labels    []int     // of the batch
	original  []float32 // one image before augmentation
}

// NewTrainer returns a trainer for m. Round reports settings or a set that do not fit.
func NewTrainer(m *Model, set *data.Set, t Training) *Trainer {
	return &Trainer{
		model: m, set: set, settings: t, optimiser: nn.NewAdamW(m.params),
		random: rand.NewPCG(t.Seed, 0), original: make([]float32, m.imageLen()),
	}
}

// Reseed replaces the seed of the rounds to come.
func (t *Trainer) Reseed(seed uint64) { t.settings.Seed = seed }

// Round trains the model in place, for round 1 to Rounds, and returns the mean loss. The
// learning rate falls along a half cosine, and the optimiser's moments carry over from
// earlier calls. Shuffling, dropout and augmentation depend on the seed and the round
// alone. progress, if not nil, is told after each batch what share is done.
func (t *Trainer) Round(ctx context.Context, round int, progress func(done float64)) (meanLoss float64, err error) {
	if err := t.check(round); err != nil {
		return 0, err
	}
	s, n := t.settings, t.set.Len()
	rate := s.LR * (1 + math.Cos(math.Pi*float64(round-1)/float64(s.Rounds))) / 2
	t.weights = classWeights(t.set.Counts())
	t.random.Seed(s.Seed, uint64(round))
	random := rand.New(t.random)
	t.order = t.order[:0]
	for i := range n {
		t.order = append(t.order, i)
	}
	batches := (n-1)/s.Batch + 1
	for epoch := range s.Epochs {
		random.Shuffle(n, func(i, j int) { t.order[i], t.order[j] = t.order[j], t.order[i] })
		for b := range batches {
			if err := ctx.Err(); err != nil {
				return 0, err
			}
			batch := t.order[b*n/batches : (b+1)*n/batches]
			loss, err := t.step(batch, rate)
			if err != nil {
				return 0, err
			}
			if math.IsNaN(loss) || math.IsInf(loss, 0) {
				return 0, t.diverged("the loss")
			}
			meanLoss += loss * float64(len(batch)) / float64(n) / float64(s.Epochs)
			if progress != nil {
				progress((float64(epoch) + float64(b+1)/float64(batches)) / float64(s.Epochs))
			}
		}
	}
	if name, found := t.model.notFinite(); found {
		return 0, t.diverged("a value of " + name)
	}
	return meanLoss, nil
}

func (t *Trainer) diverged(what string) error {
	t.optimiser.Reset()
	return fmt.Errorf("%w: %s is not finite; lower the learning rate", ErrNotFinite, what)
}

func (t *Trainer) check(round int) error {
	s, spec := t.settings, t.model.spec
	switch {
	case t.set == nil || t.set.Len() == 0:
		return errors.New("the training set is empty; add images to it")
	case t.set.Size() != spec.Size || t.set.Channels() != spec.Channels || len(t.set.Counts()) != len(spec.Classes):
		return fmt.Errorf("the images have size %d, %d channels and %d classes; load them as the model takes them, with %d, %d and %d",
			t.set.Size(), t.set.Channels(), len(t.set.Counts()), spec.Size, spec.Channels, len(spec.Classes))
	case s.Epochs < 1 || s.Batch < 1 || s.Rounds < 1:
		return fmt.Errorf("epochs, batch and rounds are %d, %d and %d; set each to 1 or more", s.Epochs, s.Batch, s.Rounds)
	case !(s.LR >= 0 && s.WeightDecay >= 0):
		return fmt.Errorf("the learning rate is %g and the weight decay %g; set each to 0 or more", s.LR, s.WeightDecay)
	case round < 1 || round > s.Rounds:
		return fmt.Errorf("round %d is outside the schedule; give one from 1 to %d", round, s.Rounds)
	}
	return spec.CheckMemory(min(s.Batch, t.set.Len()), 0)
}

// step trains on the images with these indices, and returns their loss.
func (t *Trainer) step(batch []int, rate float64) (float64, error) {
	m := t.model
	w := m.borrow(len(batch))
	defer w.release()
	t.labels = t.labels[:0]
	for i, index := range batch {
		t.labels = append(t.labels, t.set.Label(index))
		if err := t.set.Image(index, t.original); err != nil {
			return 0, err
		}
		image := w.images[i*m.imageLen():][:m.imageLen()]
		if augment := t.settings.Augment; augment != (Augmentation{}) {
			augment.draw(t.random).apply(image, t.original, m.spec.Size, m.spec.Channels, m.normalisation)
		} else {
			m.normalisation.apply(image, t.original, m.spec.Channels)
		}
	}
	w.pass.Training, w.pass.Random, w.pass.Grad = true, t.random, kernel.Resize(&w.grad, len(m.state))
	logits := w.net.Forward(&w.pass, w.images)
	loss := nn.CrossEntropy(kernel.Resize(&w.dLogits, len(logits)), logits, t.labels, t.weights)
	w.net.Backward(&w.pass, w.dLogits)
	t.optimiser.Step(w.engine, m.state, w.grad, rate, t.settings.WeightDecay)
	m.steps++
	return loss, nil
}

// classWeights are inverse frequencies, capped, and scaled so that the mean image weighs 1.
func classWeights(counts []int) []float32 {
	weights, commonest := make([]float32, len(counts)), float32(slices.Max(counts))
	var images, total float32
	for c, count := range counts {
		if count > 0 {
			weights[c] = min(commonest/float32(count), maxClassWeight)
			images += float32(count)
			total += float32(count) * weights[c]
		}
	}
	for c := range weights {
		weights[c] *= images / total
	}
	return weights
}
