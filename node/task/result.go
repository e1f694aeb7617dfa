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

// A Detector is the Predictor of a multi-label task.
type Detector interface {
	DetectTest(ctx context.Context, c Candidate) (metrics.Detections, error)
}

// summable predictions give a site's parts of the two sums.
type summable interface {
	FirstSum() []int64
	SecondSum(first []int64) []int64
}

// predictTest gives nil for a learner that cannot.
func predictTest(ctx context.Context, l Learner, c Candidate, exact bool) (_ summable, cases int, _ error) {
	if detector, can := l.(Detector); can {
		d, err := detector.DetectTest(ctx, c)
		if !exact {
			d = d.Sample(c.Sample())
		}
		return d, len(d.Marks), err
	}
	if predictor, can := l.(Predictor); can {
		p, err := predictor.PredictTest(ctx, c)
		if !exact {
			p = p.Sample(c.Sample())
		}
		return p, len(p.Outcomes), err
	}
	return nil, 0, nil
}

// WithResult puts the two sums of metrics.SummedResult before the last step of Finish. They carry no noise, so no privacy budget covers them.
func (s Steps) WithResult(classes int) Steps {
	return s.withSums(metrics.FirstSumLen(classes), metrics.SecondSumLen(classes))
}

// WithFindingsResult is WithResult for a task whose learner is a Detector.
func (s Steps) WithFindingsResult(findings int) Steps {
	return s.withSums(findings*metrics.FirstSumLen(2), findings*metrics.SecondSumLen(2))
}

func (s Steps) withSums(first, second int) Steps {
	counts := onTest("test counts", first,
		func(p summable, _ *head.Findings) []int64 { return p.FirstSum() },
		func(f *head.Findings, sum []int64) { f.TestCounts = sum })
	variances := onTest("test variances", second,
		func(p summable, f *head.Findings) []int64 { return p.SecondSum(f.TestCounts) },
		func(f *head.Findings, sum []int64) { f.TestVariances = sum })
	counts.ShowsTest = true
	s.Closing = slices.Insert(slices.Clone(s.Closing), len(s.Closing)-1, counts, variances)
	return s
}

// onTest keeps the sum as it is: integers are the same on every CPU, and SummedResult takes any.
func onTest(name string, lanes int, part func(summable, *head.Findings) []int64, keep func(*head.Findings, []int64)) Step {
	step := Step{Name: name}
	step.Sets, step.Lanes = []int{aggregate.OnTest}, lanes
	step.Derive = func(encoded []byte, sum aggregate.Scores, _ bool) []byte {
		findings, _ := head.Decode(encoded) // an earlier step encoded them
		if len(sum.Sites) > 0 && slices.Max(sum.Sums) > 0 {
			keep(findings, sum.Sums)
		}
		return findings.Encode()
	}
	step.Summarise = func(ctx context.Context, l Learner, c Candidate, exact bool, _ func(float64)) ([]int64, int, error) {
		findings, err := head.Decode(c.Findings)
		if err != nil || !exact && c.Sample == nil {
			return make([]int64, lanes), 0, err
		}
		p, cases, err := predictTest(ctx, l, c, exact)
		if err != nil || p == nil {
			return make([]int64, lanes), 0, err
		}
		return part(p, findings), cases, nil
	}
	return step
}

// SumsTest reports whether the step is one of WithResult's, which leave the model as it is.
func (s Step) SumsTest() bool { return s.Summarise != nil && s.Sets[0] == aggregate.OnTest }

// Fits reports whether the step makes something of the model.
func (s Step) Fits() bool { return s.Summarise != nil && !s.SumsTest() }

// ModelFindings are the candidate's findings that bear on its model.
func (c Candidate) ModelFindings() []byte {
	findings, _ := head.Decode(c.Findings) // what cannot be decoded has no sums to leave out
	if findings.TestCounts == nil && findings.TestVariances == nil {
		return c.Findings
	}
	findings.TestCounts, findings.TestVariances = nil, nil
	return findings.Encode()
}
