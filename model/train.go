package model

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"consilium/model/data"
	"consilium/model/device"
	"consilium/model/internal/kernel"
	"consilium/model/internal/nn"
	"consilium/model/privacy"
	"consilium/model/strategy"
)

// An Optimiser holds the moments that a Trainer carries from round to round.
type Optimiser = nn.Optimiser

// ErrNotFinite reports that training diverged. The model's state is then of no use.
var ErrNotFinite = errors.New("training diverged")

// Training holds the settings of local training.
type Training struct {
	Epochs, Batch, Rounds int // Epochs is per round; Rounds is the length of the schedule
	LR, WeightDecay       float64
	Optimiser             string // one of Optimisers; empty means adamw
	Schedule              string // one of Schedules; empty means cosine
	Focal                 bool
	Smoothing             float64
	Augment               Augmentation
	Seed                  uint64
	Strategy              strategy.Local
	Privacy               *privacy.Plan // nil trains without
}

// The choices of training. Optimisers are in the order of nn.Rule.
var (
	Optimisers = []string{"adamw", "adam", "sgd"}
	Schedules  = []string{"cosine", "constant", "plateau"}
)

func (s Training) loss() nn.Loss { return nn.Loss{Focal: s.Focal, Smoothing: s.Smoothing} }

// A Trainer trains one model on one set, round by round.
type Trainer struct {
	// Cuts is how often the plateau schedule has halved the learning rate.
	Cuts int
	Pace Pace
	// Device, unless nil, encodes the set and takes the steps. Under privacy it takes none, since the node could not
	// see whether it clips and noises them. What it fails at, the node does itself.
	Device device.Device

	model     *Model
	private   *privateTraining
	round     int // the last one begun
	set       *data.Set
	settings  Training
	optimiser *nn.Optimiser
	random    *rand.PCG
	weights   []float32 // of the classes, all 1
	logPriors []float32 // of this site's classes
	order     []int
	labels    []int     // of the batch
	marks     [][]int8  // of the batch, for a multi-label model
	original  []float32 // one image before augmentation
	caseGrad  []float32 // laid out like the state
}

// NewTrainer returns a trainer for m. Round reports settings or a set that do not fit.
func NewTrainer(m *Model, set *data.Set, t Training) *Trainer {
	return &Trainer{
		model: m, set: set, settings: t, optimiser: nn.NewOptimiser(nn.Rule(max(0, slices.Index(Optimisers, t.Optimiser))), m.params),
		random: rand.NewPCG(t.Seed, 0), original: make([]float32, m.imageLen()), weights: slices.Repeat([]float32{1}, len(m.spec.Classes)),
		logPriors: logPriors(set),
	}
}

func logPriors(set *data.Set) (priors []float32) {
	if set != nil && set.Multilabel() {
		return priorLogOdds(set)
	}
	for class := 0; set != nil && class < len(set.Counts()); class++ {
		priors = append(priors, float32(math.Log(float64(set.Counts()[class]+1)/float64(set.Len()+1))))
	}
	return priors
}

// Inherit goes on from the trainer of the same network under earlier settings or images, which is then of no more use.
func (t *Trainer) Inherit(old *Trainer) {
	if t.round = old.round; t.settings.Optimiser == old.settings.Optimiser {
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

// Rate is the learning rate of a round, from 1, after some cuts on a plateau.
func (s Training) Rate(round, cuts int) float64 {
	switch s.Schedule {
	case "constant":
		return s.LR
	case "plateau":
		return math.Ldexp(s.LR, -cuts)
	default:
		return s.LR * (1 + math.Cos(math.Pi*float64(round-1)/float64(s.Rounds))) / 2
	}
}

// Round trains the model in place, for round 1 to Rounds, and returns the mean loss. The optimiser's
// moments carry over from earlier calls. Shuffling, dropout and augmentation depend on the seed and
// the round alone, until Pace cuts a round short. Under privacy they are secret, and the loss is given as zero.
// progress, if not nil, is told after each batch what share is done.
func (t *Trainer) Round(ctx context.Context, round int, progress func(done float64)) (meanLoss float64, err error) {
	if err := t.check(round); err != nil {
		return 0, err
	}
	if round < t.round { // it was undone, and the moments may be those of a ruined model
		t.optimiser.Reset()
	}
	t.round = round
	t.model.own()
	rate, offloaded := t.settings.Rate(round, t.Cuts), t.Device != nil && t.settings.Privacy == nil
	if offloaded {
		meanLoss, err = t.stepOnDevice(ctx, round, rate, progress)
	}
	if !offloaded || errors.Is(err, device.ErrFailed) {
		meanLoss, err = t.stepHere(ctx, round, rate, progress)
	}
	if err == nil && t.statisticsTrail() {
		err = t.remeasure(ctx)
	}
	if err != nil {
		return 0, err
	}
	t.settings.Strategy.End(t.model.state)
	t.model.steps++
	if name, found := t.model.notFinite(); found {
		return 0, t.diverged("a value of " + name)
	}
	return meanLoss / t.Pace.Done(), nil
}

// stepHere takes a round's steps with the node's own kernels.
func (t *Trainer) stepHere(ctx context.Context, round int, rate float64, progress func(float64)) (meanLoss float64, err error) {
	if err := t.model.spec.CheckMemory(Workload{Batch: t.settings.ImagesAtOnce(t.set)}); err != nil {
		return 0, err
	}
	var steps int
	var step func(number int) error
	if t.settings.Privacy == nil {
		steps, step = t.plainSteps(round, &meanLoss, func(batch []int) (float64, error) {
			if t.set.OfCases() {
				return t.caseStep(ctx, batch, rate)
			}
			return t.step(batch, rate)
		})
	} else if steps, step, err = t.privateSteps(ctx, rate); err != nil {
		return 0, err
	}
	t.settings.Strategy.Begin(t.model.state, rate, steps)
	err = t.takeSteps(ctx, steps, step, progress)
	return meanLoss, err
}

func (t *Trainer) takeSteps(ctx context.Context, steps int, step func(number int) error, progress func(float64)) error {
	for i := range t.Pace.Steps(steps, t.set.Len(), t.settings.Privacy != nil) {
		if err := ctx.Err(); err != nil {
			return err
		}
		if err := step(i); err != nil {
			return err
		}
		if progress != nil {
			progress(float64(i+1) / float64(steps))
		}
	}
	return nil
}

// plainSteps goes through the set in a new order for each epoch. train returns a batch's loss.
func (t *Trainer) plainSteps(round int, meanLoss *float64, train func(batch []int) (float64, error)) (steps int, step func(int) error) {
	s, n := t.settings, t.set.Len()
	t.random.Seed(s.Seed, uint64(round))
	t.order = t.order[:0]
	for i := range n {
		t.order = append(t.order, i)
	}
	batches := (n-1)/s.Batch + 1
	return s.Epochs * batches, func(number int) error {
		b := number % batches
		if b == 0 {
			rand.New(t.random).Shuffle(n, func(i, j int) { t.order[i], t.order[j] = t.order[j], t.order[i] })
			if t.set.OfCases() {
				stratify(t.order, t.set)
			}
		}
		batch := t.Pace.Batch(t.order, b, batches)
		loss, err := train(batch)
		if err == nil && (math.IsNaN(loss) || math.IsInf(loss, 0)) {
			err = t.diverged("the loss")
		}
		*meanLoss += loss * float64(len(batch)) / float64(n) / float64(s.Epochs)
		return err
	}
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
	return nil
}

// ImagesAtOnce is the most images in one pass. Under privacy it does not depend on the set.
func (s Training) ImagesAtOnce(set *data.Set) int {
	if set.OfCases() {
		return s.slicesAtOnce()
	}
	if s.Privacy != nil {
		return min(s.Batch, privateBatch)
	}
	return min(s.Batch, set.Len())
}

// step trains on the images with these indices, and returns their loss.
func (t *Trainer) step(batch []int, rate float64) (float64, error) {
	w := t.model.borrow(len(batch))
	defer w.release()
	if err := t.load(w, batch); err != nil {
		return 0, err
	}
	w.pass.Grad = kernel.Resize(&w.grad, len(t.model.state))
	logits := w.net.Forward(&w.pass, w.images)
	// Logit adjustment (Menon and others 2021): the site's own class shares are given, so that the shared model does not learn them.
	for i := range logits {
		logits[i] += t.logPriors[i%len(t.logPriors)]
	}
	loss := t.lossOf(kernel.Resize(&w.dLogits, len(logits)), logits, 0, len(batch))
	w.net.Backward(&w.pass, w.dLogits)
	t.descend(w, rate)
	return loss, nil
}

func (t *Trainer) descend(w *workspace, rate float64) {
	m, local := t.model, &t.settings.Strategy
	local.BeforeStep(w.grad, m.state)
	t.optimiser.Step(w.engine, m.state, w.grad, rate, t.settings.WeightDecay)
	local.AfterStep(m.state)
	m.steps++
}

// load readies a training pass over the images with these indices.
func (t *Trainer) load(w *workspace, batch []int) error {
	t.labels, t.marks = t.labels[:0], t.marks[:0]
	for _, index := range batch {
		t.labels, t.marks = append(t.labels, t.set.Label(index)), append(t.marks, t.set.Marks(index))
	}
	w.pass.Training, w.pass.Random = true, t.random
	return t.read(w.images, batch)
}

// read sets images to those with these indices, augmented and normalised.
func (t *Trainer) read(images []float32, batch []int) error {
	m := t.model
	for i, index := range batch {
		if err := t.set.Image(index, t.original); err != nil {
			return err
		}
		image := images[i*m.imageLen():][:m.imageLen()]
		if augment := t.settings.Augment; augment != (Augmentation{}) {
			augment.draw(t.random).apply(image, t.original, m.spec.Size, m.spec.Channels, m.normalisation)
		} else {
			m.normalisation.apply(image, t.original)
		}
	}
	return nil
}
