package node

import (
	"context"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"time"

	"consilium/aggregate"
	"consilium/model"
	"consilium/model/data"
	"consilium/model/privacy"
	"consilium/node/charter"
	"consilium/xai"
)

// learner is all that a node knows of a model: a flat state, and what can be
// done with one. The node makes one call at a time.
type learner interface {
	trainCount() int
	// reseed makes the training to come differ from all before, by a secret.
	reseed()
	// train returns with what it has by the deadline.
	train(ctx context.Context, work aggregate.Work, deadline time.Time, progress func(done float64)) (localModel, error)
	// correct takes SCAFFOLD's drift of the last round.
	correct(drift []float32)
	score(ctx context.Context, weights []float32, of occasion) (evaluation, error)
}

// A localModel is the shared one after a site's training.
type localModel struct {
	weights []float32
	loss    *float64 // a trainer that was cut short may give none
	cut     bool     // by the deadline
}

// sendingTime is kept free at the end of a round, to compress and send an update.
func sendingTime(rules *charter.Charter) time.Duration { return rules.Exchange.RoundTimeout.Value / 5 }

// An heir is a learner with more than the weights to carry from round to round, such as an optimiser's moments.
type heir interface {
	// inherit takes that from the learner which it replaces.
	inherit(old learner)
	optimiser() *model.Optimiser
}

// An occasion is why a model is scored.
type occasion int

const (
	roundValidation occasion = iota // with the heat maps' scores
	closingValidation
	comparison // on validation with no heat maps, as for the best model beside the newest
	closingTest
)

// builtIn trains one of package model's networks.
type builtIn struct {
	model    *model.Model
	trainer  *model.Trainer
	data     *data.Source
	plan     *privacy.Plan
	probe    int
	method   string
	seed     uint64
	tooLarge error
}

func newBuiltIn(c *charter.Charter, site string, d *data.Source, plan *privacy.Plan) (*builtIn, error) {
	m, err := model.New(c.Spec(), uint64(c.Seed))
	if err != nil {
		return nil, err
	}
	training := c.Training(site, plan)
	return &builtIn{model: m, trainer: model.NewTrainer(m, d.Train, training), data: d, plan: plan, probe: c.Explain.Probe, method: c.Explain.Method, seed: training.Seed, tooLarge: checkMemory(c, d)}, nil
}

// checkMemory's verdict never stops a node, whose vote is needed to lower the batch.
func checkMemory(c *charter.Charter, d *data.Source) error {
	if d.Train.Len() == 0 || c.Drafts() { // whose encoder never trains
		return nil
	}
	if err := c.Spec().CheckMemory(c.ImagesAtOnce(d.Train), 1); err != nil {
		return fmt.Errorf("%w (the members can change it with 'consilium set train.batch=N')", err)
	}
	return nil
}

func (b *builtIn) trainCount() int { return b.data.Train.Len() }

func (b *builtIn) reseed() { b.trainer.Reseed(secretSeed()) }

func secretSeed() uint64 {
	var secret [8]byte
	_, _ = rand.Read(secret[:]) // it never fails
	return binary.BigEndian.Uint64(secret[:])
}

func (b *builtIn) correct(drift []float32) { b.trainer.Correct(drift) }

func (b *builtIn) optimiser() *model.Optimiser { return b.trainer.Optimiser() }

func (b *builtIn) inherit(old learner) {
	if old, ok := old.(*builtIn); ok {
		b.trainer.Inherit(old.trainer)
	}
}

func (b *builtIn) train(ctx context.Context, work aggregate.Work, deadline time.Time, progress func(float64)) (localModel, error) {
	if b.tooLarge != nil {
		return localModel{}, b.tooLarge
	}
	if err := b.model.SetState(work.Weights); err != nil {
		return localModel{}, err
	}
	b.trainer.Cuts, b.trainer.Pace.Deadline = work.Cuts, deadline
	loss, err := b.trainer.Round(ctx, work.Round+1, progress)
	return localModel{b.model.State(), &loss, b.trainer.Pace.Done() < 1}, err
}

func (b *builtIn) score(ctx context.Context, weights []float32, of occasion) (e evaluation, err error) {
	if err := b.model.SetState(weights); err != nil {
		return e, err
	}
	switch {
	case of == closingTest && b.plan == nil:
		_, e.tally, err = b.model.Evaluate(ctx, b.data.Test)
	case of == comparison && b.plan == nil:
		_, e.tally, err = b.model.Evaluate(ctx, b.data.Validation)
	case of == roundValidation || of == closingValidation:
		e, err = b.validate(ctx)
	}
	if b.plan == nil || err != nil {
		return e, err
	}
	noised, err := b.scorePrivately(ctx, of)
	noised.own = e.own
	return noised, err
}

// validate is exact. Under privacy it serves only the site's own evidence.
func (b *builtIn) validate(ctx context.Context) (e evaluation, err error) {
	var metrics model.Metrics
	var maps []xai.Map
	if metrics, e.tally, err = b.model.Evaluate(ctx, b.data.Validation); err != nil {
		return e, err
	}
	if e.explained, maps, err = xai.Probe(ctx, b.model, b.data.Validation, b.probe, b.seed, b.method); err != nil {
		return e, err
	}
	e.own, err = newEvidence(b.data.Validation, metrics, e.explained, maps)
	return e, err
}

// scorePrivately spends what the plan sets aside for one such occasion.
func (b *builtIn) scorePrivately(ctx context.Context, of occasion) (e evaluation, err error) {
	switch validation, test := b.plan.Closing(); of {
	case closingTest:
		e.tally, err = b.model.TestPrivately(ctx, b.data.Test, test)
	case closingValidation:
		e.tally, err = b.model.ValidatePrivately(ctx, b.data.Validation, validation)
	case roundValidation:
		if e.tally, err = b.model.ValidatePrivately(ctx, b.data.Validation, b.plan.Validation()); err == nil {
			e.explained, err = xai.ProbePrivately(ctx, b.model, b.data.Validation, b.plan.Probe(b.probe), b.method)
		}
	default:
		err = errors.New("the privacy budget has nothing for a comparison")
	}
	return e, err
}
