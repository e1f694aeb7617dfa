package node

import (
	"math"

	"consilium/aggregate"
	"consilium/model"
	"consilium/xai"
)

// evaluation is all that a site reports of a round besides its update. It
// leaves the site only inside the secure sum.
type evaluation struct {
	tally     model.Tally
	explained xai.Scores
	// The training that followed the scoring: the summed loss in lossUnits, and its images.
	trainLoss, trainCount int64
	extra                 []int64   // the lanes that only this kind of model has
	own                   *evidence // in no lane
	// Of a sum: the sites whose cases it covers, and whether they noised it.
	sites   []string
	inexact bool
}

const (
	lossUnit = 1 << 20
	maxLoss  = 1000
)

// sums fixes the order of the lanes on the wire.
func (e *evaluation) sums() []*int64 {
	x := &e.explained
	return []*int64{
		&e.tally.Loss, &e.trainLoss, &e.trainCount, &x.Count, &x.Deletion, &x.DeletionSquares, &x.Faithfulness, &x.FaithfulnessSquares,
		&e.tally.LogOdds[0], &e.tally.LogOdds[1], &e.tally.Variance, &x.Variance, &x.Increase, &x.Blank,
	}
}

func (e *evaluation) setTraining(loss float64, count int) error {
	if math.IsNaN(loss) || math.IsInf(loss, 0) {
		return model.ErrNotFinite
	}
	e.trainLoss, e.trainCount = int64(max(0, min(maxLoss, loss))*lossUnit)*int64(count), int64(count)
	return nil
}

func (e *evaluation) meanTrainLoss() float64 {
	return float64(e.trainLoss) / lossUnit / float64(max(1, e.trainCount))
}

func (e *evaluation) lanes() aggregate.Scores {
	s := aggregate.Scores{Counts: e.tally.Counts}
	for _, sum := range e.sums() {
		s.Sums = append(s.Sums, *sum)
	}
	s.Sums = append(s.Sums, e.extra...)
	return s
}

func fromLanes(s aggregate.Scores) *evaluation {
	e := &evaluation{tally: model.Tally{Counts: s.Counts}, sites: s.Sites, inexact: s.Noised}
	for i, sum := range e.sums() {
		if i < len(s.Sums) {
			*sum = s.Sums[i]
		}
	}
	e.extra = s.Sums[min(len(s.Sums), len(e.sums())):]
	return e
}
