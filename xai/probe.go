package xai

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"

	"consilium/model"
	"consilium/model/data"
)

// scoreUnit is the fixed-point 1 of a Tally.
const scoreUnit = 1 << 20

// A Tally holds sums over images, which add up across sites. All but the counts are in units of 2⁻²⁰.
// Faithfulness and Increase may be negative.
type Tally struct {
	Count, Deletion, DeletionSquares, Faithfulness, FaithfulnessSquares, Increase int64
	// Blank counts the maps that point nowhere.
	Blank int64
	// Variance is that of the privacy noise on Count.
	Variance int64
}

// A Summary is the mean and standard deviation of each score, over the images probed.
type Summary struct {
	// DeletionAUC is the area under the class's probability as the hottest pixels are removed
	// first. Lower is more faithful.
	DeletionAUC, DeletionAUCStd float64
	// Faithfulness is the same area for a shuffled map, less the map's. Zero is chance.
	Faithfulness, FaithfulnessStd float64
	// IncreaseInConfidence is the class's probability with only the hottest fifth of the pixels kept, less that with none.
	IncreaseInConfidence float64
}

// Probe scores the model's heat maps for its predicted class on some images of a set, spread over
// the classes. One seed always picks the same images. An image for which the model's output is not
// a number is left out of the count.
func Probe(ctx context.Context, m *model.Model, set *data.Set, images int, seed uint64, method string) (Tally, []Map, error) {
	return scoreImages(ctx, m, set, pick(set, images, seed), seed, method)
}

func scoreImages(ctx context.Context, net network, set *data.Set, picked []int, seed uint64, method string) (scores Tally, maps []Map, err error) {
	spec := net.Spec()
	if set.Size() != spec.Size || set.Channels() != spec.Channels {
		return Tally{}, nil, fmt.Errorf("the images are %d px with %d channels, but the model takes %d px with %d; open the data with the model's settings",
			set.Size(), set.Channels(), spec.Size, spec.Channels)
	}
	for _, i := range picked {
		if err := ctx.Err(); err != nil {
			return Tally{}, nil, err
		}
		f, err := examineSample(ctx, net, set, i, method, rand.New(rand.NewPCG(seed, uint64(i)+1)))
		if errors.Is(err, errDiverged) {
			continue
		}
		if err != nil {
			return Tally{}, nil, err
		}
		scores.Add(f)
		maps = append(maps, f)
	}
	return scores, maps, nil
}

// pick takes an image from each class in turn, until it has enough or the set runs out.
func pick(set *data.Set, images int, seed uint64) []int {
	random := rand.New(rand.NewPCG(seed, 0))
	byClass := make([][]int, len(set.Classes()))
	for _, i := range random.Perm(set.Len()) {
		byClass[set.Label(i)] = append(byClass[set.Label(i)], i)
	}
	turns := random.Perm(len(byClass))
	var picked []int
	for depth := 0; len(picked) < min(images, set.Len()); depth++ {
		for _, class := range turns {
			if depth < len(byClass[class]) && len(picked) < images {
				picked = append(picked, byClass[class][depth])
			}
		}
	}
	return picked
}

// Add counts one more map.
func (s *Tally) Add(m Map) {
	deletion, faithfulness := m.DeletionAUC, m.Faithfulness
	fixed := func(v float64) int64 { return int64(math.Round(v * scoreUnit)) }
	if s.Count++; m.Blank() {
		s.Blank++
	}
	s.Increase += fixed(m.IncreaseInConfidence)
	s.Deletion += fixed(deletion)
	s.DeletionSquares += fixed(deletion * deletion)
	s.Faithfulness += fixed(faithfulness)
	s.FaithfulnessSquares += fixed(faithfulness * faithfulness)
}

// Legible reports whether there are images, and enough of them to show through any noise.
func (s Tally) Legible() bool {
	const deviations = 10
	return s.Count > 0 && float64(s.Count) >= deviations*math.Sqrt(float64(max(s.Variance, 0)))
}

// Summary turns sums into means and spreads. Whatever the sums, each result lies in its score's
// range, and is the same on every CPU. With no images, all are zero.
func (s Tally) Summary() Summary {
	if s.Count <= 0 {
		return Summary{}
	}
	moments := func(sum, squares int64, lowest float64) (mean, std float64) {
		scale := float64(float64(s.Count) * scoreUnit)
		mean = min(max(float64(sum)/scale, lowest), 1)
		variance := float64(float64(squares)/scale) - float64(mean*mean)
		return mean, math.Sqrt(min(max(variance, 0), 1))
	}
	var summary Summary
	summary.DeletionAUC, summary.DeletionAUCStd = moments(s.Deletion, s.DeletionSquares, 0)
	summary.Faithfulness, summary.FaithfulnessStd = moments(s.Faithfulness, s.FaithfulnessSquares, -1)
	summary.IncreaseInConfidence, _ = moments(s.Increase, 0, -1)
	return summary
}
