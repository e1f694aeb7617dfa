package node

import (
	"context"
	"crypto/rand"
	"encoding/binary"
	"fmt"

	"consilium/model"
	"consilium/model/data"
	"consilium/node/charter"
	"consilium/xai"
)

// learner is all that a node knows of a model: a flat state, and what can be
// done with one. The node makes one call at a time.
type learner interface {
	trainCount() int
	// reseed makes the training to come differ from all before, by a secret.
	reseed()
	train(ctx context.Context, weights []float32, round int, progress func(done float64)) (trained []float32, loss float64, err error)
	score(ctx context.Context, weights []float32, test bool) (evaluation, error)
}

// builtIn trains one of package model's networks.
type builtIn struct {
	model    *model.Model
	trainer  *model.Trainer
	data     *data.Source
	probe    int
	seed     uint64
	tooLarge error
}

func newBuiltIn(c *charter.Charter, site string, d *data.Source) (*builtIn, error) {
	m, err := model.New(c.Spec(), uint64(c.Seed))
	if err != nil {
		return nil, err
	}
	training := c.Training(site)
	return &builtIn{model: m, trainer: model.NewTrainer(m, d.Train, training), data: d, probe: c.Explain.Probe, seed: training.Seed, tooLarge: checkMemory(c, d)}, nil
}

// checkMemory's verdict never stops a node, whose vote is needed to lower the batch.
func checkMemory(c *charter.Charter, d *data.Source) error {
	if d.Train.Len() == 0 {
		return nil
	}
	if err := c.Spec().CheckMemory(min(c.Train.Batch, d.Train.Len()), 1); err != nil {
		return fmt.Errorf("%w (the members can change it with 'consilium set train.batch=N')", err)
	}
	return nil
}

func (b *builtIn) trainCount() int { return b.data.Train.Len() }

func (b *builtIn) reseed() {
	var secret [8]byte
	_, _ = rand.Read(secret[:]) // it never fails
	b.trainer.Reseed(binary.BigEndian.Uint64(secret[:]))
}

func (b *builtIn) train(ctx context.Context, weights []float32, round int, progress func(float64)) ([]float32, float64, error) {
	if b.tooLarge != nil {
		return nil, 0, b.tooLarge
	}
	if err := b.model.SetState(weights); err != nil {
		return nil, 0, err
	}
	loss, err := b.trainer.Round(ctx, round, progress)
	return b.model.State(), loss, err
}

func (b *builtIn) score(ctx context.Context, weights []float32, test bool) (e evaluation, err error) {
	if err := b.model.SetState(weights); err != nil {
		return e, err
	}
	if test {
		_, e.tally, err = b.model.Evaluate(ctx, b.data.Test)
		return e, err
	}
	if _, e.tally, err = b.model.Evaluate(ctx, b.data.Validation); err != nil {
		return e, err
	}
	e.explained, err = xai.Probe(ctx, b.model, b.data.Validation, b.probe, b.seed)
	return e, err
}
