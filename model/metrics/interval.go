package metrics

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/stat/distuv"
)

// Intervals come from a jackknife over patients, in two passes that both add up across sites: the pooled counts, and
// then the squares of how far each figure moves without each patient. A bootstrap's sums would show single patients.

// LeastPatients is the fewest that support an interval.
const LeastPatients = 5

// An Interval holds a figure with 95% confidence.
type Interval [2]float64

// The ratios of each class.
const (
	sensitivity = iota
	specificity
	ppv
	npv
	f1
	classRatios
)

var diagnosticKeys = [...]string{sensitivity: "sensitivity", specificity: "specificity", ppv: "ppv", npv: "npv"}

// A fraction is a ratio of images, and the patients who have a part in its denominator.
type fraction struct{ top, bottom, patients int64 }

func (f fraction) value() float64 { return min(1, float64(f.top)/float64(max(1, f.bottom))) }

// shift is how far the ratio falls without a part of it.
func (f fraction) shift(part fraction) float64 {
	if part.bottom >= f.bottom {
		return 0
	}
	return (float64(part.top) - f.value()*float64(part.bottom)) / float64(f.bottom-part.bottom)
}

// counts are the first pass.
type counts struct {
	accuracy fraction
	classes  []classCounts
}

type classCounts struct {
	ratios             [classRatios]fraction
	positive, negative []int64 // the images of this class and of the others, by the place of this class's score
}

// places ranks the images by a class's score, from 0 to below count.
type places func(class int) (byImage []int, count int)

// exactPlaces has a place for each distinct score.
func exactPlaces(p Predictions) places {
	return func(class int) ([]int, int) {
		scores := make([]float64, len(p.Outcomes))
		for image, o := range p.Outcomes {
			scores[image] = o.Scores[class]
		}
		byImage, distinct := make([]int, len(scores)), slices.Compact(slices.Sorted(slices.Values(scores)))
		for image, score := range scores {
			byImage[image], _ = slices.BinarySearch(distinct, score)
		}
		return byImage, len(distinct)
	}
}

func (p Predictions) accuracy(unit []int) fraction {
	f := fraction{bottom: int64(len(unit))}
	for _, image := range unit {
		if o := p.Outcomes[image]; o.Predicted == o.Label {
			f.top++
		}
	}
	return f
}

// ratios are one patient's parts of a class's.
func (p Predictions) ratios(unit []int, class int) [classRatios]fraction {
	var hits, actual, called int64
	for _, image := range unit {
		o := &p.Outcomes[image]
		if o.Label == class {
			actual++
		}
		if o.Predicted == class {
			if called++; o.Label == class {
				hits++
			}
		}
	}
	images := int64(len(unit))
	cleared := images - actual - called + hits
	return [...]fraction{
		sensitivity: {top: hits, bottom: actual}, specificity: {top: cleared, bottom: images - actual},
		ppv: {top: hits, bottom: called}, npv: {top: cleared, bottom: images - called}, f1: {top: 2 * hits, bottom: actual + called},
	}
}

func (f *fraction) addPatient(part fraction) {
	f.top, f.bottom, f.patients = f.top+part.top, f.bottom+part.bottom, f.patients+min(1, part.bottom)
}

func (p Predictions) count(place places) counts {
	c := counts{classes: make([]classCounts, len(p.Classes))}
	for _, unit := range p.Units {
		c.accuracy.addPatient(p.accuracy(unit))
	}
	for class := range c.classes {
		own := &c.classes[class]
		for _, unit := range p.Units {
			for i, part := range p.ratios(unit, class) {
				own.ratios[i].addPatient(part)
			}
		}
		byImage, count := place(class)
		own.positive, own.negative = make([]int64, count), make([]int64, count)
		for image, o := range p.Outcomes {
			if o.Label == class {
				own.positive[byImage[image]]++
			} else {
				own.negative[byImage[image]]++
			}
		}
	}
	return c
}

// squares are the second pass.
type squares struct {
	accuracy, macroF1, auc float64
	classes                [][len(diagnosticKeys)]float64
}

// squares sums over these patients, who are some of those pooled.
func (p Predictions) squares(pooled counts, place places) squares {
	s := squares{classes: make([][len(diagnosticKeys)]float64, len(p.Classes))}
	f1Shifts, aucShifts := make([]float64, len(p.Units)), make([]float64, len(p.Units))
	var seen, ranked int
	for class, own := range pooled.classes {
		if own.ratios[f1].bottom > 0 {
			seen++
		}
		if own.ranks() {
			ranked++
		}
		byImage, _ := place(class)
		asPositive, asNegative := own.placements()
		for patient, unit := range p.Units {
			parts := p.ratios(unit, class)
			for i := range diagnosticKeys {
				s.classes[class][i] += square(own.ratios[i].shift(parts[i]))
			}
			f1Shifts[patient] += own.ratios[f1].shift(parts[f1])
			for _, image := range unit {
				side, placements := specificity, asNegative
				if p.Outcomes[image].Label == class {
					side, placements = sensitivity, asPositive
				}
				if rest := own.ratios[side].bottom - parts[side].bottom; rest > 0 && own.ranks() {
					aucShifts[patient] += placements[byImage[image]] / float64(rest)
				}
			}
		}
	}
	for patient, unit := range p.Units {
		s.accuracy += square(pooled.accuracy.shift(p.accuracy(unit)))
		s.macroF1 += square(ratio(f1Shifts[patient], seen))
		s.auc += square(ratio(aucShifts[patient], ranked))
	}
	return s
}

func square(x float64) float64 { return x * x }

// ranks reports whether the class has an AUC.
func (c classCounts) ranks() bool {
	return c.ratios[sensitivity].bottom > 0 && c.ratios[specificity].bottom > 0
}

// placements give, by place, the share of the other side's images that an image is rightly ranked
// against, less the AUC. They are the components of DeLong's variance.
func (c classCounts) placements() (asPositive, asNegative []float64) {
	auc := macroAUC(1, func(int) ([]int64, []int64) { return c.positive, c.negative })
	positives, negatives := float64(max(1, c.ratios[sensitivity].bottom)), float64(max(1, c.ratios[specificity].bottom))
	var positivesBelow, negativesBelow float64
	for place := range c.positive {
		positive, negative := float64(c.positive[place]), float64(c.negative[place])
		asPositive = append(asPositive, (negativesBelow+negative/2)/negatives-auc)
		asNegative = append(asNegative, 1-(positivesBelow+positive/2)/positives-auc)
		positivesBelow, negativesBelow = positivesBelow+positive, negativesBelow+negative
	}
	return asPositive, asNegative
}

// rarest is the patients of the rarest class that occurs, which is all that a mean over the classes can rest on.
func (c counts) rarest() int64 {
	patients := c.accuracy.patients
	for _, class := range c.classes {
		if own := class.ratios[sensitivity].patients; own > 0 {
			patients = min(patients, own)
		}
	}
	return patients
}

func (r *Result) setIntervals(c counts, s squares) {
	r.Patients = new(int(c.accuracy.patients))
	r.Intervals = map[string]*Interval{
		"accuracy": c.accuracy.interval(s.accuracy), "macro_f1": wilson(r.MacroF1, s.macroF1, c.rarest(), math.MaxInt64), "auc": nil,
	}
	if slices.ContainsFunc(c.classes, classCounts.ranks) {
		r.Intervals["auc"] = wilson(r.AUC, s.auc, c.rarest(), math.MaxInt64)
	}
	for class, own := range c.classes {
		r.Classes[class].Intervals = map[string]*Interval{}
		for i, key := range diagnosticKeys {
			r.Classes[class].Intervals[key] = own.ratios[i].interval(s.classes[class][i])
		}
	}
}

func (f fraction) interval(squares float64) *Interval {
	return wilson(f.value(), squares, f.patients, max(1, f.bottom))
}

// wilson is Wilson's interval for as many independent cases as would give the jackknife's variance, up to most, with Student's t.
// Where the patients show no variance, as when all are right, each is one case.
func wilson(value, squares float64, patients, most int64) *Interval {
	const rounding = 1e-13
	if patients < LeastPatients {
		return nil
	}
	cases, spread := float64(patients), value*(1-value)
	if squares > rounding && spread > 0 {
		cases = min(spread/(squares*(cases-1)/cases), float64(most))
	}
	k := square(distuv.StudentsT{Sigma: 1, Nu: float64(patients - 1)}.Quantile(0.975)) / cases
	centre, half := (value+k/2)/(1+k), math.Sqrt(k*spread+k*k/4)/(1+k)
	return &Interval{max(0, min(value, centre-half)), min(1, max(value, centre+half))}
}
