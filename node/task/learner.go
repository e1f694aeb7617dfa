package task

import (
	"context"
	"time"

	"consilium/aggregate"
	"consilium/model"
	"consilium/node/task/score"
)

// A Learner trains and scores a flat state on one site's data. It gets one call at a time.
type Learner interface {
	TrainCount() int
	// Reseed makes the training to come differ from all before.
	Reseed(secret uint64)
	// Train returns with what it has by the deadline, unless that is zero.
	Train(ctx context.Context, work aggregate.Work, deadline time.Time, progress func(done float64)) (Trained, error)
	Score(ctx context.Context, c Candidate, phase Phase) (score.Evaluation, error)
}

// Trained is the shared model after a site's training.
type Trained struct {
	Weights []float32 // the caller's to overwrite, unless they are the work's own
	Loss    *float64  // a trainer that was cut short may give none
	Cut     bool      // by the deadline
}

// A Phase is why a model is evaluated.
type Phase int

// The evaluation phases.
const (
	RoundValidation Phase = iota
	ClosingValidation
	Comparison // on validation too, as for the best model beside the newest
	ClosingTest
)

// Probes reports whether heat maps are scored in this phase.
func (p Phase) Probes() bool { return p == RoundValidation || p == ClosingValidation }

// Set is the cases that the phase scores.
func (p Phase) Set() int {
	if p == ClosingTest {
		return aggregate.OnTest
	}
	return aggregate.OnValidation
}

// A Corrector is a learner that can follow SCAFFOLD.
type Corrector interface {
	// Correct takes the drift of the last round.
	Correct(drift []float32)
}

// An Heir is a learner with more than the weights to carry from round to round, such as an optimiser's moments.
type Heir interface {
	// Inherit takes that from the learner which it replaces.
	Inherit(old Learner)
	Optimiser() *model.Optimiser
}
