// Package score is what sites report of a model: the lanes that they sum, the noise on them, and the objective that is read from the sum.
package score

import (
	"math"

	"consilium/aggregate"
	"consilium/model"
	"consilium/model/metrics"
	"consilium/xai"
)

// An Evaluation is all that a site reports of a round besides its update, or the sum of several sites'.
// It leaves the site only under secure aggregation.
type Evaluation struct {
	Tally     metrics.Tally
	Explained xai.Tally
	Extra     []int64 // the lanes of the schema's statistics, in their order
	Local     *Local  // in no lane
	// Of a sum: the sites whose cases it covers, and whether they noised it.
	Sites  []string
	Noised bool

	// The training that followed the scoring: the summed loss in lossUnits, and its images.
	trainLoss, trainCount int64
}

const (
	lossUnit = 1 << 20
	maxLoss  = 1000
)

// sums fixes the order of the lanes on the wire.
func (e *Evaluation) sums() []*int64 {
	x := &e.Explained
	return []*int64{
		&e.Tally.Loss, &e.trainLoss, &e.trainCount, &x.Count, &x.Deletion, &x.DeletionSquares, &x.Faithfulness, &x.FaithfulnessSquares,
		&e.Tally.LogOdds[0], &e.Tally.LogOdds[1], &e.Tally.Variance, &x.Variance, &x.Increase, &x.Blank,
	}
}

// SetTrainLoss notes the mean loss of the training that followed, on so many images.
func (e *Evaluation) SetTrainLoss(loss float64, count int) error {
	if math.IsNaN(loss) || math.IsInf(loss, 0) {
		return model.ErrNotFinite
	}
	e.trainLoss, e.trainCount = int64(max(0, min(maxLoss, loss))*lossUnit)*int64(count), int64(count)
	return nil
}

// TrainLoss is the mean over the images.
func (e *Evaluation) TrainLoss() float64 {
	return float64(e.trainLoss) / lossUnit / float64(max(1, e.trainCount))
}

// Lanes lays the evaluation out for a sum.
func (e *Evaluation) Lanes() aggregate.Scores {
	s := aggregate.Scores{Counts: e.Tally.Counts}
	for _, sum := range e.sums() {
		s.Sums = append(s.Sums, *sum)
	}
	s.Sums = append(s.Sums, e.Extra...)
	return s
}

// FromLanes undoes Lanes.
func FromLanes(s aggregate.Scores) *Evaluation {
	e := &Evaluation{Tally: metrics.Tally{Counts: s.Counts}, Sites: s.Sites, Noised: s.Noised}
	for i, sum := range e.sums() {
		if i < len(s.Sums) {
			*sum = s.Sums[i]
		}
	}
	e.Extra = s.Sums[min(len(s.Sums), len(e.sums())):]
	return e
}
