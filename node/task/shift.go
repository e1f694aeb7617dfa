package task

import (
	"context"

	"consilium/model/head"
)

// Shift is head.Findings.Shift for a site's training images. It is zero if the findings do not say which images are typical.
func Shift(ctx context.Context, l Learner, c Candidate) (float64, error) {
	learner, ok := l.(HeadLearner)
	if !ok {
		return 0, nil
	}
	findings, err := head.Decode(c.Findings)
	if err != nil || findings.Typicality == nil {
		return 0, err
	}
	cases, err := learner.Cases(ctx, c, false, nil)
	if err != nil {
		return 0, err
	}
	return findings.Shift(cases), nil
}
