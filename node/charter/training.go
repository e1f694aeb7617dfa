package charter

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"math/rand/v2"

	"consilium/aggregate"
	"consilium/model"
	"consilium/model/data"
	"consilium/model/external"
	"consilium/model/privacy"
	"consilium/model/report"
)

// Training is how the named site trains. Each site draws from a stream of its own. The plan is nil without privacy.
func (c *Charter) Training(site string, plan *privacy.Plan) model.Training {
	digest := sha256.Sum256(fmt.Appendf(nil, "%d %s", c.Seed, site))
	t := model.Training{
		Epochs: c.Train.Epochs, Batch: c.Train.Batch, Rounds: c.Rounds, LR: c.Train.LR, WeightDecay: c.Train.WeightDecay,
		Optimiser: c.Train.Optimiser, Schedule: c.Train.Schedule, Focal: c.Train.Loss == "focal", Smoothing: c.Train.Smoothing,
		Augment: c.augmentation(), Seed: binary.BigEndian.Uint64(digest[:]), Privacy: plan,
	}
	switch c.Strategy.Name {
	case "fedprox":
		t.Strategy.Mu = c.Strategy.Mu
	case "scaffold":
		t.Strategy.Renewal = c.Exchange.Density
	}
	return t
}

// TrainersRound is what the named site's trainer is asked in a round, from 1, after some cuts of the learning rate.
func (c *Charter) TrainersRound(site string, round, cuts int) external.Round {
	t := c.Training(site, nil)
	seed := rand.NewPCG(t.Seed, uint64(round)).Uint64()
	return external.Round{Number: round, Rounds: t.Rounds, Epochs: t.Epochs, Batch: t.Batch, LR: t.Rate(round, cuts), Seed: uint32(seed)}
}

// ImagesAtOnce is the most of a set that training holds in memory.
func (s *Settings) ImagesAtOnce(train *data.Set) int {
	t := model.Training{Batch: s.Train.Batch}
	if s.Private() {
		t.Privacy = new(privacy.Plan)
	}
	return t.ImagesAtOnce(train)
}

// PlanApart is for training outside the federation, on a budget of its own. It is nil without privacy.
func (c *Charter) PlanApart(train *data.Set) *privacy.Plan {
	if !c.Private() {
		return nil
	}
	budget := c.Budget(len(c.Members))
	budget.Rounds = c.Rounds
	return &privacy.Plan{Budget: budget, Clip: c.Privacy.Clip, Size: budget.Size(train.Patients())}
}

// TrainApart trains m on one source with no federation, by the charter's settings. Either function may be nil.
func (c *Charter) TrainApart(ctx context.Context, m *model.Model, site string, images *data.Source,
	progress func(round int, done float64), finished func(round int, loss float64),
) error {
	if c.Private() {
		var err error
		if images, _, err = c.Units(images); err != nil {
			return err
		}
	}
	training := c.Training(site, c.PlanApart(images.Train))
	training.Strategy.Mu = 0
	trainer := model.NewTrainer(m, images.Train, training)
	err := c.RoundsApart(watched(ctx, &trainer.Cuts, trainer.Round, progress, finished), func() (float64, bool, error) {
		metrics, _, err := m.Evaluate(ctx, images.Validation)
		return metrics.MacroF1, metrics.Count > 0, err
	})
	if err != nil || training.Privacy == nil {
		return err
	}
	noise, _ := training.Privacy.Closing()
	tally, err := m.ValidatePrivately(ctx, images.Validation, noise)
	m.SetThreshold(tally.Threshold())
	return err
}

// TrainWriterApart is TrainApart for a model that drafts reports.
func (c *Charter) TrainWriterApart(ctx context.Context, m *report.Model, site string, images *data.Source,
	progress func(round int, done float64), finished func(round int, loss float64),
) error {
	training := c.WritersTraining(site)
	training.Strategy.Mu = 0
	trainer := report.NewTrainer(m, images.Train, training)
	return c.RoundsApart(watched(ctx, &trainer.Cuts, trainer.Round, progress, finished), func() (float64, bool, error) {
		scored, err := m.Evaluate(ctx, images.Validation, c.Scoring(true))
		drafts := scored.Wording.Comparison()
		merit, _ := drafts.Merit()
		return merit, drafts.Count > 0, err
	})
}

// watched makes a trainer's rounds tell of themselves.
func watched(ctx context.Context, trainersCuts *int, train func(context.Context, int, func(float64)) (float64, error),
	progress func(round int, done float64), finished func(round int, loss float64),
) func(round, cuts int) error {
	return func(round, cuts int) error {
		*trainersCuts = cuts
		loss, err := train(ctx, round, func(done float64) {
			if progress != nil {
				progress(round, done)
			}
		})
		if err == nil && finished != nil {
			finished(round, loss)
		}
		return err
	}
}

// RoundsApart runs the charter's rounds with no federation. validate is called only where the schedule or the patience goes by its merit.
func (c *Charter) RoundsApart(train func(round, cuts int) error, validate func() (merit float64, known bool, err error)) error {
	var plateau aggregate.Plateau
	for round := 1; round <= c.Rounds && !plateau.Stops(c.Train.Patience); round++ {
		if err := train(round, plateau.Cuts); err != nil {
			return err
		}
		if c.Train.Patience == 0 && c.Train.Schedule != "plateau" {
			continue
		}
		merit, known, err := validate()
		if err != nil {
			return err
		}
		if known {
			plateau.Note(round, merit)
		}
	}
	return nil
}
