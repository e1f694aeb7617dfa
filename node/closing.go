package node

import (
	"cmp"
	"context"
	"math/rand/v2"
	"slices"
	"time"

	"consilium/aggregate"
	"consilium/node/internal/home"
	"consilium/node/task"
	"consilium/node/task/score"
	"consilium/node/task/tasks"
)

// close gives this site's part of the closing step that is due.
func (n *Node) close(ctx context.Context, work aggregate.Work) ([]aggregate.Scores, error) {
	step := tasks.For(n.home.Founding).Steps().Closing[work.Step]
	answer := func() (scores []aggregate.Scores, err error) {
		if step.Summarise != nil {
			return n.summarise(ctx, work, step)
		}
		for _, e := range step.Evaluations {
			told, err := n.evaluate(ctx, work, e)
			if err != nil {
				return nil, err
			}
			scores = append(scores, told.Lanes())
		}
		return scores, nil
	}
	if n.home.Founding.Private() {
		return n.site.AnswerOnce(ctx, work, answer)
	}
	if work.NoneExact && slices.Contains(work.Precisions[:], aggregate.Exact) {
		if err := n.home.NoteExact(n.patients()); err != nil {
			return nil, err
		}
	}
	return answer()
}

func (n *Node) summarise(ctx context.Context, work aggregate.Work, step task.Step) ([]aggregate.Scores, error) {
	if step.ShowsTest { // the fits are over, and the learner still holds their features
		n.keepShift(ctx, work)
	}
	precision := work.Precisions[step.Sets[0]]
	if precision == aggregate.Withheld {
		return []aggregate.Scores{{Counts: []int64{0}, Sums: make([]int64, step.Lanes)}}, nil
	}
	chosen, err := n.chosen(ctx, work)
	if err != nil {
		return nil, err
	}
	if step.SumsTest() && precision != aggregate.Exact {
		if chosen.Sample, err = n.testSample(ctx, work, step); err != nil {
			return nil, err
		}
	}
	lanes, cases, err := step.Summarise(ctx, n.learner, chosen, precision == aggregate.Exact, func(done float64) {
		if n.options.Training != nil && work.Round == 0 {
			n.options.Training(1, done)
		}
	})
	if step.KeepsOwn && err == nil {
		err = n.home.KeepOwn(home.Own{Height: work.Height, Lanes: lanes})
	}
	if step.ShowsTest && cases > 0 && err == nil { // they are then its first answer, which a later sum may only noise
		_, err = n.evaluate(ctx, work, task.Evaluation{Phase: task.ClosingTest, Chosen: true})
	}
	return []aggregate.Scores{{Counts: []int64{int64(cases)}, Sums: lanes}}, err
}

// testSample draws the patients whose results stand in for all in the test's two sums. It is nil beside an
// exact sum of the same model, where even a sample would show who is new.
func (n *Node) testSample(ctx context.Context, work aggregate.Work, step task.Step) (func() *rand.Rand, error) {
	// A sample is summed once, so a second try at the variances has none.
	if !work.NoneExact || n.home.Founding.Private() || !step.ShowsTest && work.Voids > 0 {
		return nil, nil
	}
	if tested, err := n.site.TestedBefore(); tested || err != nil {
		return nil, err
	}
	drawnAt := work.Height
	if !step.ShowsTest {
		_, entries, err := n.site.Entries(ctx)
		if err != nil {
			return nil, err
		}
		for height, e := range entries {
			if len(e.Scores) > 0 {
				drawnAt = uint64(height)
			}
		}
	}
	return func() *rand.Rand { return rand.New(rand.NewChaCha8(n.home.SecretHash("sample", drawnAt))) }, nil
}

// evaluate returns what the site may disclose of one evaluation.
func (n *Node) evaluate(ctx context.Context, work aggregate.Work, what task.Evaluation) (e score.Evaluation, err error) {
	c := task.Candidate{State: work.State, Weights: work.Weights}
	if what.Chosen {
		if c, err = n.chosen(ctx, work); err != nil {
			return e, err
		}
	} else if work.Step > 0 && (work.BestRound == 0 || work.BestRound == work.Round) { // it is the chosen one, which is scored as finished
		return tasks.For(n.home.Founding).Schema().Empty(), nil
	}
	if e, err = n.learner.Score(ctx, c, what.Phase); err != nil {
		return e, err
	}
	if what.Phase.Probes() {
		n.keepLocal(work, e)
	}
	return n.disclose(e, work, what.Phase.Set(), c)
}

// keepShift notes how far this site's images lie from the others'. Its loss is no reason to sit out the test.
func (n *Node) keepShift(ctx context.Context, work aggregate.Work) {
	c, err := n.chosen(ctx, work)
	if err != nil {
		return
	}
	local := cmp.Or(n.home.LocalEvaluationOf(c.State), new(score.Local))
	if shift, err := task.Shift(ctx, n.learner, c); err == nil && shift != local.Shift {
		local.Shift = shift
		_ = n.site.KeepLocalEvaluation(c.State, local) // keepLocal reports a folder that cannot be written
	}
}

// chosen is the best checkpoint so far, or the newest while none is. It gives state sync time to fetch one from before this site caught up.
func (n *Node) chosen(ctx context.Context, work aggregate.Work) (c task.Candidate, err error) {
	if work.BestRound == 0 || work.BestState == work.State {
		return task.Candidate{State: work.State, Weights: work.Weights, Findings: work.Findings}, nil
	}
	c = task.Candidate{State: work.BestState, Findings: work.Findings}
	for tries := 0; ; tries++ {
		if c.Weights, err = n.site.Weights(c.State); err == nil || tries == 30 {
			return c, err
		}
		select {
		case <-ctx.Done():
			return c, ctx.Err()
		case <-time.After(fetchPause):
		}
	}
}
