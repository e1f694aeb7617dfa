package node

import (
	"context"
	"errors"
	"fmt"
	"time"

	"consilium/aggregate"
	"consilium/model"
	"consilium/node/charter"
	"consilium/node/task"
	"consilium/node/task/score"
)

type result struct {
	work    aggregate.Work
	trained []float32
	scores  []aggregate.Scores
	err     error
}

// startWork scores and trains beside the loop, which stops the work before it
// touches the learner again.
func (l *loop) startWork(ctx context.Context, work aggregate.Work) {
	phase := task.RoundValidation
	if !schemaOf(l.rules).Probes(work.Round) {
		phase = task.Comparison
	}
	l.work.start(ctx, func(ctx context.Context) result {
		r := result{work: work}
		switch private := l.founding.Private(); {
		case work.Stage == aggregate.Training:
			r.trained, r.scores, r.err = l.train(ctx, work, phase, private)
		case private:
			r.scores, r.err = l.closePrivately(ctx, work)
		default:
			r.scores, r.err = l.scoreFinally(ctx, work)
		}
		if r.err == nil && work.Paired {
			var best aggregate.Scores
			best, r.err = l.scoreBest(ctx, work, task.Comparison)
			r.scores = append(r.scores, best)
		}
		return r
	})
}

func (l *loop) train(ctx context.Context, work aggregate.Work, phase task.Phase, private bool) ([]float32, []aggregate.Scores, error) {
	if private {
		if err := l.charge(ctx, work); err != nil {
			return nil, nil, err
		}
	}
	started := time.Now()
	e, err := l.validate(ctx, work, phase)
	if err != nil {
		return nil, nil, err
	}
	told, err := l.disclose(e, work, aggregate.OnValidation, work.Weights)
	if err != nil {
		return nil, nil, err
	}
	if work.Repeat {
		l.learner.Reseed(secretSeed())
	}
	trained, err := l.trainInTime(ctx, work, time.Since(started))
	// A shared model too ruined to train on must still be scored, or the gate would never hear of it.
	unfit := errors.Is(err, model.ErrNotFinite) && ruined(&e, l.founding) && work.GateState.Round > 0
	if unfit && !l.scoredRuin {
		l.scoredRuin = true
		return work.Weights, []aggregate.Scores{told.Lanes()}, nil
	}
	l.scoredRuin = unfit
	if err == nil && !private && trained.Loss != nil {
		err = told.SetTrainLoss(*trained.Loss, l.learner.TrainCount())
	}
	return trained.Weights, []aggregate.Scores{told.Lanes()}, err
}

// ruined reports whether the model that a site has scored is far worse than one that merely guesses.
func ruined(e *score.Evaluation, rules *charter.Charter) bool {
	const ruinedLoss = 10
	if ranged, ok := schemaOf(rules).Objective.(score.Ranged); ok {
		return ranged.AtWorst(e)
	}
	if rules.Private() { // the exact loss may decide nothing that the members see
		return true
	}
	return e.Local != nil && e.Local.Validation.Loss > ruinedLoss
}

// sendingTime is kept free at the end of a round, to compress and send an update.
func sendingTime(rules *charter.Charter) time.Duration { return rules.Exchange.RoundTimeout.Value / 5 }

// trainInTime leaves time to send, and for any scoring that follows.
func (l *loop) trainInTime(ctx context.Context, work aggregate.Work, scoring time.Duration) (task.Trained, error) {
	if l.tooLarge != nil {
		return task.Trained{}, l.tooLarge
	}
	deadline := work.Closes.Add(-sendingTime(l.rules))
	if work.Paired {
		deadline = deadline.Add(-scoring)
	}
	var reached float64
	trained, err := l.learner.Train(ctx, work, deadline, func(done float64) {
		if reached = done; l.Training != nil {
			l.Training(work.Round+1, done)
		}
	})
	if err == nil && trained.Cut && !l.hurried {
		l.note("%s had time for %.1f%% of its training in round %d. It sends what it has, and goes on through its images in the next round. "+
			"A longer exchange.round_timeout would let it finish.", l.self.Name, 100*reached, work.Round+1)
	}
	if l.hurried = trained.Cut; err == nil {
		if err := l.keepMoments(work.Round + 1); err != nil {
			l.note("The optimiser's moments of round %d could not be kept: %v.", work.Round+1, err)
		}
	}
	return trained, err
}

// validate keeps the local evaluation too, whose loss is no reason to sit out a round.
func (l *loop) validate(ctx context.Context, work aggregate.Work, phase task.Phase) (score.Evaluation, error) {
	e, err := l.learner.Score(ctx, work.Weights, phase)
	if err == nil && e.Local != nil && work.Round > 0 {
		if err := l.keepLocalEvaluation(work.State, e.Local); err != nil {
			l.note("The heat maps of round %d could not be kept: %v.", work.Round, err)
		}
	}
	return e, err
}

func (l *loop) scoreLast(ctx context.Context, work aggregate.Work) ([]aggregate.Scores, error) {
	validation, err := l.validate(ctx, work, task.ClosingValidation)
	if err == nil {
		validation, err = l.disclose(validation, work, aggregate.OnValidation, work.Weights)
	}
	if err != nil {
		return nil, err
	}
	test, err := l.learner.Score(ctx, work.Weights, task.ClosingTest)
	if err == nil {
		test, err = l.disclose(test, work, aggregate.OnTest, work.Weights)
	}
	return []aggregate.Scores{aggregate.OnValidation: validation.Lanes(), aggregate.OnTest: test.Lanes()}, err
}

func (l *loop) scoreBest(ctx context.Context, work aggregate.Work, phase task.Phase) (_ aggregate.Scores, err error) {
	best := work.Weights
	if work.BestRound > 0 {
		if best, err = l.awaitWeights(ctx, work.BestState); err != nil {
			return aggregate.Scores{}, err
		}
	}
	e, err := l.learner.Score(ctx, best, phase)
	if err != nil {
		return aggregate.Scores{}, err
	}
	set := aggregate.OnValidation
	if phase == task.ClosingTest {
		set = aggregate.OnTest
	}
	e, err = l.disclose(e, work, set, best)
	return e.Lanes(), err
}

func (l *loop) scoreFinally(ctx context.Context, work aggregate.Work) ([]aggregate.Scores, error) {
	scores, err := l.scoreLast(ctx, work)
	if err != nil {
		return nil, err
	}
	best, err := l.scoreBest(ctx, work, task.ClosingTest)
	return append(scores, best), err
}

// closePrivately scores the last model alone, since no other is best.
func (l *loop) closePrivately(ctx context.Context, work aggregate.Work) ([]aggregate.Scores, error) {
	scores, err := l.closeOnce(ctx, work, func() ([]aggregate.Scores, error) { return l.scoreLast(ctx, work) })
	none := score.Evaluation{Tally: model.Tally{Counts: make([]int64, model.TallyLen(len(l.founding.Classes)))}}
	return append(scores, none.Lanes()), err
}

// awaitWeights gives an errand time to fetch a checkpoint from before this site caught up.
func (s *site) awaitWeights(ctx context.Context, hash aggregate.Hash) ([]float32, error) {
	for tries := 0; ; tries++ {
		weights, err := s.weights(hash)
		if err == nil || tries == 30 {
			return weights, err
		}
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-time.After(errandPause):
		}
	}
}

// answer runs in the loop. The cause of a failure stays at this site.
func (l *loop) answer(ctx context.Context, r result) error {
	if l.rebuildsCache(ctx, r) {
		return nil
	}
	if l.abstains = ""; r.err == nil {
		l.tellHeldOut()
		return l.machine.Contribute(time.Now(), r.work.Height, r.trained, r.scores)
	}
	l.problem = fmt.Sprintf("%s abstains from round %d: %v.", l.self.Name, r.work.Round+1, r.err)
	l.abstains = l.problem
	l.note("%s", l.problem)
	reason := aggregate.Failed
	if errors.Is(r.err, model.ErrNotFinite) {
		reason = aggregate.NotFinite
	}
	return l.machine.Abstain(time.Now(), r.work.Height, reason)
}
