package node

import (
	"context"
	"errors"
	"fmt"
	"time"

	"consilium/aggregate"
	"consilium/model/external"
	"consilium/node/charter"
	"consilium/xai"
)

// outside is a model that the site's own program holds.
type outside struct {
	trainer *external.Trainer // nil at a site that only relays and votes
	rules   *charter.Charter
	site    string
	secret  uint64
}

var errNoTrainer = errors.New("this site has no trainer")

func (o *outside) trainCount() int {
	if o.trainer == nil {
		return 0
	}
	return o.trainer.Health().Count
}

func (o *outside) reseed() { o.secret = secretSeed() }

// correct has nothing to do, since a charter refuses SCAFFOLD for a trainer.
func (o *outside) correct([]float32) {}

func (o *outside) train(ctx context.Context, work aggregate.Work, deadline time.Time, progress func(float64)) (localModel, error) {
	if o.trainer == nil {
		return localModel{}, errNoTrainer
	}
	round := o.rules.TrainersRound(o.site, work.Round+1, work.Cuts)
	// A trainer that hangs is then named while the others still wait for it.
	round.Limit = o.rules.Exchange.RoundTimeout.Value / 2
	round.Seed ^= uint32(o.secret)
	round.Deadline = deadline
	weights, outcome, err := o.trainer.Train(ctx, work.Weights, round, progress)
	return localModel{weights, outcome.Loss, outcome.Cut}, err
}

func (o *outside) score(ctx context.Context, weights []float32, of occasion) (e evaluation, err error) {
	if o.trainer == nil {
		return e, errNoTrainer
	}
	scoring := external.Scoring{
		Split: external.Validation, Method: o.rules.Explain.Method, Seed: o.rules.Training(o.site, nil).Seed, Limit: o.rules.Exchange.RoundTimeout.Value / 2,
	}
	probed := of == roundValidation || of == closingValidation
	if probed {
		scoring.Probe = o.rules.Explain.Probe
	} else if of == closingTest {
		scoring.Split = external.Test
	}
	scores, err := o.trainer.Score(ctx, weights, scoring)
	if err != nil {
		return e, err
	}
	e.tally = scores.Tally
	for _, sum := range scores.Sums {
		e.extra = append(e.extra, sum.Merit, sum.Cases)
	}
	if probed {
		e.own = trainersEvidence(scores)
		e.explained = e.own.Explained
	}
	return e, nil
}

func trainersEvidence(scores external.Scores) *evidence {
	own := &evidence{Format: evidenceFormat, Validation: scores.Metrics}
	for _, m := range scores.Maps {
		heat := xai.Map{
			Image: m.Image, Class: m.Class, Probability: m.Probability, Width: m.Width, Cells: m.Cells,
			DeletionAUC: m.DeletionAUC, Faithfulness: m.Faithfulness, IncreaseInConfidence: m.Increase,
		}
		own.Explained.Add(heat)
		if picture := m.Picture(); picture != nil && len(own.Probe) < mostEvidence {
			own.Probe = append(own.Probe, probed{Name: fmt.Sprintf("validation[%d]", m.Image), Label: m.Label, Picture: encodePNG(picture), Map: heat})
		}
	}
	return own
}
