package score

import (
	"math/rand/v2"

	"consilium/aggregate"
	"consilium/model/metrics"
)

// OfFindings is the schema of a multi-label model. It has no classes. Its first statistic is the lanes of metrics.Tallies.
func OfFindings(findings []string, probe int) Schema {
	read := func(lanes []int64) metrics.Tallies { return metrics.ReadTallies(lanes, len(findings)) }
	return Schema{Probe: probe, Objective: MeanAUC(findings), Statistics: []Statistic{{
		Len:        metrics.TalliesLen(len(findings)),
		Consistent: func(lanes []int64, sites int) bool { return read(lanes).Consistent(sites) },
		AddTo: func(m *metrics.Metrics, lanes []int64) {
			scores := read(lanes).Metrics(findings)
			scores.Sites, scores.Noised = m.Sites, m.Noised
			*m = scores
		},
		curves: func(lanes []int64) []metrics.Curve { return read(lanes).ROC(findings) },
		noise:  func(lanes []int64, draw func(of ...any) *rand.Rand) { copy(lanes, read(lanes).Noised(draw).Lanes()) },
		thin: func(lanes []int64, most int64, random *rand.Rand) {
			copy(lanes, read(lanes).Thinned(most, random).Lanes())
		},
	}}}
}

// MeanAUC is the objective of a model with these findings. F1 would go by thresholds that are chosen only after the rounds.
type MeanAUC []string

// Name is the one that alerts give.
func (MeanAUC) Name() string { return "AUC" }

// Estimate is unknown where no finding is both present and absent on enough images.
func (findings MeanAUC) Estimate(e *Evaluation) aggregate.Estimate {
	lanes := e.Extra[:min(len(e.Extra), metrics.TalliesLen(len(findings)))]
	m := metrics.ReadTallies(lanes, len(findings)).Metrics(findings)
	return aggregate.Estimate{Known: m.Legible() && m.Ranked() > 0, Value: m.AUC, Variance: m.AUCVariance(), AUC: m.AUC}
}

// ROC gives the curve of each class or finding that has one.
func (s Schema) ROC(e *Evaluation) []metrics.Curve {
	curves := e.Tally.ROC(s.Classes)
	for statistic, lanes := range s.statistics(e) {
		if statistic.curves != nil {
			curves = append(curves, statistic.curves(lanes)...)
		}
	}
	return curves
}
