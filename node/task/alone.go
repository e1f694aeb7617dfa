package task

import (
	"context"
	"slices"

	"github.com/fxamacker/cbor/v2"

	"consilium/aggregate"
	"consilium/model/head"
	"consilium/model/metrics"
	"consilium/node/task/score"
)

// SiteScores are what the steps that test a model would sum, were one site alone in them. They are
// integers, so that a site which publishes them is read by the code that takes any sum. Their encoding is a stored format.
type SiteScores struct {
	Counts []int64   `cbor:"1,keyasint"`
	Sums   []int64   `cbor:"2,keyasint"`
	Steps  [][]int64 `cbor:"3,keyasint,omitempty"`
}

func testSums(t Task) []Step {
	return slices.DeleteFunc(slices.Clone(t.Steps().Closing), func(s Step) bool { return !s.SumsTest() })
}

func (s Step) deriveAlone(findings []byte, lanes []int64) []byte {
	return s.Derive(findings, aggregate.Scores{Sums: lanes, Sites: []string{"alone"}}, true)
}

// ScoreAlone tests a finished model exactly on a learner's cases.
func ScoreAlone(ctx context.Context, t Task, l Learner, c Candidate) (s SiteScores, err error) {
	c.Findings = c.ModelFindings()
	for _, step := range testSums(t) {
		lanes, _, err := step.Summarise(ctx, l, c, true, nil)
		if err != nil {
			return s, err
		}
		s.Steps, c.Findings = append(s.Steps, lanes), step.deriveAlone(c.Findings, lanes)
	}
	e, err := l.Score(ctx, c, ClosingTest)
	s.Counts, s.Sums = e.Lanes().Counts, e.Lanes().Sums
	return s, err
}

// MaxSiteScores bounds the bytes of a task's SiteScores. It is zero for one that tests nothing.
func MaxSiteScores(t Task) int {
	const perLane, besides = 9, 64
	if steps := t.Steps().Closing; steps[len(steps)-1].Evaluations == nil {
		return 0
	}
	counts, sums := t.Schema().Lanes()
	for _, step := range testSums(t) {
		sums += step.Lanes
	}
	return besides + perLane*(counts+sums)
}

// Encode is what ReadSiteScores takes.
func (s SiteScores) Encode() []byte {
	encoded, _ := cbor.Marshal(s) // a fixed type cannot fail
	return encoded
}

var siteScoresDecoding, _ = cbor.DecOptions{MaxArrayElements: 1 << 24}.DecMode() // the options are constant and valid

// ReadSiteScores is nil for what no honest site could have encoded, or for no cases.
func ReadSiteScores(t Task, encoded []byte) *metrics.Result {
	var s SiteScores
	schema, steps := t.Schema(), testSums(t)
	counts, sums := schema.Lanes()
	if siteScoresDecoding.Unmarshal(encoded, &s) != nil || len(s.Counts) != counts || len(s.Sums) != sums ||
		slices.ContainsFunc(s.Counts, func(count int64) bool { return count != int64(int32(count)) }) ||
		!slices.EqualFunc(s.Steps, steps, func(lanes []int64, step Step) bool { return len(lanes) == step.Lanes }) {
		return nil
	}
	e := score.FromLanes(aggregate.Scores{Counts: s.Counts, Sums: s.Sums})
	if !schema.Consistent(e, 1) || schema.Cases(e) == 0 {
		return nil
	}
	var derived []byte
	for i, step := range steps {
		derived = step.deriveAlone(derived, s.Steps[i])
	}
	findings, _ := head.Decode(derived) // the steps have just encoded them
	return new(metrics.SummedResult(schema.Metrics(e), findings.TestCounts, findings.TestVariances))
}
