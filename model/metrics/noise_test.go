package metrics

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

func seeded(seed int) *rand.Rand { return rand.New(rand.NewPCG(uint64(seed), 0)) }

// guessed tallies a model of some skill on labels that lack the last of the classes, if there are over two.
func guessed(t *testing.T, random *rand.Rand, classes int, labels []int, skill float32) Tally {
	var probabilities []float32
	for _, label := range labels {
		scores, total := make([]float32, classes), skill
		for i := range scores {
			scores[i] = random.Float32()
			total += scores[i]
		}
		scores[label] += skill
		for _, score := range scores {
			probabilities = append(probabilities, score/total)
		}
	}
	_, tally, err := MeasureProbabilities(make([]string, classes), labels, probabilities)
	if err != nil {
		t.Fatal(err)
	}
	return tally
}

func TestANoisedTallyIsNearTheTrueOneAndNeverEqual(t *testing.T) {
	for seed := range 2000 {
		random := seeded(seed)
		classes := 2 + random.IntN(4)
		labels := make([]int, 1+random.IntN(1<<random.IntN(8)))
		for i := range labels {
			labels[i] = random.IntN(max(2, classes-1))
		}
		exact := guessed(t, random, classes, labels, 2*random.Float32())
		noised := exact.Noised(classes, seeded(seed), random)
		images := noised.Images(classes)
		if !noised.Consistent(classes) || sum(images) == 0 {
			t.Fatalf("seed %d: no set has the tally %v", seed, noised)
		}
		for class, count := range exact.Images(classes) {
			if off := max(images[class]-count, count-images[class]); off > 2 || (off == 0) != (count == 0) {
				t.Fatalf("seed %d: the classes %v became %v", seed, exact.Images(classes), images)
			}
		}
		if other := guessed(t, random, classes, labels, 0).Noised(classes, seeded(seed), random); !slices.Equal(other.Images(classes), images) {
			t.Fatalf("seed %d: under another model the classes are %v, not %v", seed, other.Images(classes), images)
		}
		if classes == 2 && !slices.Equal(noised.At(0).Counts, noised.Counts) {
			t.Fatalf("seed %d: the histograms give the matrix %v, not %v", seed, noised.At(0).Counts[:4], noised.Counts[:4])
		}
		most := 1 + random.Int64N(sum(images))
		if thinned := noised.Thinned(classes, most, random); !thinned.Consistent(classes) || sum(thinned.Images(classes)) != most {
			t.Fatalf("seed %d: thinned to %d, it is %v", seed, most, thinned)
		}
	}
}

func TestNoiseAndThinningMoveNoScoreOnAverage(t *testing.T) {
	const draws = 2000
	random, names := seeded(1), make([]string, 4)
	labels := make([]int, 200)
	for i := range labels {
		labels[i] = i % 4
	}
	exact := guessed(t, random, 4, labels, 0.5)
	var accuracy, auc, loss float64
	for range draws {
		m := exact.Noised(4, random, random).Thinned(4, 128, random).Metrics(names)
		accuracy, auc, loss = accuracy+m.Accuracy/draws, auc+m.AUC/draws, loss+m.Loss/draws
	}
	if want := exact.Metrics(names); max(math.Abs(accuracy-want.Accuracy), math.Abs(auc-want.AUC), math.Abs(loss-want.Loss)) > 0.003 {
		t.Errorf("accuracy %.4f, AUC %.4f and loss %.4f; want %.4f, %.4f and %.4f", accuracy, auc, loss, want.Accuracy, want.AUC, want.Loss)
	}
}
