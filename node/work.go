package node

import (
	"context"
	"errors"
	"time"

	"consilium/aggregate"
	"consilium/model"
)

// worker scores and trains beside the node's loop, one piece of work at a time.
type worker struct {
	node     *Node
	observer Observer

	// Both are nil while there is no work. results is closed when the work has ended.
	cancel  context.CancelFunc
	results chan result
}

type result struct {
	work    aggregate.Work
	trained []float32
	scores  []aggregate.Scores
	err     error
}

func (w *worker) start(ctx context.Context, work aggregate.Work) {
	ctx, w.cancel = context.WithCancel(ctx)
	results := make(chan result, 1)
	w.results = results
	go func() {
		defer close(results)
		r := result{work: work}
		if work.Progress.Stage == aggregate.Scoring {
			r.scores, r.err = w.scoreFinally(ctx, work)
		} else {
			r.trained, r.scores, r.err = w.train(ctx, work)
		}
		results <- r
	}()
}

// stop abandons any work, and waits until the learner is free.
func (w *worker) stop() {
	if w.cancel == nil {
		return
	}
	w.cancel()
	for range w.results {
		continue
	}
	w.cancel, w.results = nil, nil
}

func (w *worker) train(ctx context.Context, work aggregate.Work) ([]float32, []aggregate.Scores, error) {
	l, round := w.node.learner, work.Progress.Round+1
	e, err := l.score(ctx, work.Weights, false)
	if err != nil {
		return nil, nil, err
	}
	trained, loss, err := l.train(ctx, work.Weights, round, func(done float64) {
		if w.observer.Training != nil {
			w.observer.Training(round, done)
		}
	})
	if err == nil {
		err = e.setTraining(loss, l.trainCount())
	}
	return trained, []aggregate.Scores{e.lanes()}, err
}

func (w *worker) scoreFinally(ctx context.Context, work aggregate.Work) ([]aggregate.Scores, error) {
	best := work.Weights
	if work.Progress.BestRound > 0 {
		var err error
		if best, err = w.node.weights(work.Progress.BestRound); err != nil {
			return nil, err
		}
	}
	var scores []aggregate.Scores
	for place, weights := range [][]float32{aggregate.OnValidation: work.Weights, aggregate.OnTest: work.Weights, aggregate.OnTestBest: best} {
		e, err := w.node.learner.score(ctx, weights, place != aggregate.OnValidation)
		if err != nil {
			return nil, err
		}
		scores = append(scores, e.lanes())
	}
	return scores, nil
}

// answer runs in the node's loop. The cause of a failure stays in this site's log.
func (w *worker) answer(r result) error {
	machine := w.node.machine
	if r.err == nil {
		return machine.Contribute(time.Now(), r.work.Height, r.trained, r.scores)
	}
	if w.observer.Abstained != nil {
		w.observer.Abstained(r.work.Progress.Round+1, r.err)
	}
	reason := aggregate.Failed
	if errors.Is(r.err, model.ErrNotFinite) {
		reason = aggregate.NotFinite
	}
	return machine.Abstain(time.Now(), r.work.Height, reason)
}
