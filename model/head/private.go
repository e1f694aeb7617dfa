package head

import (
	"math"
	"slices"

	"consilium/model/privacy"
)

// Privacy says what the steps may spend. All of them are then over the training cases, which are
// many times the validation's, and which a model that was trained privately cannot have learned by heart.
type Privacy struct {
	// Scores is the share of the budget for the census, the calibration and the rule.
	// Head is that for a head which is not trained, and is fitted in so many Descents.
	Scores, Head float64
	Descents     int
	// Noise is the deviation at which one sum costs a share, as a multiple of the most that a patient adds.
	Noise func(share float64) float64
}

const privateNewtonSteps = 3

func (s Settings) privateSteps() (steps []Step) {
	p := s.Privacy
	spend := func(share float64, on ...Step) {
		noise := p.Noise(share / float64(len(on)))
		for _, step := range on {
			step.Lanes, step.noise, step.random = step.Lanes+1, noise, privacy.Random
			steps = append(steps, step)
		}
	}
	const censusShare, ruleShare, radiusShare, centreShare = 0.1, 0.3, 0.01, 0.025
	census, descents, calibration, threshold := s.privateCensus(), s.descents, s.calibration(privateNewtonSteps), s.threshold
	if s.Multilabel {
		census, descents, calibration, threshold = s.privateCensusOfFindings(), s.descentsOfFindings, s.forEach(s.binary().calibration(privateNewtonSteps)...), s.thresholds
	}
	spend(censusShare*p.Scores, census)
	if !s.Trained {
		for range 2 { // the second time, clipping is about the first centre and so much tighter
			spend(radiusShare*p.Head, s.radius())
			spend(centreShare*p.Head, s.centre())
		}
		spend((1-2*radiusShare-2*centreShare)*p.Head, descents(p.Descents)...)
	}
	if s.Rule.Goal == Balanced {
		spend((1-censusShare)*p.Scores, calibration...)
		return steps
	}
	spend((1-censusShare-ruleShare)*p.Scores, calibration...)
	spend(ruleShare*p.Scores, threshold(coarseBins))
	return steps
}

// addPrivately is the Gaussian mechanism on each patient's mean over their images. The last lane tells the noise's variance.
func (s Step) addPrivately(f *Findings, c Cases, sum []float64) {
	last := len(sum) - 1
	part, random, deviation := make([]float64, last), s.random(), s.noise*s.clip
	for _, unit := range c.Units {
		clear(part)
		for _, image := range unit {
			s.add(f, c, image, part)
		}
		if norm := math.Sqrt(dot(part, part)); finite(norm) {
			weight := min(1/float64(max(1, len(unit))), s.clip/norm)
			for i, value := range part {
				sum[i] += weight * value
			}
		}
	}
	for i := range part {
		sum[i] += deviation * random.NormFloat64()
	}
	sum[last] = deviation * deviation
}

func (s Settings) privateCensus() Step {
	return Step{
		Name: "census", Lanes: len(s.Classes), clip: 1,
		add: func(_ *Findings, c Cases, image int, sum []float64) { sum[c.Labels[image]]++ },
		derive: func(f *Findings, sum total) {
			for _, patients := range sum.reals() { // noise could hide a class, so none is left out
				f.Patients, f.Named = append(f.Patients, int64(max(patients, sum.noise, 1))), append(f.Named, true)
			}
			f.Images = slices.Clone(f.Patients)
			s.begin(f)
		},
	}
}

func (f *Findings) patients() (all float64) {
	for _, patients := range f.Patients {
		all += float64(patients)
	}
	return all
}
