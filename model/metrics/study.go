package metrics

import (
	"cmp"
	"context"
	"math/rand/v2"
	"slices"
)

const resamples = 1000

// A Study is a Result, and what only a place that holds all of the predictions can add.
type Study struct {
	Result
	// AtSpecificity has each class that both occurs and has others beside it.
	AtSpecificity []OperatingPoint `json:"at_specificity"`
	// Groups go by the column that the set was opened with, if it was.
	Groups   []Group   `json:"groups"`
	Outcomes []Outcome `json:"-"`
}

// An OperatingPoint is the best sensitivity for one class against the rest that keeps a chosen specificity.
type OperatingPoint struct {
	Class       string    `json:"class"`
	Threshold   float64   `json:"threshold"` // the class is named above this probability
	Sensitivity float64   `json:"sensitivity"`
	Specificity float64   `json:"specificity"`
	Interval    *Interval `json:"interval"` // of the sensitivity, from resamples of patients that each choose a threshold anew
}

// A Group is the images with one value in a column.
type Group struct {
	Value string `json:"value"`
	Metrics
}

// NewStudy scores the predictions, with sensitivities at a specificity from 0 to 1.
func NewStudy(ctx context.Context, p Predictions, level float64) (Study, error) {
	s := Study{AtSpecificity: []OperatingPoint{}, Groups: []Group{}, Outcomes: p.Outcomes}
	s.Result, _ = p.Result()
	rankings, sensitivities := p.rankings(), make([][]float64, len(p.Classes))
	err := p.bootstrap(ctx, func(drawn sample) {
		for class, r := range rankings {
			if point, defined := r.point(drawn, level); defined {
				sensitivities[class] = append(sensitivities[class], point.Sensitivity)
			}
		}
	})
	whole := p.sample(p.Units)
	for class, r := range rankings {
		point, defined := r.point(whole, level)
		if !defined {
			continue
		}
		var own, others int64
		for _, unit := range p.Units {
			parts := p.ratios(unit, class)
			own, others = own+min(1, parts[sensitivity].bottom), others+min(1, parts[specificity].bottom)
		}
		if point.Class = p.Classes[class]; min(own, others) >= LeastPatients {
			if point.Interval = middle95(sensitivities[class]); point.Interval == nil {
				point.Interval = wilson(point.Sensitivity, 0, own, own)
			}
		}
		s.AtSpecificity = append(s.AtSpecificity, point)
	}
	return s, err
}

// A sample says how often each image is drawn, and the images of each class and of all.
type sample struct {
	times, byClass []int
	images         int
}

func (p Predictions) sample(units [][]int) sample {
	s := sample{times: make([]int, len(p.Outcomes)), byClass: make([]int, len(p.Classes))}
	for _, unit := range units {
		for _, image := range unit {
			s.times[image]++
			s.byClass[p.Outcomes[image].Label]++
		}
		s.images += len(unit)
	}
	return s
}

// bootstrap visits resamples of the patients, with a fixed seed.
func (p Predictions) bootstrap(ctx context.Context, visit func(sample)) error {
	random, drawn := rand.New(rand.NewPCG(0, 0)), make([][]int, len(p.Units))
	for range resamples {
		if err := ctx.Err(); err != nil {
			return err
		}
		for i := range drawn {
			drawn[i] = p.Units[random.IntN(len(drawn))]
		}
		visit(p.sample(drawn))
	}
	return nil
}

// middle95 is nil unless the values vary.
func middle95(values []float64) *Interval {
	slices.Sort(values)
	tail := len(values) / 40
	if len(values) == 0 || values[tail] == values[len(values)-1-tail] {
		return nil
	}
	return &Interval{values[tail], values[len(values)-1-tail]}
}

// A ranking is the images by one class's score, falling.
type ranking struct {
	class  int
	images []rankedImage
}

type rankedImage struct {
	score float64
	image int32
	own   bool // it is of the class
	last  bool // of those with its score
}

func (p Predictions) rankings() (all []ranking) {
	for class := range p.Classes {
		images := make([]rankedImage, len(p.Outcomes))
		for image, o := range p.Outcomes {
			images[image] = rankedImage{score: o.Scores[class], image: int32(image), own: o.Label == class}
		}
		slices.SortFunc(images, func(a, b rankedImage) int { return cmp.Compare(b.score, a.score) })
		for i := range images {
			images[i].last = i == len(images)-1 || images[i+1].score != images[i].score
		}
		all = append(all, ranking{class, images})
	}
	return all
}

// ties yields each distinct score, falling, with the sample's images that have it: of the class, and of the others.
func (r ranking) ties(s sample, yield func(score float64, positive, negative int) bool) {
	var positive, negative int
	for _, image := range r.images {
		if image.own {
			positive += s.times[image.image]
		} else {
			negative += s.times[image.image]
		}
		if image.last {
			if !yield(image.score, positive, negative) {
				return
			}
			positive, negative = 0, 0
		}
	}
}

// point lowers the threshold for as long as enough of the other classes lie at or under it.
func (r ranking) point(s sample, level float64) (p OperatingPoint, defined bool) {
	positives, negatives := s.byClass[r.class], s.images-s.byClass[r.class]
	if positives == 0 || negatives == 0 {
		return p, false
	}
	found, cleared := 0, negatives
	r.ties(s, func(score float64, positive, negative int) bool {
		if p.Threshold = score; float64(cleared-negative) < level*float64(negatives)-1e-9 {
			return false
		}
		found, cleared = found+positive, cleared-negative
		return true
	})
	p.Sensitivity, p.Specificity = ratio(float64(found), positives), ratio(float64(cleared), negatives)
	return p, true
}
