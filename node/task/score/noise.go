package score

import (
	"math"
	"math/rand/v2"
	"slices"

	"consilium/model/metrics"
)

// Noised gives the same answer whenever it is asked, so that asking again averages nothing away. The noise on the
// number of cases follows from that number alone, since every round would otherwise be a fresh look at it.
func (s Schema) Noised(e Evaluation, draw func(of ...any) *rand.Rand, weights []byte) Evaluation {
	classes := len(s.Classes)
	images, matrix := e.Tally.Images(classes), e.Tally.Counts[:classes*classes]
	e.Tally, e.Extra = e.Tally.Noised(classes, draw("images", images), draw("matrix", matrix)), slices.Clone(e.Extra)
	x, random := &e.Explained, draw("sums", matrix, s.Cases(&e), weights)
	group{new(s.images(&e)), []*int64{&e.Tally.Loss}}.blur(random)
	for i, g := range s.groups(&e) {
		if cases := *g.cases; cases > 0 {
			g.resize(max(1, cases+metrics.CountNoise(cases, draw("cases", i, cases))))
		}
		g.blur(random)
	}
	for statistic, lanes := range s.statistics(&e) {
		if statistic.noise != nil {
			statistic.noise(lanes, draw)
		}
	}
	// The number of heat maps is the charter's, and no secret.
	group{&x.Count, []*int64{&x.Deletion, &x.DeletionSquares, &x.Faithfulness, &x.FaithfulnessSquares, &x.Increase, &x.Blank}}.blur(random)
	return e
}

// Thinned cuts each of the scores down to at most so many cases.
func (s Schema) Thinned(e Evaluation, most int64, random *rand.Rand) Evaluation {
	if s.images(&e) > most {
		e.Tally = e.Tally.Thinned(len(s.Classes), most, random)
	}
	for _, g := range s.groups(&e) {
		if *g.cases > most {
			g.resize(most)
		}
	}
	for statistic, lanes := range s.statistics(&e) {
		if statistic.thin != nil && lanes[statistic.CasesLane] > most {
			statistic.thin(lanes, most, random)
		}
	}
	return e
}

// A group is the lanes that sum something over the same cases, and the lane that counts those.
type group struct {
	cases *int64
	sums  []*int64
}

func (s Schema) groups(e *Evaluation) (groups []group) {
	for statistic, lanes := range s.statistics(e) {
		if statistic.noise != nil {
			continue
		}
		g := group{cases: &lanes[statistic.CasesLane]}
		for lane := range lanes {
			if lane != statistic.CasesLane {
				g.sums = append(g.sums, &lanes[lane])
			}
		}
		groups = append(groups, g)
	}
	return groups
}

func (g group) resize(cases int64) {
	for _, sum := range g.sums {
		*sum = int64(math.Round(float64(*sum) * float64(cases) / float64(max(1, *g.cases))))
	}
	*g.cases = cases
}

// blur moves each sum by up to half of what a mean case adds to it, or by one if that is more.
func (g group) blur(random *rand.Rand) {
	for _, sum := range g.sums {
		if reach := max(1, max(*sum, -*sum)/max(1, 2**g.cases)); *sum != 0 {
			*sum += random.Int64N(2*reach+1) - reach
		}
	}
}
