package head

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
)

// A Detector says when one of several findings is named. Its JSON is part of an exported model.
type Detector struct {
	// Threshold is the probability above which it is named. It is 1 for a finding that has no head.
	Threshold float64 `cbor:"1,keyasint" json:"threshold"`
	// AUC is that on the cases which chose the threshold, and zero if they have too few with the finding or without.
	AUC float64 `cbor:"2,keyasint" json:"auc"`
	// Assessed says that it is two deviations above chance.
	Assessed bool `cbor:"3,keyasint" json:"assessed"`
}

// Names reports whether the finding is named at this probability.
func (d Detector) Names(probability float64) bool { return probability > d.Threshold }

// CheckDetectors refuses those that are not for so many findings.
func CheckDetectors(detectors []Detector, findings int) error {
	if len(detectors) != findings || slices.ContainsFunc(detectors, func(d Detector) bool { return d.Threshold < 0 || d.Threshold > 1 }) {
		return errors.New("its thresholds do not fit its findings")
	}
	return nil
}

// Detectors has one for each finding. Under the balanced rule, the threshold is the finding's prevalence.
func (f *Findings) Detectors() (detectors []Detector) {
	for _, own := range f.Each {
		d := own.Detector
		switch {
		case !own.Usable():
			d = Detector{Threshold: 1}
		case own.Decision.Threshold > 0:
			d.Threshold = own.Decision.Threshold
		default:
			d.Threshold = own.Decision.Priors[1]
		}
		detectors = append(detectors, d)
	}
	return detectors
}

// Thresholds are the Detectors' own.
func (f *Findings) Thresholds() (thresholds []float64) {
	for _, d := range f.Detectors() {
		thresholds = append(thresholds, d.Threshold)
	}
	return thresholds
}

// Calibrations turn each finding's score into its log-odds. A finding that has no head gets its prevalence, whatever the score.
func (f *Findings) Calibrations() (scales, biases []float64) {
	for _, own := range f.Each {
		scale, bias := 0.0, logs(own.Decision.Priors)
		if own.Usable() {
			scale, bias = own.Calibration()
		}
		scales, biases = append(scales, scale), append(biases, bias[1]-bias[0])
	}
	return scales, biases
}

// findingsLayer is Layer with a sigmoid for each row.
func (f *Findings) findingsLayer(trained []float32) []float32 {
	findings := len(f.Each)
	width := len(trained)/findings - 1
	if f.Fitted() {
		width = len(f.Each[slices.IndexFunc(f.Each, func(own Findings) bool { return own.Fitted() })].Heads[0].Weights)/2 - 1
	}
	layer := make([]float32, findings*(width+1))
	scales, biases := f.Calibrations()
	for finding, own := range f.Each {
		scores := make([]float32, width+1) // the weights, and then the bias
		if own.Fitted() {
			w := own.Heads[0].Weights
			for i := range width {
				scores[i] = w[width+i] - w[i]
			}
			scores[width] = w[2*width+1] - w[2*width]
		} else if own.Usable() {
			copy(scores, trained[finding*width:][:width])
			scores[width] = trained[findings*width+finding]
		}
		for i, weight := range scores[:width] {
			layer[finding*width+i] = float32(mul(scales[finding], float64(weight)))
		}
		layer[findings*width+finding] = float32(mul(scales[finding], float64(scores[width])) + biases[finding])
	}
	return layer
}

// ruleFor leaves the others balanced where the rule names one finding.
func (s Settings) ruleFor(finding int) Rule {
	if s.Rule.Class != "" && s.Rule.Class != s.Classes[finding] {
		return Rule{Goal: Balanced}
	}
	return Rule{Goal: s.Rule.Goal, Level: s.Rule.Level}
}

// thresholds assesses each finding, and follows the rule, from the histograms of threshold.
func (s Settings) thresholds(bins int) Step {
	binary := s.binary().threshold(bins)
	step := s.forEach(binary)[0]
	step.derive = func(f *Findings, sum total) {
		for finding := range s.Classes {
			own, part := s.each(f, finding), sum.part(finding*binary.Lanes, binary.Lanes)
			if !own.Usable() {
				continue
			}
			counts := part.reals()
			own.Detector = assess(counts[:bins], counts[bins:], sum.noise)
			switch s.ruleFor(finding).Goal {
			case Balanced:
			case BestF1:
				own.Decision.Rule, own.Decision.Class, own.Decision.Threshold = BestF1, 1, bestF1(counts[:bins], counts[bins:], sum.noise)
			default:
				binary.derive(own, part)
			}
		}
	}
	return step
}

// assess tests the AUC against the variance that chance would give it (Mann and Whitney), and that of the noise on each bin.
func assess(absent, present []float64, noise float64) Detector {
	const leastImages, deviations = 5, 2
	var wins, with, without float64
	for bin := range present {
		wins += mul(present[bin], without+mul(0.5, absent[bin]))
		with, without = with+present[bin], without+absent[bin]
	}
	fewer, countNoise := min(with, without), mul(noise, math.Sqrt(float64(len(present))))
	if fewer < max(leastImages, mul(deviations, countNoise)) {
		return Detector{}
	}
	auc, blur := max(0, min(1, wins/mul(with, without))), mul(0.5, countNoise/fewer)
	variance := (with+without+1)/mul(12, mul(with, without)) + mul(blur, blur)
	return Detector{AUC: auc, Assessed: auc-0.5 > mul(deviations, math.Sqrt(variance))}
}

// bestF1 goes by the hits that the calibrated probabilities expect, since those that occurred are few and would fit their own chance.
// A bin that noise alone could fill counts as empty.
func bestF1(absent, present []float64, noise float64) (threshold float64) {
	bins := len(present)
	probability := func(place float64) float64 { return 1 / (1 + exp(maxLogOdds-mul(place, 2*maxLogOdds/float64(bins)))) }
	images, expected, all := make([]float64, bins), make([]float64, bins), 0.0
	for bin := range bins {
		if count := absent[bin] + present[bin]; count > mul(3, noise) {
			images[bin], expected[bin] = count, mul(count, probability(float64(bin)+0.5))
			all += expected[bin]
		}
	}
	var hits, named, best float64
	threshold = 0.5 // no higher one can be best
	for bin := bins - 1; bin >= 0; bin-- {
		if hits, named = hits+expected[bin], named+images[bin]; named > 0 && hits/(named+all) > best {
			best, threshold = hits/(named+all), min(0.5, probability(float64(bin)))
		}
	}
	return threshold
}

// findingsWarnings group the findings by what could not be done for them.
func (s Settings) findingsWarnings(f *Findings) (found []string) {
	if f.Each == nil {
		return []string{"The census was void, so the model is neither fitted nor calibrated, and has no thresholds."}
	}
	var troubles []string
	names := map[string][]string{}
	for finding := range f.Each {
		if trouble := s.trouble(&f.Each[finding], s.ruleFor(finding)); trouble != "" {
			if names[trouble] == nil {
				troubles = append(troubles, trouble)
			}
			names[trouble] = append(names[trouble], fmt.Sprintf("%q", s.Classes[finding]))
		}
	}
	for _, trouble := range troubles {
		found = append(found, fmt.Sprintf(trouble, strings.Join(names[trouble], " or ")))
	}
	if f.Usable() && f.Sampled {
		found = append(found, sampledWarning)
	}
	return found
}

// trouble is a sentence with a place for the findings' names.
func (s Settings) trouble(own *Findings, rule Rule) string {
	switch {
	case own.Usable():
	case own.Images[1] == 0:
		return "The census has no image with %s, so the model never names such a finding."
	case own.Images[0] == 0:
		return "The census has no image without %s, so the model cannot tell such a finding, and never names it."
	case !own.fits(0) || !own.fits(1):
		return fmt.Sprintf("Too few patients have or lack %%s: a sum over fewer than %d would show their features. The model never names such a finding.", leastPatients)
	default:
		return "No head could be fitted for %s: the step was void, or a sum would show the few patients by whom it differs from other findings. The model never names such a finding."
	}
	switch {
	case !own.Calibrated:
		return fmt.Sprintf("The probabilities of %%s are not calibrated. That needs %d validation images, some with the finding and some without, held by exchange.min_sites sites.", leastCalibration)
	case own.Decision.Rule != rule.String():
		return fmt.Sprintf("The decision rule for %%s is balanced, and not %s: %s.", rule, own.Unreached)
	case !own.Detector.Assessed && s.Privacy == nil: // under privacy, it is mostly the noise that hides it
		return "The validation images do not show that the model tells %s better than chance."
	}
	return ""
}
