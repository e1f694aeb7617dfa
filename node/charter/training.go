package charter

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"fmt"

	"consilium/aggregate"
	"consilium/model"
	"consilium/model/data"
	"consilium/model/privacy"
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
	training := c.Training(site, c.PlanApart(images.Train))
	training.Strategy.Mu = 0
	trainer := model.NewTrainer(m, images.Train, training)
	var plateau aggregate.Plateau
	for round := 1; round <= c.Rounds && !plateau.Stops(c.Train.Patience); round++ {
		trainer.Cuts = plateau.Cuts
		loss, err := trainer.Round(ctx, round, func(done float64) {
			if progress != nil {
				progress(round, done)
			}
		})
		if err != nil {
			return err
		}
		if finished != nil {
			finished(round, loss)
		}
		if (c.Train.Patience > 0 || c.Train.Schedule == "plateau") && images.Validation.Len() > 0 {
			metrics, _, err := m.Evaluate(ctx, images.Validation)
			if err != nil {
				return err
			}
			plateau.Note(round, metrics.MacroF1)
		}
	}
	if training.Privacy == nil {
		return nil
	}
	noise, _ := training.Privacy.Closing()
	tally, err := m.ValidatePrivately(ctx, images.Validation, noise)
	m.SetThreshold(tally.Threshold())
	return err
}
