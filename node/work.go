package node

import (
	"context"
	"errors"
	"fmt"
	"time"

	"consilium/aggregate"
	"consilium/model"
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
	l.work.start(ctx, func(ctx context.Context) result {
		r := result{work: work}
		if work.Stage == aggregate.Scoring {
			r.scores, r.err = l.scoreFinally(ctx, work)
		} else {
			r.trained, r.scores, r.err = l.train(ctx, work)
		}
		return r
	})
}

func (l *loop) train(ctx context.Context, work aggregate.Work) ([]float32, []aggregate.Scores, error) {
	e, err := l.learner.score(ctx, work.Weights, false)
	if err != nil {
		return nil, nil, err
	}
	if work.Repeat {
		l.learner.reseed()
	}
	trained, loss, err := l.learner.train(ctx, work.Weights, work.Round+1, func(done float64) {
		if l.Training != nil {
			l.Training(work.Round+1, done)
		}
	})
	if err == nil {
		err = e.setTraining(loss, l.learner.trainCount())
	}
	return trained, []aggregate.Scores{e.lanes()}, err
}

func (l *loop) scoreFinally(ctx context.Context, work aggregate.Work) (scores []aggregate.Scores, err error) {
	best := work.Weights
	if work.BestRound > 0 {
		if best, err = l.awaitWeights(ctx, work.BestState); err != nil {
			return nil, err
		}
	}
	for place, weights := range [][]float32{aggregate.OnValidation: work.Weights, aggregate.OnTest: work.Weights, aggregate.OnTestBest: best} {
		e, err := l.learner.score(ctx, weights, place != aggregate.OnValidation)
		if err != nil {
			return nil, err
		}
		scores = append(scores, e.lanes())
	}
	return scores, nil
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
func (l *loop) answer(r result) error {
	if r.err == nil {
		return l.machine.Contribute(time.Now(), r.work.Height, r.trained, r.scores)
	}
	l.problem = fmt.Sprintf("%s abstains from round %d: %v.", l.self.Name, r.work.Round+1, r.err)
	l.note("%s", l.problem)
	reason := aggregate.Failed
	if errors.Is(r.err, model.ErrNotFinite) {
		reason = aggregate.NotFinite
	}
	return l.machine.Abstain(time.Now(), r.work.Height, reason)
}
