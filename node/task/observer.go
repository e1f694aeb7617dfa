package task

import (
	"context"
	"errors"
	"time"

	"consilium/aggregate"
	"consilium/model/census"
)

// An Observer makes no model. No site has a role in it, and all of a site's images are in its Test set.
type Observer interface {
	// Purpose ends the sentence "The federation".
	Purpose() string
}

// A Surveyor is an Observer that takes a census. It reads a site's classes as they are, whatever the charter's.
type Surveyor interface {
	Observer
	// Findings reads those of its last step. own is the site's lanes in that sum, or nil.
	Findings(encoded []byte, own []int64) *census.Report
}

// ErrNoTraining refuses to train under an Observer, or at a site that only validates.
var ErrNoTraining = errors.New("this site trains nothing in this study; name one with --study in which it does")

// Untrained is the part of a Learner that an Observer has no use for.
type Untrained struct{}

// TrainCount is zero.
func (Untrained) TrainCount() int { return 0 }

// Reseed does nothing.
func (Untrained) Reseed(uint64) {}

// Train fails.
func (Untrained) Train(context.Context, aggregate.Work, time.Time, func(float64)) (Trained, error) {
	return Trained{}, ErrNoTraining
}
