package metrics

import "math"

const calibrationBins = 10

// Calibration says whether the model is right as often as it is sure. No decision rule bears on it.
type Calibration struct {
	// Error is the mean gap between confidence and accuracy over the bins, weighted by their images.
	Error float64 `json:"error"`
	// Brier is the mean over images of the summed squared errors of the probabilities.
	Brier float64 `json:"brier"`
	// WeakCalibration is of the second of two classes, and with more of each image's likeliest.
	WeakCalibration
	Classes []ClassCalibration `json:"classes"`
	Bins    []ConfidenceBin    `json:"bins"`
}

// WeakCalibration compares the probabilities of an event with how often it occurs (Van Calster and others 2016).
// A figure that the images leave undefined is nil.
type WeakCalibration struct {
	// Slope is that of a logistic regression of the event on the log-odds. Under 1, the probabilities are too extreme.
	Slope *float64 `json:"slope"`
	// Intercept is the regression's with the slope held at 1. Under 0, the probabilities are too high.
	Intercept            *float64 `json:"intercept"`
	ObservedOverExpected *float64 `json:"observed_over_expected"`
}

// A ClassCalibration is of one class against the rest.
type ClassCalibration struct {
	Name string `json:"name"`
	WeakCalibration
}

// A ConfidenceBin holds the images whose likeliest class has a probability within one tenth.
type ConfidenceBin struct {
	Count      int     `json:"count"`
	Confidence float64 `json:"confidence"`
	Accuracy   float64 `json:"accuracy"`
}

func confidenceBin(confidence float64) int {
	return min(int(confidence*calibrationBins), calibrationBins-1)
}

func (o Outcome) brier() (sum float64) {
	for class, score := range o.Scores {
		if class == o.Label {
			score--
		}
		sum += score * score
	}
	return sum
}

func calibration(outcomes []Outcome, classes []string) Calibration {
	var brier float64
	bins := make([]ConfidenceBin, calibrationBins)
	for _, o := range outcomes {
		confidence := o.Scores[o.likeliest()]
		bin := &bins[confidenceBin(confidence)]
		bin.Count, bin.Confidence, brier = bin.Count+1, bin.Confidence+confidence, brier+o.brier()
		if o.likeliest() == o.Label {
			bin.Accuracy++
		}
	}
	return newCalibration(classes, len(outcomes), brier, bins, func(class int) []forecast {
		forecasts := make([]forecast, len(outcomes))
		for i, o := range outcomes {
			event := class
			if class == likeliestClass {
				event = o.likeliest()
			}
			if forecasts[i] = (forecast{o.Scores[event], logOdds(o.Scores[event]), 0, 1}); event == o.Label {
				forecasts[i].occurred = 1
			}
		}
		return forecasts
	})
}

// likeliestClass stands for whichever is each image's likeliest.
const likeliestClass = -1

// newCalibration takes sums over the images, in brier and in the bins, and the forecasts that an image is of a class.
func newCalibration(classes []string, images int, brier float64, bins []ConfidenceBin, forecasts func(class int) []forecast) Calibration {
	c := Calibration{Brier: ratio(brier, images), Bins: []ConfidenceBin{}}
	for _, bin := range bins {
		if bin.Count > 0 {
			c.Error += ratio(math.Abs(bin.Confidence-bin.Accuracy), images)
			c.Bins = append(c.Bins, ConfidenceBin{bin.Count, ratio(bin.Confidence, bin.Count), ratio(bin.Accuracy, bin.Count)})
		}
	}
	for class, name := range classes {
		c.Classes = append(c.Classes, ClassCalibration{name, weakCalibration(forecasts(class))})
	}
	if len(classes) == 2 {
		c.WeakCalibration = c.Classes[1].WeakCalibration
	} else {
		c.WeakCalibration = weakCalibration(forecasts(likeliestClass))
	}
	return c
}

// A forecast is of an event, for so many images. occurred is 1 if it did.
type forecast struct{ probability, logOdds, occurred, images float64 }

func weakCalibration(forecasts []forecast) (w WeakCalibration) {
	var observed, expected, images float64
	lowest, highest := [2]float64{math.Inf(1), math.Inf(1)}, [2]float64{math.Inf(-1), math.Inf(-1)} // log-odds, by what occurred
	for _, f := range forecasts {
		observed, expected, images = observed+f.images*f.occurred, expected+f.images*f.probability, images+f.images
		side := int(f.occurred)
		lowest[side], highest[side] = min(lowest[side], f.logOdds), max(highest[side], f.logOdds)
	}
	if expected > 0 {
		w.ObservedOverExpected = new(observed / expected)
	}
	if observed > 0 && observed < images {
		intercept, _ := regress(forecasts, false)
		w.Intercept = &intercept
	}
	if lowest[1] < highest[0] && lowest[0] < highest[1] { // or else a threshold separates them, and the slope grows without end
		_, slope := regress(forecasts, true)
		w.Slope = &slope
	}
	return w
}

// regress is logistic regression by Newton's method, with each step halved until it lowers the loss.
func regress(forecasts []forecast, freeSlope bool) (intercept, slope float64) {
	const mostSteps, settled = 100, 1e-9
	loss := func(intercept, slope float64) (sum float64) {
		for _, f := range forecasts {
			z := intercept + slope*f.logOdds
			sum += f.images * (max(z, 0) + math.Log1p(math.Exp(-math.Abs(z))) - f.occurred*z)
		}
		return sum
	}
	if !freeSlope {
		slope = 1
	}
	for range mostSteps {
		var g0, g1, h00, h01, h11 float64
		for _, f := range forecasts {
			z, p := f.logOdds, 1/(1+math.Exp(-intercept-slope*f.logOdds))
			g, h := f.images*(p-f.occurred), f.images*p*(1-p)
			g0, g1 = g0+g, g1+g*z
			h00, h01, h11 = h00+h, h01+h*z, h11+h*z*z
		}
		d0, d1 := g0/h00, 0.0
		if determinant := h00*h11 - h01*h01; freeSlope {
			d0, d1 = (h11*g0-h01*g1)/determinant, (h00*g1-h01*g0)/determinant
		}
		moves := func() bool { size := math.Hypot(d0, d1); return size > settled && !math.IsInf(size, 1) }
		for before := loss(intercept, slope); moves() && loss(intercept-d0, slope-d1) >= before; {
			d0, d1 = d0/2, d1/2
		}
		if !moves() {
			break
		}
		intercept, slope = intercept-d0, slope-d1
	}
	return intercept, slope
}
