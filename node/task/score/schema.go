package score

import (
	"iter"
	"math/rand/v2"

	"consilium/aggregate"
	"consilium/model/metrics"
)

// A Schema says what a task's evaluations hold, and how they are read. It is the same at every site.
type Schema struct {
	Classes []string
	// Probe is how many heat maps a site scores. Before the closing scores it does so every ProbeEvery rounds, or with zero always.
	Probe, ProbeEvery int
	// Statistics are what the task scores besides classes and heat maps.
	Statistics []Statistic
	Objective  Objective
}

// A Statistic is a run of lanes that sum something over the same cases. One of them counts the cases.
type Statistic struct {
	Len, CasesLane int
	// Consistent reports whether so many honest sites could have summed to these lanes.
	Consistent func(lanes []int64, sites int) bool
	// AddTo puts what the lanes say into the metrics.
	AddTo func(m *metrics.Metrics, lanes []int64)

	// For lanes that must stay consistent with each other, noise and thin replace the usual ways.
	noise  func(lanes []int64, draw func(of ...any) *rand.Rand)
	thin   func(lanes []int64, most int64, random *rand.Rand)
	curves func(lanes []int64) []metrics.Curve
}

// Probes reports whether the heat maps of a round's model are scored.
func (s Schema) Probes(round int) bool {
	return s.ProbeEvery == 0 || round > 0 && round%s.ProbeEvery == 0
}

// Lanes gives the lengths of an evaluation's counts and sums.
func (s Schema) Lanes() (counts, sums int) {
	sums = len(new(Evaluation).sums())
	for _, statistic := range s.Statistics {
		sums += statistic.Len
	}
	return metrics.TallyLen(len(s.Classes)), sums
}

// Empty is an evaluation of no cases.
func (s Schema) Empty() Evaluation {
	counts, sums := s.Lanes()
	return *FromLanes(aggregate.Scores{Counts: make([]int64, counts), Sums: make([]int64, sums)})
}

// statistics gives each with its part of e.Extra, or with zeros where that is short.
func (s Schema) statistics(e *Evaluation) iter.Seq2[Statistic, []int64] {
	return func(yield func(Statistic, []int64) bool) {
		rest := e.Extra
		for _, statistic := range s.Statistics {
			if len(rest) < statistic.Len {
				rest = make([]int64, statistic.Len)
			}
			if !yield(statistic, rest[:statistic.Len]) {
				return
			}
			rest = rest[statistic.Len:]
		}
	}
}

// Metrics is an evaluation as people read it.
func (s Schema) Metrics(e *Evaluation) metrics.Metrics {
	m := e.Tally.Metrics(s.Classes)
	m.Sites, m.Noised = e.Sites, e.Noised
	for statistic, lanes := range s.statistics(e) {
		statistic.AddTo(&m, lanes)
	}
	return m
}

func (s Schema) images(e *Evaluation) (images int64) {
	for _, count := range e.Tally.Images(len(s.Classes)) {
		images += count
	}
	return images
}

// Cases is the most that any of the scores covers.
func (s Schema) Cases(e *Evaluation) int64 {
	cases := s.images(e)
	for statistic, lanes := range s.statistics(e) {
		cases = max(cases, lanes[statistic.CasesLane])
	}
	return cases
}

// Consistent reports whether so many sites could have summed to this without privacy noise.
func (s Schema) Consistent(e *Evaluation, sites int) bool {
	for statistic, lanes := range s.statistics(e) {
		if !statistic.Consistent(lanes, sites) {
			return false
		}
	}
	x := e.Explained
	return e.Tally.Consistent(len(s.Classes)) && e.Tally.Variance == 0 && x.Variance == 0 && x.Count >= 0 && x.Count <= int64(sites*s.Probe)
}
