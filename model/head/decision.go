package head

import (
	"errors"
	"math"
	"slices"
)

// A Decision names a class from calibrated probabilities. Its JSON is part of an exported model.
type Decision struct {
	Rule string `cbor:"1,keyasint" json:"rule"`
	// Priors are the classes' shares of the census. Each class is weighed against its own, so that all are found about as often.
	Priors []float64 `cbor:"2,keyasint" json:"priors"`
	// A Threshold above zero is the probability from which Class is named, whatever the others have.
	Class     int     `cbor:"3,keyasint,omitempty" json:"class"`
	Threshold float64 `cbor:"4,keyasint,omitempty" json:"threshold,omitempty"`
}

// Check refuses a decision that is not one among so many classes.
func (d Decision) Check(classes int) error {
	if classes < 2 || len(d.Priors) != classes || !(slices.Min(d.Priors) > 0) || d.Class < 0 || d.Class >= classes || d.Threshold < 0 || d.Threshold > 1 {
		return errors.New("its decision rule does not fit its classes")
	}
	return nil
}

// Decide returns the class to name.
func (d Decision) Decide(probabilities []float64) (class int) {
	if d.Threshold > 0 && probabilities[d.Class] >= d.Threshold {
		return d.Class
	}
	best := -1.0
	for i, p := range probabilities {
		if lift := p / d.Priors[i]; lift > best && (d.Threshold == 0 || i != d.Class) {
			class, best = i, lift
		}
	}
	return class
}

// A shortfall is why a rule was not followed.
type shortfall uint8

const (
	tooFew shortfall = iota + 1
	namesAll
)

func (s shortfall) String() string {
	switch s {
	case tooFew:
		return "there are too few images to show such a share, so ask for a lower one or add images"
	case namesAll:
		return "the model reaches that only by giving every image the same answer"
	}
	return "the step that chooses it was void"
}

// The histograms of log-odds. Under privacy every bin brings noise.
const (
	fineBins, coarseBins = 800, 40
	maxLogOdds           = 10
)

// threshold finds where a class's probability gives the rule's sensitivity or specificity, from two
// histograms of it: over the images of the other classes, and over its own.
func (s Settings) threshold(bins int) Step {
	class := s.Rule.class(s.Classes)
	return Step{
		Name: "decision rule", Validation: s.Privacy == nil, Lanes: 2 * bins, clip: 1,
		add: func(f *Findings, c Cases, image int, sum []float64) {
			if !f.Usable() {
				return
			}
			p, bin := f.Probabilities(c, image)[class], 0
			if finite(p) {
				bin = min(bins-1, int((clamp(math.Log(p/(1-p)), maxLogOdds)+maxLogOdds)*float64(bins)/(2*maxLogOdds)))
			}
			if c.Labels[image] == class {
				bin += bins
			}
			sum[bin]++
		},
		derive: func(f *Findings, sum total) {
			// Both rules walk in from the end at which their own images are all right.
			values := sum.reals()
			own, others := values[bins:], values[:bins]
			if s.Rule.Goal == Specificity {
				own, others = others, own
				slices.Reverse(own)
				slices.Reverse(others)
			}
			edge, short := walk(own, others, s.Rule.Level, mul(sum.noise, math.Sqrt(float64(bins))))
			if f.Unreached = short; short != 0 {
				return
			}
			if s.Rule.Goal == Specificity {
				edge = bins - edge
			}
			logOdds := float64((2*edge-bins)*maxLogOdds) / float64(bins)
			f.Decision.Rule, f.Decision.Class, f.Decision.Threshold = s.Rule.String(), class, 1/(1+exp(-logOdds))
		},
	}
}

// walk passes as many bins as leave a share of own ahead. That must pass some of the others.
func walk(own, others []float64, share, noise float64) (edge int, short shortfall) {
	const rounding = 1e-9
	var all, passed, passedOthers float64
	for _, count := range own {
		all += count
	}
	allowed := mul(1-share, all) + rounding
	if allowed < max(1, noise) {
		return 0, tooFew
	}
	for ; edge < len(own)-1 && passed+own[edge] <= allowed; edge++ {
		passed, passedOthers = passed+own[edge], passedOthers+others[edge]
	}
	if passedOthers <= 0 {
		return 0, namesAll
	}
	return edge, 0
}
