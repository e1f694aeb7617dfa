package metrics

import (
	"context"
	"math"
	"math/rand/v2"
	"slices"
)

const resamples, calibrationBins = 1000, 10

// A Study is what a paper would report of a model on one set.
type Study struct {
	Metrics
	// Intervals holds 95% intervals for accuracy, macro_f1 and, if it is defined, auc. They come from resampling patients.
	Intervals   map[string][2]float64 `json:"intervals"`
	Patients    int                   `json:"patients"`
	Calibration Calibration           `json:"calibration"`
	// AtSpecificity has each class that both occurs and has others beside it.
	AtSpecificity []OperatingPoint `json:"at_specificity"`
	// Groups go by the column that the set was opened with, if it was.
	Groups []Group `json:"groups"`
	// Probabilities is by image and class.
	Probabilities [][]float64 `json:"-"`
}

// Calibration says whether the model is right as often as it is sure.
type Calibration struct {
	// Error is the mean gap between confidence and accuracy over the bins, weighted by their images.
	Error float64 `json:"error"`
	// Brier is the mean over images of the summed squared errors of the probabilities.
	Brier float64         `json:"brier"`
	Bins  []ConfidenceBin `json:"bins"`
}

// A ConfidenceBin holds the images whose predicted class has a probability within one tenth.
type ConfidenceBin struct {
	Count      int     `json:"count"`
	Confidence float64 `json:"confidence"`
	Accuracy   float64 `json:"accuracy"`
}

// An OperatingPoint is the best sensitivity for one class against the rest that keeps a chosen specificity.
type OperatingPoint struct {
	Class       string     `json:"class"`
	Threshold   float64    `json:"threshold"` // the class is named above this probability
	Sensitivity float64    `json:"sensitivity"`
	Specificity float64    `json:"specificity"`
	Interval    [2]float64 `json:"interval"` // of the sensitivity
}

// A Group is the images with one value in a column.
type Group struct {
	Value string `json:"value"`
	Metrics
}

// A ranking is one class's distinct scores, rising, and each image's place among them.
type ranking struct {
	scores             []float64
	places             []int
	positive, negative []int64 // by place, in the sample at hand
}

func newRanking(outcomes []Outcome, class int) *ranking {
	r := new(ranking)
	for _, o := range outcomes {
		r.scores = append(r.scores, o.Scores[class])
	}
	slices.Sort(r.scores)
	r.scores = slices.Compact(r.scores)
	for _, o := range outcomes {
		place, _ := slices.BinarySearch(r.scores, o.Scores[class])
		r.places = append(r.places, place)
	}
	r.positive, r.negative = make([]int64, len(r.scores)), make([]int64, len(r.scores))
	return r
}

// point raises the threshold until enough of the other classes lie at or under it.
func (r *ranking) point(specificity float64) (p OperatingPoint, defined bool) {
	var positives, negatives, missed, cleared int64
	for place := range r.scores {
		positives, negatives = positives+r.positive[place], negatives+r.negative[place]
	}
	for place := 0; float64(cleared) < specificity*float64(negatives)-1e-9; place++ {
		p.Threshold, missed, cleared = r.scores[place], missed+r.positive[place], cleared+r.negative[place]
	}
	p.Sensitivity, p.Specificity = ratio(float64(positives-missed), int(positives)), ratio(float64(cleared), int(negatives))
	return p, positives > 0 && negatives > 0
}

// NewStudy scores the outcomes, with sensitivities at a specificity from 0 to 1. Each unit lists the outcomes of one patient.
func NewStudy(ctx context.Context, outcomes []Outcome, units [][]int, classes []string, specificity float64) (Study, error) {
	s := Study{Intervals: map[string][2]float64{}, Patients: len(units), Calibration: calibration(outcomes), AtSpecificity: []OperatingPoint{}, Groups: []Group{}}
	s.Metrics, _ = Measure(outcomes, classes)
	rankings, confusion := make([]*ranking, len(classes)), make([][]int, len(classes))
	for class := range classes {
		rankings[class], confusion[class] = newRanking(outcomes, class), make([]int, len(classes))
	}
	// count fills the rankings and the matrix from as many units as there are.
	count := func(draw func(i int) int) {
		for class, r := range rankings {
			clear(r.positive)
			clear(r.negative)
			clear(confusion[class])
		}
		for i := range units {
			for _, image := range units[draw(i)] {
				o := outcomes[image]
				confusion[o.Label][o.Predicted]++
				for class, r := range rankings {
					if class == o.Label {
						r.positive[r.places[image]]++
					} else {
						r.negative[r.places[image]]++
					}
				}
			}
		}
	}
	random, seen, sensitivities := rand.New(rand.NewPCG(0, 0)), map[string][]float64{}, make([][]float64, len(classes))
	for range resamples {
		if err := ctx.Err(); err != nil {
			return s, err
		}
		count(func(int) int { return random.IntN(len(units)) })
		m := fromConfusion(confusion, classes)
		seen["accuracy"], seen["macro_f1"] = append(seen["accuracy"], m.Accuracy), append(seen["macro_f1"], m.MacroF1)
		if m.Count > 0 && m.MajorityAccuracy < 1 {
			seen["auc"] = append(seen["auc"], macroAUC(len(classes), func(c int) ([]int64, []int64) { return rankings[c].positive, rankings[c].negative }))
		}
		for class, r := range rankings {
			if p, defined := r.point(specificity); defined {
				sensitivities[class] = append(sensitivities[class], p.Sensitivity)
			}
		}
	}
	for name, values := range seen {
		s.Intervals[name] = middle95(values)
	}
	count(func(i int) int { return i })
	for class, r := range rankings {
		if p, defined := r.point(specificity); defined && len(sensitivities[class]) > 0 {
			p.Class, p.Interval = classes[class], middle95(sensitivities[class])
			s.AtSpecificity = append(s.AtSpecificity, p)
		}
	}
	return s, nil
}

func middle95(values []float64) [2]float64 {
	slices.Sort(values)
	tail := len(values) / 40
	return [2]float64{values[tail], values[len(values)-1-tail]}
}

func calibration(outcomes []Outcome) Calibration {
	c, bins := Calibration{Bins: []ConfidenceBin{}}, make([]ConfidenceBin, calibrationBins)
	for _, o := range outcomes {
		confidence := o.Scores[o.Predicted]
		bin := &bins[min(int(confidence*calibrationBins), calibrationBins-1)]
		bin.Count, bin.Confidence = bin.Count+1, bin.Confidence+confidence
		if o.Predicted == o.Label {
			bin.Accuracy++
		}
		for class, score := range o.Scores {
			if class == o.Label {
				score--
			}
			c.Brier += score * score / float64(len(outcomes))
		}
	}
	for _, bin := range bins {
		if bin.Count > 0 {
			c.Error += math.Abs(bin.Confidence-bin.Accuracy) / float64(len(outcomes))
			c.Bins = append(c.Bins, ConfidenceBin{bin.Count, ratio(bin.Confidence, bin.Count), ratio(bin.Accuracy, bin.Count)})
		}
	}
	return c
}
