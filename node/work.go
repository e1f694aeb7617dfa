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
	"consilium/node/task/tasks"
)

type result struct {
	work      aggregate.Work
	trained   []float32
	scores    []aggregate.Scores
	statement []byte
	err       error
}

// startWork scores and trains beside the loop, which stops the work before it
// touches the learner again.
func (n *Node) startWork(ctx context.Context, work aggregate.Work) {
	phase := task.RoundValidation
	if !tasks.For(n.live.rules).Schema().Probes(work.Round) {
		phase = task.Comparison
	}
	images := n.images
	n.work.start(ctx, func(ctx context.Context) result {
		r := result{work: work}
		if n.remembered != images {
			if r.err = n.home.RememberUse(images); r.err != nil {
				return r
			}
			n.remembered = images
		}
		if work.Stage == aggregate.Training {
			r.trained, r.scores, r.err = n.train(ctx, work, phase)
		} else if work.Publishing {
			r.statement, r.err = n.statement(ctx, work)
		} else {
			r.scores, r.err = n.close(ctx, work)
		}
		if r.err == nil && work.Paired {
			var best score.Evaluation
			best, r.err = n.evaluate(ctx, work, task.Evaluation{Phase: task.Comparison, Chosen: true})
			r.scores = append(r.scores, best.Lanes())
		}
		return r
	})
}

func (n *Node) train(ctx context.Context, work aggregate.Work, phase task.Phase) ([]float32, []aggregate.Scores, error) {
	private := n.home.Founding.Private()
	if private {
		if err := n.site.Charge(ctx, work); err != nil {
			return nil, nil, err
		}
	}
	started := time.Now()
	shared := task.Candidate{State: work.State, Weights: work.Weights}
	e, err := n.learner.Score(ctx, shared, phase)
	if err != nil {
		return nil, nil, err
	}
	n.keepLocal(work, e)
	told, err := n.disclose(e, work, aggregate.OnValidation, shared)
	if err != nil {
		return nil, nil, err
	}
	if work.Repeat {
		n.learner.Reseed(secretSeed())
	}
	trained, err := n.trainInTime(ctx, work, time.Since(started))
	// A shared model too ruined to train on must still be scored, or the gate would never hear of it.
	// The site sends no update with the scores, and under error reset so gives up its residual.
	unfit := errors.Is(err, model.ErrNotFinite) && ruined(&e, n.home.Founding) && work.GateState.Round > 0
	if unfit && !n.scoredRuin {
		n.scoredRuin = true
		return work.Weights, []aggregate.Scores{told.Lanes()}, nil
	}
	n.scoredRuin = unfit
	if err == nil && !private && trained.Loss != nil {
		err = told.SetTrainLoss(*trained.Loss, n.learner.TrainCount())
	}
	return trained.Weights, []aggregate.Scores{told.Lanes()}, err
}

// ruined reports whether the model that a site has scored is far worse than one that merely guesses.
func ruined(e *score.Evaluation, rules *charter.Charter) bool {
	const ruinedLoss = 10
	if ranged, ok := tasks.For(rules).Schema().Objective.(score.Ranged); ok {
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
func (n *Node) trainInTime(ctx context.Context, work aggregate.Work, scoring time.Duration) (task.Trained, error) {
	if n.tooLarge != nil {
		return task.Trained{}, n.tooLarge
	}
	deadline := work.Closes.Add(-sendingTime(n.live.rules))
	if work.Paired {
		deadline = deadline.Add(-scoring)
	}
	var reached float64
	work.Weights = work.Start
	trained, err := n.learner.Train(ctx, work, deadline, func(done float64) {
		if reached = done; n.options.Training != nil {
			n.options.Training(work.Round+1, done)
		}
	})
	if err == nil && trained.Cut && !n.hurried {
		n.note("%s had time for %.1f%% of its training in round %d. It sends what it has, and goes on through its images in the next round. "+
			"A longer exchange.round_timeout would let it finish.", n.home.Self.Name, 100*reached, work.Round+1)
	}
	if n.hurried = trained.Cut; err == nil {
		if err := n.keepMoments(work.Round + 1); err != nil {
			n.note("The optimiser's moments of round %d could not be kept: %v.", work.Round+1, err)
		}
	}
	return trained, err
}

// keepLocal keeps the local evaluation, whose loss is no reason to sit out a round.
func (n *Node) keepLocal(work aggregate.Work, e score.Evaluation) {
	if e.Local == nil || work.Round == 0 && work.Stage == aggregate.Training {
		return
	}
	if err := n.site.KeepLocalEvaluation(work.State, e.Local); err != nil {
		n.note("The heat maps of round %d could not be kept: %v.", work.Round, err)
	}
}

// answer runs in the loop. The cause of a failure stays at this site.
func (n *Node) answer(ctx context.Context, r result) error {
	if n.rebuildsCache(ctx, r) {
		return nil
	}
	if n.live.abstains = ""; r.err == nil {
		if n.tellHeldOut(); r.work.Publishing {
			return n.machine.Publish(time.Now(), r.work.Height, r.statement)
		}
		return n.machine.Contribute(time.Now(), r.work.Height, r.trained, r.scores)
	}
	n.live.problem = fmt.Sprintf("%s abstains from round %d: %v.", n.home.Self.Name, r.work.Round+1, r.err)
	n.live.abstains = n.live.problem
	n.note("%s", n.live.problem)
	reason := aggregate.Failed
	if errors.Is(r.err, model.ErrNotFinite) {
		reason = aggregate.NotFinite
	}
	return n.machine.Abstain(time.Now(), r.work.Height, reason)
}
