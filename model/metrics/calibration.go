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

func calibration(outcomes []Outcome, classes []string) Calibration {
	c, bins := Calibration{Bins: []ConfidenceBin{}}, make([]ConfidenceBin, calibrationBins)
	for _, o := range outcomes {
		confidence := o.Scores[o.likeliest()]
		bin := &bins[min(int(confidence*calibrationBins), calibrationBins-1)]
		bin.Count, bin.Confidence = bin.Count+1, bin.Confidence+confidence
		if o.likeliest() == o.Label {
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
	for class, name := range classes {
		c.Classes = append(c.Classes, ClassCalibration{name, weakCalibration(outcomes, func(Outcome) int { return class })})
	}
	if len(classes) == 2 {
		c.WeakCalibration = c.Classes[1].WeakCalibration
	} else {
		c.WeakCalibration = weakCalibration(outcomes, Outcome.likeliest)
	}
	return c
}

// A forecast is the log-odds of an event, and 1 if that occurred.
type forecast struct{ logOdds, occurred float64 }

// weakCalibration is of the event that an image is of the class that chosen gives for it.
func weakCalibration(outcomes []Outcome, chosen func(Outcome) int) (w WeakCalibration) {
	var forecasts []forecast
	var observed, expected float64
	lowest, highest := [2]float64{math.Inf(1), math.Inf(1)}, [2]float64{math.Inf(-1), math.Inf(-1)} // log-odds, by what occurred
	for _, o := range outcomes {
		class, occurred := chosen(o), 0
		if class == o.Label {
			occurred = 1
		}
		z := logOdds(o.Scores[class])
		forecasts = append(forecasts, forecast{z, float64(occurred)})
		observed, expected = observed+float64(occurred), expected+o.Scores[class]
		lowest[occurred], highest[occurred] = min(lowest[occurred], z), max(highest[occurred], z)
	}
	if expected > 0 {
		w.ObservedOverExpected = new(observed / expected)
	}
	if observed > 0 && observed < float64(len(outcomes)) {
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
			sum += max(z, 0) + math.Log1p(math.Exp(-math.Abs(z))) - f.occurred*z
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
			g0, g1 = g0+p-f.occurred, g1+(p-f.occurred)*z
			h00, h01, h11 = h00+p*(1-p), h01+p*(1-p)*z, h11+p*(1-p)*z*z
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
