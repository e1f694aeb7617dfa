package task

import (
	"context"
	"slices"
	"testing"
	"time"

	"consilium/aggregate"
	"consilium/node/charter"
	"consilium/node/task/keys"
	"consilium/node/task/score"
)

// counter is a model, its learner and its objective. Each round adds one to its weight, which scores best from 2 on.
type counter struct {
	Model
	Learner
	score.Objective
	state       []float32
	validations int
}

func (c *counter) State() []float32 { return c.state }

func (c *counter) SetState(state []float32) error { c.state = state; return nil }

func (c *counter) Train(_ context.Context, work aggregate.Work, _ time.Time, _ func(float64)) (Trained, error) {
	return Trained{Weights: []float32{work.Weights[0] + 1}}, nil
}

func (c *counter) Score(_ context.Context, scored Candidate, _ Phase) (score.Evaluation, error) {
	c.validations++
	return score.Evaluation{Extra: []int64{int64(scored.Weights[0])}}, nil
}

func (*counter) Estimate(e *score.Evaluation) aggregate.Estimate {
	return aggregate.Estimate{Known: true, Value: float64(min(e.Extra[0], 2)) / 2}
}

func TestLocalTrainingValidatesOnlyToStopEarly(t *testing.T) {
	for patience, want := range map[int]struct{ rounds, validations int }{0: {10, 0}, 3: {5, 5}} {
		rules, c := &charter.Charter{Settings: keys.Defaults()}, &counter{state: []float32{0}}
		rules.Rounds, rules.Train.Patience = 10, patience
		err := RunRounds(t.Context(), rules, c, c, c, Progress{})
		if err != nil || !slices.Equal(c.state, []float32{float32(want.rounds)}) || c.validations != want.validations {
			t.Errorf("with a patience of %d it trained %v rounds and validated %d (%v), want %+v", patience, c.state, c.validations, err, want)
		}
	}
}
