// Package head finishes a classifier from statistics that add up across sites: it counts the classes, fits
// the last layer, calibrates it, chooses a decision rule and learns which images are typical.
//
// Each Step has a half that a site runs on its own cases, and a half that everyone runs on the sum.
// The second gives the same bits on every CPU, and takes any sum, since a member may lie.
package head

import (
	"math"
	"math/rand/v2"
	"slices"

	"consilium/model/privacy"
)

// Settings choose the steps. They are the same at every site.
type Settings struct {
	Classes []string
	// Multilabel says that they are findings, of which an image may have any.
	Multilabel bool
	// Width is the number of features. It is zero for a model that gives logits alone, and only on validation.
	Width int
	// Trained says that the model has a head already, and Adjusted that it learned no class priors.
	Trained, Adjusted bool
	Rule              Rule
	Privacy           *Privacy // nil without
}

// Cases are what a model makes of one set of a site's images.
type Cases struct {
	Labels           []int
	Marks            [][]int8 // of each finding, in place of Labels
	Features, Logits [][]float32
	Units            [][]int // the images of each patient
}

// A Step is one sum.
type Step struct {
	Name       string
	Validation bool // it is over the validation cases, and not those for training
	Lanes      int

	// add adds one image's part to a sum. A step that needs whole patients, or integers, has summarise instead.
	add       func(f *Findings, c Cases, image int, sum []float64)
	summarise func(f *Findings, c Cases, lanes []int64)
	derive    func(f *Findings, sum total)
	// sample draws the cases for a sum that must cancel against no other. Nil keeps each patient by a chance of four in five.
	sample func(c Cases, random *rand.Rand) [][]int
	// Under privacy, the most that a patient adds, and the deviation of a site's noise as a multiple of that.
	clip, noise float64
	random      func() *rand.Rand
}

// A Sum is a step's lanes, added up over some sites.
type Sum struct {
	Lanes []int64
	// Exact says that no site sampled its cases, and Whole that no member is missing.
	Exact, Whole bool
}

// total is a Sum as a step reads it.
type total struct {
	lanes []int64
	whole bool
	noise float64 // the deviation on each real value
}

// realUnit is the fixed point of real values.
const realUnit = 1 << 20

func (t total) reals() []float64 {
	values := make([]float64, len(t.lanes))
	for i, lane := range t.lanes {
		values[i] = float64(lane) / realUnit
	}
	return values
}

// Steps lists the sums, in order.
func (s Settings) Steps() []Step {
	if s.Privacy != nil {
		return s.privateSteps()
	}
	if s.Multilabel {
		return s.multilabelSteps()
	}
	steps := []Step{s.census()}
	if s.Width > 0 {
		steps = append(steps, s.fit())
	}
	steps = append(steps, s.calibration(newtonSteps)...)
	if s.Rule.Goal != Balanced {
		steps = append(steps, s.threshold(fineBins))
	}
	if s.Width > 0 {
		steps = append(steps, s.typicalRange())
	}
	return steps
}

// Summarise is a site's part of the sum, and the number of images in it. Under privacy it is noised, and that number is zero.
// Otherwise it is of a secret sample, unless this sum and all before it are exact.
func (s Step) Summarise(f *Findings, c Cases, exact bool) (lanes []int64, images int) {
	if s.noise > 0 {
		return s.sum(f, c), 0
	}
	switch random := privacy.Random(); {
	case exact && !f.Sampled:
	case s.sample != nil:
		c.Units = s.sample(c, random)
	default:
		c.Units = slices.DeleteFunc(slices.Clone(c.Units), func([]int) bool { return random.IntN(5) == 0 })
	}
	return s.sum(f, c), len(slices.Concat(c.Units...))
}

func (s Step) sum(f *Findings, c Cases) []int64 {
	lanes := make([]int64, s.Lanes)
	if s.summarise != nil {
		s.summarise(f, c, lanes)
		return lanes
	}
	sum := make([]float64, s.Lanes)
	if s.noise > 0 {
		s.addPrivately(f, c, sum)
	} else {
		for _, image := range slices.Concat(c.Units...) {
			s.add(f, c, image, sum)
		}
	}
	for i, value := range sum {
		if finite(value) {
			lanes[i] = int64(math.Round(clamp(value, 1<<36) * realUnit))
		}
	}
	return lanes
}

// Derive adds to the findings what the sites' sum says.
func (s Step) Derive(f *Findings, sum Sum) {
	if last := len(sum.Lanes) - 1; s.noise > 0 {
		s.derive(f, total{lanes: sum.Lanes[:last], noise: math.Sqrt(float64(max(0, sum.Lanes[last])) / realUnit)})
		return
	}
	f.Sampled = f.Sampled || !sum.Exact
	s.derive(f, total{lanes: sum.Lanes, whole: sum.Whole && sum.Exact})
}

// Local takes all the steps at one site.
func (s Settings) Local(train, validation Cases) *Findings {
	f := new(Findings)
	for _, step := range s.Steps() {
		cases := train
		if step.Validation {
			cases = validation
		}
		step.Derive(f, Sum{step.sum(f, cases), true, true})
	}
	return f
}
