package task

import (
	"context"
	"slices"

	"consilium/aggregate"
	"consilium/model/head"
	"consilium/model/metrics"
)

// A Predictor is a learner that knows the patients of its test cases.
type Predictor interface {
	// PredictTest gives the predictions that Score would tally.
	PredictTest(ctx context.Context, c Candidate) (metrics.Predictions, error)
}

// WithResult puts the two sums of metrics.SummedResult before the last step of Finish. They are exact or empty, so no privacy budget covers them.
func (s Steps) WithResult(classes int) Steps {
	counts := onTest("test counts", metrics.FirstSumLen(classes),
		func(p metrics.Predictions, _ *head.Findings) []int64 { return p.FirstSum() },
		func(f *head.Findings, sum []int64) { f.TestCounts = sum })
	variances := onTest("test variances", metrics.SecondSumLen(classes),
		func(p metrics.Predictions, f *head.Findings) []int64 { return p.SecondSum(f.TestCounts) },
		func(f *head.Findings, sum []int64) { f.TestVariances = sum })
	counts.ShowsTest = true
	s.Closing = slices.Insert(slices.Clone(s.Closing), len(s.Closing)-1, counts, variances)
	return s
}

// onTest keeps the sum as it is: integers are the same on every CPU, and SummedResult takes any.
func onTest(name string, lanes int, part func(metrics.Predictions, *head.Findings) []int64, keep func(*head.Findings, []int64)) Step {
	step := Step{Name: name}
	step.Sets, step.Lanes = []int{aggregate.OnTest}, lanes
	step.Derive = func(encoded []byte, sum aggregate.Scores, _ bool) []byte {
		findings, _ := head.Decode(encoded) // an earlier step encoded them
		if !sum.Noised && len(sum.Sites) > 0 {
			keep(findings, sum.Sums)
		}
		return findings.Encode()
	}
	step.Summarise = func(ctx context.Context, l Learner, c Candidate, exact bool, _ func(float64)) ([]int64, int, error) {
		findings, err := head.Decode(c.Findings)
		predictor, can := l.(Predictor)
		if err != nil || !exact || !can {
			return make([]int64, lanes), 0, err
		}
		p, err := predictor.PredictTest(ctx, c)
		if err != nil {
			return nil, 0, err
		}
		return part(p, findings), len(p.Outcomes), nil
	}
	return step
}

// SumsTest reports whether the step is one of WithResult's, which leave the model as it is.
func (s Step) SumsTest() bool { return s.Summarise != nil && s.Sets[0] == aggregate.OnTest }

// ModelFindings are the candidate's findings that bear on its model.
func (c Candidate) ModelFindings() []byte {
	findings, _ := head.Decode(c.Findings) // what cannot be decoded has no sums to leave out
	if findings.TestCounts == nil && findings.TestVariances == nil {
		return c.Findings
	}
	findings.TestCounts, findings.TestVariances = nil, nil
	return findings.Encode()
}
