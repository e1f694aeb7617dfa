package charter

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"

	"consilium/model"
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

// Local is the charter for training with no federation: no shared model pulls, and no one waits for a round.
func (c *Charter) Local() *Charter {
	local := *c
	local.Strategy.Mu, local.Exchange.RoundTimeout = 0, Duration{}
	return &local
}

func (s *Settings) augmentation() model.Augmentation {
	a := s.Augment
	return model.Augmentation{
		FlipAcross: a.Flip == "horizontal" || a.Flip == "both", FlipDown: a.Flip == "vertical" || a.Flip == "both",
		Turn: a.Turn, Shift: a.Shift, Brightness: a.Brightness, Contrast: a.Contrast,
	}
}
