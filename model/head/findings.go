package head

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/fxamacker/cbor/v2"
)

// Findings are what the steps have derived so far. Their encoding is a stored format.
type Findings struct {
	// Images and Patients are the census, by class. Under privacy both are noised counts of patients.
	Images   []int64 `cbor:"1,keyasint,omitempty"`
	Patients []int64 `cbor:"2,keyasint,omitempty"`
	// Named says which classes the model may name.
	Named []bool `cbor:"3,keyasint,omitempty"`
	// Heads are the candidates, and after calibration the one that validation chose. The first is the model's.
	Heads []Head `cbor:"4,keyasint,omitempty"`
	// Shares is the log of each class's share of the cases that calibrate, which may differ from the census's.
	Shares     []float64   `cbor:"5,keyasint,omitempty"`
	Calibrated bool        `cbor:"6,keyasint,omitempty"`
	Decision   Decision    `cbor:"7,keyasint"`
	Typicality *Typicality `cbor:"8,keyasint,omitempty"`
	// ClassMeans is the mean of each fitted class's training images, as Typicality sketches them.
	ClassMeans [][]float32 `cbor:"9,keyasint,omitempty"`
	Descent    *descent    `cbor:"10,keyasint,omitempty"`
	// Unreached says why Decision does not follow the rule that was asked for.
	Unreached shortfall `cbor:"11,keyasint,omitempty"`
	// Sampled says that a sum was not exact.
	Sampled bool `cbor:"12,keyasint,omitempty"`
	// TestCounts and TestVariances are the sums that metrics.SummedResult reads, if they were exact.
	TestCounts    []int64 `cbor:"13,keyasint,omitempty"`
	TestVariances []int64 `cbor:"14,keyasint,omitempty"`
	// Each has those of each finding of a multi-label model, and Summed says which of its groups' features may be summed.
	Each   []Findings `cbor:"20,keyasint,omitempty"`
	Summed []bool     `cbor:"21,keyasint,omitempty"`
	// Detector is how one of Each was assessed.
	Detector Detector `cbor:"22,keyasint,omitzero"`
}

// A Head gives a class the logit Scale × score + Offset + the log of its prior.
type Head struct {
	// Weights give the scores: a row for each class, then a bias for each. The trained head has none.
	Weights []float32 `cbor:"1,keyasint,omitempty"`
	Scale   float64   `cbor:"2,keyasint"`
	Offset  []float64 `cbor:"3,keyasint"`
}

// never is the logit of a class that cannot be named, beside others whose mean is zero.
const never = -40

// The options are constant and valid, so making the modes cannot fail.
var (
	encoding, _ = cbor.CoreDetEncOptions().EncMode()
	decoding, _ = cbor.DecOptions{MaxArrayElements: math.MaxInt32}.DecMode()
)

// Encode gives the findings' one encoding.
func (f *Findings) Encode() []byte {
	encoded, _ := encoding.Marshal(f) // a fixed type cannot fail
	return encoded
}

// Decode reverses Encode, and takes no bytes for no findings yet.
func Decode(encoded []byte) (*Findings, error) {
	f := new(Findings)
	if len(encoded) == 0 {
		return f, nil
	}
	if err := decoding.Unmarshal(encoded, f); err != nil {
		return new(Findings), fmt.Errorf("decoding the findings of the closing steps: %w", err)
	}
	return f, nil
}

// Usable reports whether the steps got as far as a head.
func (f *Findings) Usable() bool {
	return len(f.Heads) > 0 || slices.ContainsFunc(f.Each, func(own Findings) bool { return own.Usable() })
}

// Fitted reports whether the model's head is one from the sums.
func (f *Findings) Fitted() bool {
	return len(f.Heads) > 0 && f.Heads[0].Weights != nil || slices.ContainsFunc(f.Each, func(own Findings) bool { return own.Fitted() })
}

// Apply is a linear layer, laid out as Head.Weights.
func Apply(layer, features []float32) []float32 {
	width := len(features)
	scores := slices.Clone(layer[len(layer)/(width+1)*width:])
	for class := range scores {
		sum := float64(scores[class])
		for i, weight := range layer[class*width:][:width] {
			sum += float64(weight) * float64(features[i])
		}
		scores[class] = float32(sum)
	}
	return scores
}

// scaled gives a head's scores for an image, times its scale.
func (h Head) scaled(c Cases, image int) (scores []float64) {
	var raw []float32
	if h.Weights != nil {
		raw = Apply(h.Weights, c.Features[image])
	} else {
		raw = c.Logits[image]
	}
	for _, score := range raw {
		scores = append(scores, h.Scale*float64(score))
	}
	return scores
}

// probabilities are for cases among which the classes have these log shares.
func (f *Findings) probabilities(h Head, scaled, shares []float64) []float64 {
	p, top, sum := make([]float64, len(scaled)), math.Inf(-1), 0.0
	for class, score := range scaled {
		if p[class] = math.Inf(-1); f.Named[class] {
			p[class] = score + h.Offset[class] + shares[class]
		}
		top = max(top, p[class])
	}
	for class := range p {
		p[class] = math.Exp(p[class] - top)
		sum += p[class]
	}
	for class := range p {
		p[class] /= sum
	}
	return p
}

// Probabilities are the finished model's for one image, at the census's prevalence.
func (f *Findings) Probabilities(c Cases, image int) []float64 {
	return f.probabilities(f.Heads[0], f.Heads[0].scaled(c, image), logs(f.Decision.Priors))
}

// Calibration is what turns the head's scores into logits.
func (f *Findings) Calibration() (scale float64, bias []float64) {
	for class, prior := range f.Decision.Priors {
		bias = append(bias, f.Heads[0].Offset[class]+log(prior))
	}
	return f.Heads[0].Scale, bias
}

// Layer is the last layer whose softmax gives Probabilities, with the same bits on every CPU.
// For several findings, each row's sigmoid gives one's probability.
func (f *Findings) Layer(trained []float32) []float32 {
	if f.Each != nil {
		return f.findingsLayer(trained)
	}
	if f.Fitted() {
		trained = f.Heads[0].Weights
	}
	scale, bias := f.Calibration()
	classes := len(bias)
	width, layer, values := len(trained)/classes-1, make([]float32, len(trained)), make([]float64, classes)
	for column := range width + 1 {
		place := func(class int) int { return class*width + column }
		if column == width {
			place = func(class int) int { return classes*width + class }
		}
		var sum, named float64
		for class := range classes {
			if values[class] = mul(scale, float64(trained[place(class)])); !f.Named[class] {
				continue
			}
			if column == width {
				values[class] += bias[class]
			}
			sum, named = sum+values[class], named+1
		}
		for class := range classes {
			if f.Named[class] {
				layer[place(class)] = float32(values[class] - sum/named)
			} else if column == width {
				layer[place(class)] = never
			}
		}
	}
	return layer
}

const sampledWarning = "The head and the calibration rest on a secret sample of the patients. An exact sum was read before, over other sites or images, and a second would give one site's away."

// Warnings say what the steps could not do, and why.
func (s Settings) Warnings(f *Findings) (found []string) {
	if s.Multilabel {
		return s.findingsWarnings(f)
	}
	add := func(format string, args ...any) { found = append(found, fmt.Sprintf(format, args...)) }
	var absent, rare []string
	for class, patients := range f.Patients {
		if name := fmt.Sprintf("%q", s.Classes[class]); patients == 0 && s.Privacy == nil {
			absent = append(absent, name)
		} else if s.Privacy == nil && s.Width > 0 && (!f.fits(class) || !f.Named[class] && f.Usable()) {
			rare = append(rare, name)
		}
	}
	if absent != nil && s.Width > 0 && f.Usable() {
		add("No site has a training image of the class %s, so the model never names it.", strings.Join(absent, " or "))
	}
	if rare != nil {
		outcome := "The model keeps the last layer that it was trained with."
		if !s.Trained {
			outcome = "The model never names such a class."
		}
		add("Too few patients have the class %s: a sum over fewer than %d would show their features, so it was not fitted. %s", strings.Join(rare, " or "), leastPatients, outcome)
	}
	switch {
	case f.Images == nil:
		add("The census was void, so the model is neither fitted nor calibrated, and has no decision rule.")
	case !f.Usable() && s.Trained && absent != nil && s.Width > 0:
		add("The census has no image of the class %s, and may have missed a site that holds it. So the model is as it was trained: not calibrated, and with no decision rule.", strings.Join(absent, " or "))
	case !f.Usable() && (s.Trained || absent != nil || rare != nil):
		add("Fewer than two classes have enough images, so the model is neither fitted nor calibrated, and has no decision rule.")
	case !f.Usable():
		add("No last layer could be fitted: the step was void, or too few patients were in its sum, or the encoder gives every image the same features.")
	case !f.Calibrated:
		add("The probabilities are not calibrated. That needs %d validation images of two classes or more, held by exchange.min_sites sites.", leastCalibration)
	}
	if f.Usable() && f.Sampled {
		add(sampledWarning)
	}
	if f.Usable() && f.Decision.Rule != s.Rule.String() {
		add("The decision rule is balanced, and not %s: %s.", s.Rule, f.Unreached)
	}
	return found
}
