package external

import (
	"consilium/aggregate"
	"consilium/model/external"
	"consilium/model/metrics"
	"consilium/node/task/score"
)

// Each mean that the trainers score has two lanes: its sum, then its cases.
const meanLanes = 2

func (d delegator) Schema() score.Schema {
	schema := score.Schema{Classes: d.rules.Classes, Probe: d.rules.Explain.Probe, Objective: score.MacroF1(d.rules.Classes)}
	var first int
	if d.multilabel() {
		schema = score.OfFindings(d.rules.Classes, d.rules.Explain.Probe)
		first = schema.Statistics[0].Len
	}
	for i, mean := range means(d.rules.External) {
		schema.Statistics = append(schema.Statistics, score.Statistic{
			Len: meanLanes, CasesLane: 1,
			Consistent: func(lanes []int64, sites int) bool { return sumAt(lanes, 0).Within(sites) },
			AddTo:      func(m *metrics.Metrics, lanes []int64) { mean.AddTo(m, sumAt(lanes, 0)) },
		})
		if mean.Name == d.rules.External.Best {
			schema.Objective = bestMean{mean, first + i*meanLanes}
		}
	}
	return schema
}

func sumAt(lanes []int64, first int) external.Sum {
	if len(lanes) < first+meanLanes {
		return external.Sum{}
	}
	return external.Sum{Shares: lanes[first], Cases: lanes[first+1]}
}

// bestMean is the objective where external.best names a mean.
type bestMean struct {
	mean      external.Mean
	firstLane int
}

var _ score.Ranged = bestMean{}

func (b bestMean) Name() string { return b.mean.Name }

func (b bestMean) At(share float64) float64 { return b.mean.At(share) }

func (b bestMean) Estimate(e *score.Evaluation) aggregate.Estimate {
	sum := sumAt(e.Extra, b.firstLane)
	cases := float64(max(1, sum.Cases))
	return aggregate.Estimate{Known: sum.Cases > 0, Value: sum.Share(), Variance: score.ShareVariance(sum.Share(), cases) + e.NoiseVariance(cases)}
}

func (b bestMean) AtWorst(e *score.Evaluation) bool {
	const worstShare = 0.01
	estimate := b.Estimate(e)
	return estimate.Known && estimate.Value < worstShare
}
