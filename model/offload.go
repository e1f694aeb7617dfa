package model

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"gorgonia.org/tensor"

	"consilium/model/device"
	"consilium/model/floats"
	"consilium/model/head"
	"consilium/model/internal/kernel"
	"consilium/model/internal/nn"
)

const (
	// A device encodes up to deviceImages at once, and up to devicePixels.
	deviceImages, devicePixels = 256, 32 * 224 * 224
	// casesToATry are encoded between two tries of a device that has failed.
	casesToATry = 8
)

func (m *Model) openOn(ctx context.Context, d device.Device) (*device.Session, error) {
	w, err := m.plan.newWorkspace()
	if err != nil {
		return nil, err
	}
	return device.Open(ctx, d, device.Describe(w.net, nn.Shape{H: m.spec.Size, W: m.spec.Size, C: m.spec.Channels}), m.state)
}

// stepOnDevice is stepHere with the same batches, augmentation and dropout. It changes the model only at its end.
func (t *Trainer) stepOnDevice(ctx context.Context, round int, rate float64, progress func(float64)) (meanLoss float64, err error) {
	m, s, local := t.model, t.settings, &t.settings.Strategy
	session, err := m.openOn(ctx, t.Device)
	if err != nil {
		return 0, err
	}
	defer session.Wait() //nolint:errcheck // End tells, unless another error came first
	var images []float32
	steps, step := t.plainSteps(round, new(float64), func(batch []int) (float64, error) {
		err := t.sendStep(ctx, session, batch, &images)
		if err == nil && t.Pace.taken == 0 { // the pace needs the time of a whole step
			err = session.Wait()
		}
		return 0, err
	})
	local.Begin(m.state, rate, steps)
	lesson := device.Lesson{
		Optimiser: cmp.Or(s.Optimiser, Optimisers[0]), Rate: rate, WeightDecay: s.WeightDecay, Focal: s.Focal, Smoothing: s.Smoothing,
		LogPriors: t.logPriors, Mu: local.Mu, SlicesAtOnce: s.slicesAtOnce(),
	}
	lesson.Correction, lesson.Scale = local.Correction()
	if err := session.Begin(ctx, lesson, t.optimiser); err != nil {
		return 0, err
	}
	t.Pace.queued = 1
	defer func() { t.Pace.queued = 0 }()
	if err := t.takeSteps(ctx, steps, step, progress); err != nil {
		return 0, err
	}
	loss, err := session.End(ctx, m.state, t.optimiser)
	local.Took(t.Pace.taken)
	return loss / float64(t.set.Len()*s.Epochs), err
}

// sendStep reads a batch into a buffer, and leaves the device at work on it.
func (t *Trainer) sendStep(ctx context.Context, session *device.Session, batch []int, buffer *[]float32) error {
	var targets device.Targets
	for _, index := range batch {
		if t.model.spec.Multilabel {
			targets.Marks = append(targets.Marks, t.set.Marks(index))
		} else {
			targets.Labels = append(targets.Labels, t.set.Label(index))
		}
	}
	room := func(images int) []float32 { return kernel.Resize(buffer, images*t.model.imageLen()) }
	if !t.set.OfCases() {
		if err := t.read(room(len(batch)), batch); err != nil {
			return err
		}
		return session.Step(ctx, targets, *buffer, t.random)
	}
	for number, index := range batch {
		images, change := t.set.Case(index), t.settings.Augment.draw(t.random)
		for part := range slices.Chunk(upTo(images.Len()), t.settings.slicesAtOnce()) {
			if err := t.readSlices(room(len(part)), images, part, change); err != nil {
				return err
			}
			if err := session.Pool(ctx, number, *buffer); err != nil {
				return err
			}
		}
	}
	return session.Step(ctx, targets, nil, t.random)
}

// Cases is the model's Cases of the training set. The device encodes them, and the node whatever part that fails on.
func (t *Trainer) Cases(ctx context.Context, progress func(done float64)) (head.Cases, error) {
	m := t.model
	if t.Device == nil {
		return m.Cases(ctx, t.set, progress)
	}
	batch := max(1, min(deviceImages, devicePixels/(m.spec.Size*m.spec.Size)))
	size := batch
	if t.set.OfCases() {
		size = casesToATry
	}
	var session *device.Session
	var features [][]float32
	for indices := range slices.Chunk(upTo(t.set.Len()), size) {
		var part [][]float32
		var err error
		if session == nil {
			session, err = m.openOn(ctx, t.Device)
		}
		if err == nil {
			part, err = m.encode(ctx, t.set.Subset(indices), t.encoderOn(ctx, session, batch), nil)
		}
		if errors.Is(err, device.ErrFailed) {
			session = nil
			part, err = m.Features(ctx, t.set.Subset(indices), m.Cache)
		}
		if err != nil {
			return head.Cases{}, err
		}
		if features = append(features, part...); progress != nil {
			progress(float64(len(features)) / float64(t.set.Len()))
		}
	}
	return m.casesOf(t.set, features), nil
}

// encoderOn keeps its features apart from the node's own, so that no score rests on them.
func (t *Trainer) encoderOn(ctx context.Context, session *device.Session, batch int) encoder {
	m := t.model
	cache := m.cacheIn(m.Cache)
	cache.Variant, cache.Batch = session.Precision(), batch
	return encoder{cache, func(images *tensor.Dense) ([][]float32, error) {
		pixels, _, err := m.pixels(images)
		if err != nil {
			return nil, err
		}
		least := 0
		if t.settings.Privacy != nil { // a GPU's rounding goes by the batch's size, through which one patient would bear on another's features
			least = batch
		}
		normal := make([]float32, len(pixels))
		for at := 0; at < len(pixels); at += m.imageLen() {
			m.normalisation.apply(normal[at:], pixels[at:][:m.imageLen()])
		}
		features, err := session.Encode(ctx, normal, least)
		for i := range features {
			if !floats.Finite(features[i]) { // were the node to take over the others too, this patient would change their features
				image := pixels[i*m.imageLen():][:m.imageLen()]
				m.infer(m.plan, image, nn.Pass{}, func(w *workspace, _ int, _ []float32) { copy(features[i], w.net.Features()) })
			}
		}
		return features, err
	}}
}
