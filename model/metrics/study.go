package metrics

import (
	"context"
	"math/rand/v2"
	"slices"
)

const resamples = 1000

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
	Groups   []Group   `json:"groups"`
	Outcomes []Outcome `json:"-"`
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

// A sample counts the outcomes of some units, which may repeat.
type sample struct {
	outcomes  []Outcome
	classes   []string
	rankings  []*ranking
	confusion [][]int
}

func newSample(outcomes []Outcome, classes []string) *sample {
	s := &sample{outcomes: outcomes, classes: classes}
	for class := range classes {
		s.rankings, s.confusion = append(s.rankings, newRanking(outcomes, class)), append(s.confusion, make([]int, len(classes)))
	}
	return s
}

// score fills the rankings and the matrix from the units, and returns those of the summary figures that are defined.
func (s *sample) score(units [][]int) map[string]float64 {
	for class, r := range s.rankings {
		clear(r.positive)
		clear(r.negative)
		clear(s.confusion[class])
	}
	for _, unit := range units {
		for _, image := range unit {
			o := s.outcomes[image]
			s.confusion[o.Label][o.Predicted]++
			for class, r := range s.rankings {
				if class == o.Label {
					r.positive[r.places[image]]++
				} else {
					r.negative[r.places[image]]++
				}
			}
		}
	}
	m := fromConfusion(s.confusion, s.classes)
	figures := map[string]float64{"accuracy": m.Accuracy, "macro_f1": m.MacroF1}
	if m.Count > 0 && m.MajorityAccuracy < 1 {
		figures["auc"] = macroAUC(len(s.classes), func(c int) ([]int64, []int64) { return s.rankings[c].positive, s.rankings[c].negative })
	}
	return figures
}

// bootstrap gives a 95% interval of each figure, over resamples of the units with a fixed seed.
func bootstrap(ctx context.Context, units [][]int, figures func(drawn [][]int) map[string]float64) (map[string][2]float64, error) {
	random, drawn, seen := rand.New(rand.NewPCG(0, 0)), make([][]int, len(units)), map[string][]float64{}
	for range resamples {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		for i := range drawn {
			drawn[i] = units[random.IntN(len(units))]
		}
		for name, value := range figures(drawn) {
			seen[name] = append(seen[name], value)
		}
	}
	intervals := map[string][2]float64{}
	for name, values := range seen {
		intervals[name] = middle95(values)
	}
	return intervals, nil
}

// NewStudy scores the outcomes, with sensitivities at a specificity from 0 to 1. Each unit lists the outcomes of one patient.
func NewStudy(ctx context.Context, outcomes []Outcome, units [][]int, classes []string, specificity float64) (s Study, err error) {
	s = Study{Patients: len(units), Calibration: calibration(outcomes, classes), AtSpecificity: []OperatingPoint{}, Groups: []Group{}, Outcomes: outcomes}
	s.Metrics, _ = Measure(outcomes, classes)
	sample, sensitivities := newSample(outcomes, classes), make([][]float64, len(classes))
	s.Intervals, err = bootstrap(ctx, units, func(drawn [][]int) map[string]float64 {
		figures := sample.score(drawn)
		for class, r := range sample.rankings {
			if p, defined := r.point(specificity); defined {
				sensitivities[class] = append(sensitivities[class], p.Sensitivity)
			}
		}
		return figures
	})
	sample.score(units)
	for class, r := range sample.rankings {
		if p, defined := r.point(specificity); defined && len(sensitivities[class]) > 0 {
			p.Class, p.Interval = classes[class], middle95(sensitivities[class])
			s.AtSpecificity = append(s.AtSpecificity, p)
		}
	}
	return s, err
}

func middle95(values []float64) [2]float64 {
	slices.Sort(values)
	tail := len(values) / 40
	return [2]float64{values[tail], values[len(values)-1-tail]}
}
