package xai

import (
	"context"
	"math"

	"consilium/model"
	"consilium/model/data"
	"consilium/model/privacy"
)

// ProbePrivately is Probe on one image of each unit that the mechanism draws, with its noise on every sum.
func ProbePrivately(ctx context.Context, m *model.Model, set *data.Set, mechanism privacy.Mechanism, method string) (Tally, error) {
	random, units := privacy.Random(), set.Units()
	var picked []int
	for _, unit := range mechanism.Sample(random, len(units)) {
		picked = append(picked, units[unit][random.IntN(len(units[unit]))])
	}
	s, _, err := scoreImages(ctx, m, set, picked, random.Uint64(), method)
	sums := []*int64{&s.Deletion, &s.DeletionSquares, &s.Faithfulness, &s.FaithfulnessSquares, &s.Increase}
	deviation := mechanism.Noise * math.Sqrt(float64(1+len(sums))) // an image adds at most 1 to the count and to each sum
	for _, sum := range sums {
		*sum += int64(math.Round(deviation * scoreUnit * random.NormFloat64()))
	}
	s.Count += int64(math.Round(deviation * random.NormFloat64()))
	s.Blank, s.Variance = 0, int64(math.Round(deviation*deviation)) // the budget has nothing for a count of blank maps
	return s, err
}
