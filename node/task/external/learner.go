package external

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"consilium/aggregate"
	"consilium/model"
	"consilium/model/external"
	"consilium/model/head"
	"consilium/node/charter"
	"consilium/node/task"
	"consilium/node/task/score"
	"consilium/xai"
)

type learner struct {
	rules     *charter.Charter
	trainer   *external.Supervisor // nil at a site that only relays and votes
	training  model.Training
	secret    uint64
	evaluated *external.Model // if set, its own calibration and rule stand for a candidate's findings
	// The scores of the set that the closing steps last read.
	scores   external.Evaluation
	scoresOf scoresOf
}

type scoresOf struct {
	state  aggregate.Hash
	starts int // of the trainer, which may read other data each time
	phase  task.Phase
}

var _ interface {
	task.HeadLearner
	task.Predictor
} = (*learner)(nil)

var errNoTrainer = errors.New("this site has no trainer")

func newLearner(rules *charter.Charter, site task.Site) *learner {
	evaluated, _ := site.Evaluated.(*external.Model)
	return &learner{evaluated: evaluated, rules: rules, trainer: site.Trainer, training: task.Training(rules, site.Name, nil)}
}

func (l *learner) TrainCount() int {
	if l.trainer == nil {
		return 0
	}
	return l.trainer.Health().Count
}

func (l *learner) Reseed(secret uint64) { l.secret = secret }

func (l *learner) Train(ctx context.Context, work aggregate.Work, deadline time.Time, progress func(float64)) (task.Trained, error) {
	if l.trainer == nil {
		return task.Trained{}, errNoTrainer
	}
	t, number := l.training, work.Round+1
	round := external.Round{
		Number: number, Rounds: t.Rounds, Epochs: t.Epochs, Batch: t.Batch, LR: t.Rate(number, work.Cuts),
		Seed: uint32(rand.NewPCG(t.Seed, uint64(number)).Uint64() ^ l.secret), Limit: task.LongestSilence(l.rules), Deadline: deadline,
	}
	weights, outcome, err := l.trainer.Train(ctx, work.Weights, round, progress)
	return task.Trained{Weights: weights, Loss: outcome.Loss, Cut: outcome.Cut}, err
}

func (l *learner) scoring(phase task.Phase) external.Scoring {
	scoring := external.Scoring{Split: external.Validation, Method: l.rules.Explain.Method, Seed: l.training.Seed, Limit: task.LongestSilence(l.rules)}
	if phase.Probes() {
		scoring.Probe = l.rules.Explain.Probe
	} else if phase == task.ClosingTest {
		scoring.Split = external.Test
	}
	return scoring
}

func (l *learner) Score(ctx context.Context, c task.Candidate, phase task.Phase) (e score.Evaluation, err error) {
	if l.trainer == nil {
		return e, errNoTrainer
	}
	findings, err := head.Decode(c.Findings)
	if err != nil {
		return e, err
	}
	var scores external.Evaluation
	if phase == task.ClosingTest { // so that the tally and the intervals are of the same predictions
		scores, err = l.closingScores(ctx, c, phase)
	} else {
		scores, err = l.trainer.Score(ctx, c.Weights, l.scoring(phase))
	}
	if err != nil {
		return e, err
	}
	scores = scores.Finished(l.finish(findings), l.rules.Classes)
	if e.Tally = scores.Tally; scores.Detections != nil {
		e.Extra = scores.Tallies.Lanes()
	}
	for _, sum := range scores.Sums {
		e.Extra = append(e.Extra, sum.Shares, sum.Cases)
	}
	if phase.Probes() {
		e.Local = localEvaluation(scores)
		e.Explained = e.Local.Explained
	}
	return e, nil
}

func localEvaluation(scores external.Evaluation) *score.Local {
	local := &score.Local{Validation: scores.Metrics}
	for _, m := range scores.Maps {
		heat := xai.Map{
			Image: m.Image, Class: m.Class, Probability: m.Probability, Width: m.Width, Cells: m.Cells,
			DeletionAUC: m.DeletionAUC, Faithfulness: m.Faithfulness, IncreaseInConfidence: m.Increase,
		}
		local.Explained.Add(heat)
		if picture := m.Picture(); picture != nil && len(local.Probe) < score.MostProbed {
			local.Probe = append(local.Probe, score.Probed{Name: fmt.Sprintf("validation[%d]", m.Image), Label: m.Label, Picture: score.EncodePNG(picture), Map: heat})
		}
	}
	return local
}
