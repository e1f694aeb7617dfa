package report

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"consilium/model"
	"consilium/model/data"
	"consilium/model/internal/nn"
	"consilium/model/report/textmetrics"
)

// Training holds the settings of local training.
type Training struct {
	// Focal and Smoothing bear on the class loss. Augment is not used, as an image is encoded only once.
	model.Training
	// Lambda weighs the report's loss against the heads'.
	Lambda float64
	// RewardFrom is the first round of the reward stage. Zero is never.
	RewardFrom int
	Reward     textmetrics.Weights
}

// DefaultTraining suits the small decoder and a few thousand reports.
func DefaultTraining() Training {
	return Training{
		Training: model.Training{Epochs: 2, Batch: 8, Rounds: 30, LR: 4e-3, WeightDecay: 0.05},
		Lambda:   0.5, Reward: textmetrics.DefaultWeights(),
	}
}

// A Trainer trains one model on one set, round by round.
type Trainer struct {
	// Cuts is how often the plateau schedule has halved the learning rate.
	Cuts int
	Pace model.Pace

	model        *Model
	set          *data.Set
	settings     Training
	optimiser    *nn.Optimiser
	random       *rand.PCG
	round        int // the last one begun
	examples     []example
	classWeights []float32
	baseline     runningMean
	private      *privateTraining
}

// NewTrainer returns a trainer for m. Round reports settings or a set that do not fit.
func NewTrainer(m *Model, set *data.Set, t Training) *Trainer {
	rule := nn.Rule(max(0, slices.Index(model.Optimisers, t.Optimiser)))
	return &Trainer{model: m, set: set, settings: t, optimiser: nn.NewOptimiser(rule, m.params), random: rand.NewPCG(t.Seed, 0)}
}

// Inherit is as model.Trainer's.
func (t *Trainer) Inherit(old *Trainer) {
	if t.round, t.baseline = old.round, old.baseline; t.settings.Optimiser == old.settings.Optimiser {
		t.optimiser = old.optimiser
	}
	if t.settings.Strategy.Inherit(&old.settings.Strategy); t.set == old.set {
		t.Pace = old.Pace
	}
}

// Optimiser is for saving and restoring its moments.
func (t *Trainer) Optimiser() *nn.Optimiser { return t.optimiser }

// Reseed replaces the seed of the rounds to come.
func (t *Trainer) Reseed(seed uint64) { t.settings.Seed = seed }

// Correct tells SCAFFOLD the federation's mean update of the last round, less this site's.
func (t *Trainer) Correct(drift []float32) { t.settings.Strategy.Learn(drift) }

// Round is as model.Trainer's. The loss leaves out the reward, and under privacy is zero. If the images are not yet encoded, progress first runs through that.
func (t *Trainer) Round(ctx context.Context, round int, progress func(done float64)) (meanLoss float64, err error) {
	if err := t.prepare(ctx, round, progress); err != nil {
		return 0, err
	}
	m, s, n := t.model, &t.settings, t.set.Len()
	batches, rate := (n-1)/s.Batch+1, s.Rate(round, t.Cuts)
	steps := s.Epochs * batches
	if t.private != nil {
		steps = t.private.Steps
	}
	s.Strategy.Begin(m.state, rate, steps)
	var order, batch []int
	for step := range t.Pace.Steps(steps, n, t.private != nil) {
		if b := step % batches; t.private == nil { // a private step draws its own
			if b == 0 {
				order = rand.New(t.random).Perm(n)
			}
			batch = t.Pace.Batch(order, b, batches)
		}
		warm := 1.0
		if round == 1 { // a new decoder does not survive full steps
			warm = min(1, float64(step+1)/float64(min(steps, warmUpSteps)))
		}
		loss, err := t.step(ctx, batch, warm*rate)
		if err != nil {
			return 0, err
		}
		if math.IsNaN(loss) || math.IsInf(loss, 0) {
			return 0, t.diverged(fmt.Errorf("%w: the loss is not finite", model.ErrNotFinite))
		}
		if meanLoss += loss * float64(len(batch)) / float64(n*s.Epochs); progress != nil {
			progress(float64(step+1) / float64(steps))
		}
	}
	s.Strategy.End(m.state)
	if err := m.checkFinite(); err != nil {
		return 0, t.diverged(err)
	}
	return meanLoss / t.Pace.Done(), nil
}

const warmUpSteps = 50

func (t *Trainer) diverged(err error) error {
	t.optimiser.Reset()
	return fmt.Errorf("%w; lower the learning rate", err)
}

func (t *Trainer) check(round int) error {
	switch s := t.settings; {
	case s.Privacy != nil && s.RewardFrom > 0:
		return ErrPrivateReward
	case t.set == nil || t.set.Len() == 0:
		return errors.New("the training set is empty; add images to it")
	case s.Epochs < 1 || s.Batch < 1 || s.Rounds < 1:
		return fmt.Errorf("epochs, batch and rounds are %d, %d and %d; set each to 1 or more", s.Epochs, s.Batch, s.Rounds)
	case !(s.LR >= 0 && s.WeightDecay >= 0 && s.Lambda >= 0):
		return fmt.Errorf("the learning rate is %g, the weight decay %g and lambda %g; set each to 0 or more", s.LR, s.WeightDecay, s.Lambda)
	case round < 1 || round > s.Rounds:
		return fmt.Errorf("round %d is outside the schedule; give one from 1 to %d", round, s.Rounds)
	}
	return nil
}

func (t *Trainer) prepare(ctx context.Context, round int, progress func(float64)) error {
	if err := t.check(round); err != nil {
		return err
	}
	if len(t.examples) != t.set.Len() {
		t.examples, _ = t.model.examples(t.set)
		t.classWeights = nn.ClassWeights(t.set.Counts())
	}
	if err := t.model.Encode(ctx, t.set, progress); err != nil {
		return err
	}
	if round < t.round { // it was undone, and the moments may be those of a ruined model
		t.optimiser.Reset()
	}
	if t.round = round; t.settings.Privacy != nil {
		t.preparePrivately()
		return nil
	}
	t.model.measureOnce(pick(t.model.features[t.set], measurable(t.set)))
	t.random.Seed(t.settings.Seed, uint64(round))
	return nil
}

// measurable lists the images whose mean features are published. The closing steps sum those with a report, so the
// two must not differ by a few images: this is those same ones, or all where most have none and so hide each other.
func measurable(set *data.Set) []int {
	var all, reported []int
	for i := range set.Len() {
		if all = append(all, i); hasReport(set, i) {
			reported = append(reported, i)
		}
	}
	if 2*len(reported) < len(all) {
		return all
	}
	return reported
}

func (t *Trainer) step(ctx context.Context, batch []int, rate float64) (loss float64, err error) {
	if err := ctx.Err(); err != nil {
		return 0, err
	}
	m, s := t.model, &t.settings
	n, release := m.borrow()
	defer release()
	if t.private != nil {
		err = t.privateGradient(ctx, n)
	} else {
		loss, err = t.gradient(ctx, n, batch)
	}
	if err != nil {
		return 0, err
	}
	s.Strategy.BeforeStep(n.grad, m.state)
	t.optimiser.Step(n.engine, m.state, n.grad, rate, s.WeightDecay)
	s.Strategy.AfterStep(m.state)
	m.changed()
	return loss, nil
}
