package metrics

import (
	"cmp"
	"fmt"
	"math"
	"slices"
)

const (
	// Scores are binned evenly in log-odds, so that confident ones still rank.
	scoreBins  = 64
	maxLogOdds = 12

	lossUnit       = 1 << 20 // of Tally.Loss
	minProbability = 1e-12   // caps one image's loss at 27.6
)

// A Tally holds what metrics are made from, in integers that add up across sites lane by lane.
type Tally struct {
	// Counts is the confusion matrix, row by row. Then, for each class, come two histograms of that
	// class's score: over its own images and over all others.
	Counts []int64
	// Loss is the summed cross-entropy, in units of 2⁻²⁰.
	Loss int64
	// Under privacy there is no loss. LogOdds sums the second class's over the units of each
	// of two classes, and Variance is that of the noise on a count of the matrix.
	LogOdds  [2]int64
	Variance int64
}

// TallyLen returns the length of Tally.Counts.
func TallyLen(classes int) int { return classes*classes + classes*2*scoreBins }

func (t Tally) histograms(class, classes int) (positive, negative []int64) {
	both := t.Counts[classes*classes+class*2*scoreBins:]
	return both[:scoreBins], both[scoreBins : 2*scoreBins]
}

// sane is for a sum, in which a member that lies can put anything: counts are clamped, and a tally of the wrong length counts as empty.
func (t Tally) sane(n int) Tally {
	sane := Tally{Counts: make([]int64, TallyLen(n))}
	if len(t.Counts) == len(sane.Counts) {
		for i, count := range t.Counts {
			sane.Counts[i] = min(max(count, -math.MaxInt32), math.MaxInt32)
		}
	}
	for histogram := range slices.Chunk(sane.Counts[n*n:], scoreBins) {
		cancelNegatives(histogram)
	}
	return sane
}

// Metrics returns the metrics of all the images tallied. AUC comes from the histograms, and so is approximate. It is zero where the privacy noise hides it.
func (t Tally) Metrics(classes []string) Metrics {
	n := len(classes)
	sane, confusion := t.sane(n), make([][]int, n)
	for i := range confusion {
		for _, count := range sane.Counts[i*n : (i+1)*n] {
			confusion[i] = append(confusion[i], int(max(count, 0)))
		}
	}
	m := fromConfusion(confusion, classes)
	m.Loss = ratio(float64(max(t.Loss, 0))/lossUnit, m.Count)
	m.Noise = math.Sqrt(float64(max(t.Variance, 0)))
	if !m.hidesRanking() {
		m.AUC = macroAUC(n, func(class int) ([]int64, []int64) { return sane.histograms(class, n) })
	}
	return m
}

// A Curve is one class's ROC against the rest, as pairs of 1 − specificity and sensitivity.
type Curve struct {
	Class  string       `json:"class"`
	Points [][2]float64 `json:"points"`
}

// ROC reads a curve off the histograms of each class that has one.
func (t Tally) ROC(classes []string) []Curve {
	curves := []Curve{}
	if len(t.Counts) != TallyLen(len(classes)) || t.Metrics(classes).hidesRanking() {
		return curves
	}
	for class := range classes {
		positive, negative := t.histograms(class, len(classes))
		points := make([][2]float64, scoreBins+1)
		for side, histogram := range [][]int64{slices.Clone(negative), slices.Clone(positive)} {
			cancelNegatives(histogram)
			for i := range scoreBins {
				points[i+1][side] = points[i][side] + float64(histogram[scoreBins-1-i])
			}
		}
		if all := points[scoreBins]; all[0] > 0 && all[1] > 0 {
			for i, p := range points {
				points[i] = [2]float64{p[0] / all[0], p[1] / all[1]}
			}
			curves = append(curves, Curve{classes[class], slices.Compact(points)})
		}
	}
	return curves
}

// cancelNegatives takes each negative count, which noise makes, from the nearest positive ones.
// Raising it to zero would add images to every empty bin.
func cancelNegatives(histogram []int64) {
	for i := range histogram {
		for distance := 1; histogram[i] < 0 && distance < len(histogram); distance++ {
			for _, j := range [...]int{i - distance, i + distance} {
				if j >= 0 && j < len(histogram) && histogram[j] > 0 {
					moved := min(histogram[j], -histogram[i])
					histogram[i], histogram[j] = histogram[i]+moved, histogram[j]-moved
				}
			}
		}
		histogram[i] = max(histogram[i], 0)
	}
}

// macroAUC averages each class's AUC, given its positives and negatives counted by rising score.
// A tie counts as half a win.
func macroAUC(classes int, counts func(class int) (positive, negative []int64)) float64 {
	var sum float64
	var defined int
	for class := range classes {
		positive, negative := counts(class)
		var wins, positives, negatives float64
		for i := range positive {
			p, n := float64(positive[i]), float64(negative[i])
			wins += float64(p * (negatives + float64(n/2)))
			positives += p
			negatives += n
		}
		if positives > 0 && negatives > 0 {
			sum += min(wins/(positives*negatives), 1)
			defined++
		}
	}
	return ratio(sum, defined)
}

// An Outcome is one image's true class, the model's score for every class, and the class that it names.
type Outcome struct {
	Label     int
	Scores    []float64
	Predicted int
}

// NewOutcome names the likeliest class, and keeps scores within 0 to 1. A model that has diverged scores zero for every class.
func NewOutcome(label int, probabilities []float32) Outcome {
	o := Outcome{Label: label, Scores: make([]float64, len(probabilities))}
	if slices.ContainsFunc(probabilities, func(p float32) bool { return !(p >= 0 && p <= 1) }) {
		return o
	}
	const confident = 0.999
	var rest float64
	for i, p := range probabilities {
		o.Scores[i] = float64(p)
		if o.Scores[i] <= confident {
			rest += o.Scores[i]
		}
	}
	// float32 runs out of digits near 1, but the small probabilities beside it still have theirs.
	if top := o.likeliest(); o.Scores[top] > confident {
		o.Scores[top] = max(1-rest, confident)
	}
	o.Predicted = o.likeliest()
	return o
}

func (o Outcome) likeliest() int { return slices.Index(o.Scores, slices.Max(o.Scores)) }

func (o Outcome) loss() float64 { return -math.Log(max(o.Scores[o.Label], minProbability)) }

func logOdds(score float64) float64 {
	return min(max(math.Log(score/(1-score)), -maxLogOdds), maxLogOdds)
}

func scoreBin(score float64) int { return binOf(score, scoreBins) }

func binOf(score float64, bins int) int {
	return min(int((logOdds(score)+maxLogOdds)*float64(bins)/(2*maxLogOdds)), bins-1)
}

// MeasureProbabilities scores predictions that were made elsewhere: for each label, a probability for each class.
func MeasureProbabilities(classes []string, labels []int, probabilities []float32) (Metrics, Tally, error) {
	n := len(classes)
	if len(probabilities) != n*len(labels) {
		return Metrics{}, Tally{}, fmt.Errorf("there are %d probabilities for %d labels and %d classes", len(probabilities), len(labels), n)
	}
	outcomes := make([]Outcome, len(labels))
	for i, label := range labels {
		if label < 0 || label >= n {
			return Metrics{}, Tally{}, fmt.Errorf("a label is %d, and there are %d classes, numbered from 0", label, n)
		}
		outcomes[i] = NewOutcome(label, probabilities[i*n:][:n])
	}
	m, tally := Measure(outcomes, classes)
	return m, tally, nil
}

// Measure tallies the outcomes, and returns their metrics with the exact AUC.
func Measure(outcomes []Outcome, classes []string) (Metrics, Tally) {
	n := len(classes)
	t := Tally{Counts: make([]int64, TallyLen(n))}
	for _, o := range outcomes {
		t.Counts[o.Label*n+o.Predicted]++
		t.Loss += int64(math.Round(o.loss() * lossUnit))
		for class, score := range o.Scores {
			positive, negative := t.histograms(class, n)
			if class == o.Label {
				positive[scoreBin(score)]++
			} else {
				negative[scoreBin(score)]++
			}
		}
	}
	m := t.Metrics(classes)
	m.AUC = macroAUC(n, func(class int) ([]int64, []int64) { return countByScore(outcomes, class) })
	return m, t
}

// countByScore is a pair of histograms with one bin for each distinct score.
func countByScore(outcomes []Outcome, class int) (positive, negative []int64) {
	sorted := slices.SortedFunc(slices.Values(outcomes), func(a, b Outcome) int {
		return cmp.Compare(a.Scores[class], b.Scores[class])
	})
	for i, o := range sorted {
		if i == 0 || o.Scores[class] != sorted[i-1].Scores[class] {
			positive, negative = append(positive, 0), append(negative, 0)
		}
		if o.Label == class {
			positive[len(positive)-1]++
		} else {
			negative[len(negative)-1]++
		}
	}
	return positive, negative
}
