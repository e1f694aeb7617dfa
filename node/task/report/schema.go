package report

import (
	"slices"

	"consilium/aggregate"
	"consilium/model/metrics"
	"consilium/model/report/textmetrics"
	"consilium/node/task/score"
)

// probeEvery rounds, heat maps are scored. Each takes many passes of the encoder, which the drafts never run again.
const probeEvery = 5

var textMetrics = score.Statistic{
	Len: textmetrics.Lanes, CasesLane: textmetrics.CountLane,
	Consistent: func(lanes []int64, _ int) bool { return slices.Min(lanes) >= 0 },
	AddTo:      func(m *metrics.Metrics, lanes []int64) { m.Reports = new(compare(lanes)) },
}

func (g generator) Schema() score.Schema {
	schema := score.Schema{Classes: g.rules.Classes, Probe: g.rules.Explain.Probe, Statistics: []score.Statistic{textMetrics}, Objective: objective{}}
	if g.rules.Private() { // the shuffled control pairs patients, so no noise on one patient's part would cover it
		schema.Statistics, schema.Objective = nil, score.MacroF1(g.rules.Classes)
	}
	if g.rules.Trust.Floor <= -1 { // a floor needs every round's faithfulness
		schema.ProbeEvery = probeEvery
	}
	return schema
}

func compare(lanes []int64) metrics.Drafts {
	var tally textmetrics.Tally
	copy(tally[:], lanes)
	return tally.Comparison()
}

// objective goes by the drafts, and not by the class head.
type objective struct{}

func (objective) Name() string { return "merit" }

func (objective) Estimate(e *score.Evaluation) aggregate.Estimate {
	drafts := compare(e.Extra)
	value, variance := textmetrics.Objective(drafts)
	return aggregate.Estimate{Known: drafts.Count > 0, Value: value, Variance: variance + e.NoiseVariance(float64(drafts.Count))}
}
