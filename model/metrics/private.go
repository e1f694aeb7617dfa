package metrics

import (
	"math"
	"math/rand/v2"
	"slices"
)

const (
	// coarseBins replace the tally's own under privacy, as every bin brings noise.
	coarseBins = 16
	fineBins   = scoreBins / coarseBins // in a coarse one
	binWidth   = 2.0 * maxLogOdds / scoreBins
	// thresholdReach bounds the log-odds whose means choose a threshold.
	thresholdReach = 10
)

// noisedMeans adds up one vector for each unit, the mean of its images', and then Gaussian noise.
func noisedMeans(outcomes []Outcome, units [][]int, cells int, deviation float64, random *rand.Rand, add func(sum []float64, o Outcome, share float64)) []float64 {
	sum := make([]float64, cells)
	for _, unit := range units {
		for _, i := range unit {
			add(sum, outcomes[i], 1/float64(len(unit)))
		}
	}
	for i := range sum {
		sum[i] += deviation * random.NormFloat64()
	}
	return sum
}

func rounded(value float64) int64 { return int64(math.Round(value)) }

// PrivateValidation tallies a noised confusion matrix of n classes in which each unit counts once.
// The noise is a multiple of the most that one unit can add.
func PrivateValidation(outcomes []Outcome, units [][]int, n int, noise float64, random *rand.Rand) Tally {
	sum := noisedMeans(outcomes, units, n*n, noise, random, func(sum []float64, o Outcome, share float64) { sum[o.Label*n+o.Predicted] += share })
	t := Tally{Counts: make([]int64, TallyLen(n)), Variance: rounded(noise * noise)}
	for i, count := range sum {
		t.Counts[i] = rounded(count)
	}
	return t
}

// PrivateTest is PrivateValidation with, for two classes, coarse histograms beside the matrix.
func PrivateTest(outcomes []Outcome, units [][]int, n int, noise float64, random *rand.Rand) Tally {
	if n != 2 {
		return PrivateValidation(outcomes, units, n, noise, random)
	}
	noise *= math.Sqrt2 // a unit adds up to 1 to the matrix, and as much to the histograms
	t := PrivateValidation(outcomes, units, n, noise, random)
	sum := noisedMeans(outcomes, units, 2*coarseBins, noise, random, func(sum []float64, o Outcome, share float64) {
		sum[o.Label*coarseBins+scoreBin(o.Scores[1])/fineBins] += share
	})
	secondOwn, secondOthers := t.histograms(1, 2)
	firstOwn, firstOthers := t.histograms(0, 2)
	for bin := range scoreBins {
		part := func(label int) int64 { // spread so that the parts add up to the rounded whole
			count, place := sum[label*coarseBins+bin/fineBins]/fineBins, float64(bin%fineBins)
			return rounded(count*(place+1)) - rounded(count*place)
		}
		secondOthers[bin], firstOwn[scoreBins-1-bin] = part(0), part(0)
		secondOwn[bin], firstOthers[scoreBins-1-bin] = part(1), part(1)
	}
	return t
}

// aucError is about the deviation that the privacy noise gives the AUC of two classes. Every coarse bin has a count's noise,
// even one that no score falls in, so this is more than that of a share.
func (m Metrics) aucError() float64 {
	const overAShare = 1.7
	var variance float64
	for class := range m.Confusion {
		share := m.Noise / float64(max(1, m.Images(class)))
		variance += float64(share * share)
	}
	return float64(overAShare * math.Sqrt(variance))
}

// hidesRanking reports whether the noise could make a good model's AUC that of chance, at three deviations.
func (m Metrics) hidesRanking() bool { return m.aucError() > 0.11 }

// Threshold reads the closing scores of protocol 1. It is the log-odds above which to name the second of two
// classes: midway between the classes' means, at the nearest edge of a bin, or zero where the noise hides a class.
func (t Tally) Threshold() float64 {
	if len(t.Counts) != TallyLen(2) {
		return 0
	}
	var means [2]float64
	for label := range means {
		count := float64(t.Counts[2*label]) + float64(t.Counts[2*label+1])
		if count < 1 || count < 2*math.Sqrt(2*float64(max(t.Variance, 0))) {
			return 0
		}
		means[label] = min(max(float64(t.LogOdds[label])/count, -thresholdReach), thresholdReach)
	}
	return float64(rounded((means[0]+means[1])/(2*binWidth))) * binWidth
}

// At is for protocol 1 too. It returns a tally of two classes with the confusion matrix that its histograms give at a threshold.
func (t Tally) At(threshold float64) Tally {
	if len(t.Counts) != TallyLen(2) {
		return t
	}
	t.Counts = slices.Clone(t.Counts)
	clear(t.Counts[:4])
	own, others := t.histograms(1, 2)
	for bin := range scoreBins {
		called := 0
		if float64(bin-scoreBins/2)*binWidth >= threshold {
			called = 1
		}
		t.Counts[called] += others[bin]
		t.Counts[2+called] += own[bin]
	}
	return t
}
