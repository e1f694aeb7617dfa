package metrics

import "math"

// A federation gets a Result from two sums over its sites. Both are integers, and take any values, since a member may lie.

const (
	// confidenceUnit is coarse, so that a bin with one image says no more of it than a histogram would.
	confidenceUnit = 1 << 8
	squareUnit     = 1 << 48
	mostBins       = 512
	mostCount      = 1 << 40
)

// summedBins are as many as the classes leave room for, since a weak model's scores fill few.
func summedBins(classes int) int { return max(scoreBins, 2*mostBins/max(2, classes)) }

func (p Predictions) binnedPlaces(class int) ([]int, int) {
	byImage, bins := make([]int, len(p.Outcomes)), summedBins(len(p.Classes))
	for image, o := range p.Outcomes {
		byImage[image] = binOf(o.Scores[class], bins)
	}
	return byImage, bins
}

// firstSum is the counts, and what calibration needs besides.
type firstSum struct {
	counts
	brier        int64
	tenths       [calibrationBins]struct{ images, confidence, right int64 }
	right, wrong []int64 // the images by the bin of their likeliest class's score
}

// FirstSumLen is the length of FirstSum.
func FirstSumLen(classes int) int {
	return 3*(1+classRatios*classes) + 1 + 3*calibrationBins + 2*mostBins + 2*classes*summedBins(classes)
}

func newFirstSum(c counts) *firstSum {
	return &firstSum{counts: c, right: make([]int64, mostBins), wrong: make([]int64, mostBins)}
}

// lanes fixes their order on the wire.
func (s *firstSum) lanes() []*int64 {
	lanes := []*int64{&s.accuracy.top, &s.accuracy.bottom, &s.accuracy.patients, &s.brier}
	for i := range s.tenths {
		lanes = append(lanes, &s.tenths[i].images, &s.tenths[i].confidence, &s.tenths[i].right)
	}
	histograms := [][]int64{s.right, s.wrong}
	for class := range s.classes {
		own := &s.classes[class]
		for i := range own.ratios {
			lanes = append(lanes, &own.ratios[i].top, &own.ratios[i].bottom, &own.ratios[i].patients)
		}
		histograms = append(histograms, own.positive, own.negative)
	}
	for _, histogram := range histograms {
		for bin := range histogram {
			lanes = append(lanes, &histogram[bin])
		}
	}
	return lanes
}

// readFirstSum counts lanes of the wrong length as empty.
func readFirstSum(lanes []int64, classes int) *firstSum {
	s := newFirstSum(Predictions{Classes: make([]string, classes)}.binnedCounts())
	if len(lanes) == FirstSumLen(classes) {
		for i, lane := range s.lanes() {
			*lane = min(max(lanes[i], 0), mostCount)
		}
	}
	return s
}

func (p Predictions) binnedCounts() counts { return p.count(p.binnedPlaces) }

// FirstSum is a site's part of the pooled counts.
func (p Predictions) FirstSum() (lanes []int64) {
	s := newFirstSum(p.binnedCounts())
	for _, o := range p.Outcomes {
		confidence, histogram := o.Scores[o.likeliest()], s.wrong
		tenth := &s.tenths[confidenceBin(confidence)]
		if o.likeliest() == o.Label {
			tenth.right, histogram = tenth.right+1, s.right
		}
		histogram[binOf(confidence, len(histogram))]++
		tenth.images, tenth.confidence = tenth.images+1, tenth.confidence+int64(math.Round(confidence*confidenceUnit))
		s.brier += int64(math.Round(o.brier() * lossUnit))
	}
	for _, lane := range s.lanes() {
		lanes = append(lanes, *lane)
	}
	return lanes
}

func (s *firstSum) calibration(classes []string) Calibration {
	images := int(s.accuracy.bottom)
	var bins []ConfidenceBin
	for _, tenth := range s.tenths {
		bins = append(bins, ConfidenceBin{int(tenth.images), float64(tenth.confidence) / confidenceUnit, float64(tenth.right)})
	}
	return newCalibration(classes, images, float64(s.brier)/lossUnit, bins, func(class int) (forecasts []forecast) {
		occurred, not := s.right, s.wrong
		if class != likeliestClass {
			occurred, not = s.classes[class].positive, s.classes[class].negative
		}
		for bin := range occurred {
			z := (float64(bin)+0.5)*2*maxLogOdds/float64(len(occurred)) - maxLogOdds
			for outcome, count := range [...]int64{not[bin], occurred[bin]} {
				if count > 0 {
					forecasts = append(forecasts, forecast{1 / (1 + math.Exp(-z)), z, float64(outcome), float64(count)})
				}
			}
		}
		return forecasts
	})
}

// A supported is one of the squares, and the patients behind its figure.
type supported struct {
	squares  *float64
	patients int64
}

// lanes fixes their order on the wire.
func (s *squares) lanes(pooled counts) []supported {
	lanes := []supported{{&s.accuracy, pooled.accuracy.patients}, {&s.macroF1, pooled.rarest()}, {&s.auc, pooled.rarest()}}
	for class, own := range pooled.classes {
		for i := range diagnosticKeys {
			lanes = append(lanes, supported{&s.classes[class][i], own.ratios[i].patients})
		}
	}
	return lanes
}

// SecondSumLen is the length of SecondSum: the patients, the squares, and the loss and the tally by patient.
func SecondSumLen(classes int) int {
	return 1 + 3 + len(diagnosticKeys)*classes + 1 + TallyLen(classes)
}

// talliesPatients reports whether the scores by patient differ from those by image, and are of enough to hide each other.
func (c counts) talliesPatients() bool {
	return c.accuracy.patients >= LeastPatients && c.accuracy.patients < c.accuracy.bottom
}

// SecondSum is a site's part of the jackknife and of the scores by patient. It holds nothing of a figure that too few patients are behind.
func (p Predictions) SecondSum(first []int64) []int64 {
	pooled := readFirstSum(first, len(p.Classes)).counts
	s, lanes := p.squares(pooled, p.binnedPlaces), []int64{int64(len(p.Units))}
	for _, lane := range s.lanes(pooled) {
		if lanes = append(lanes, 0); lane.patients >= LeastPatients {
			lanes[len(lanes)-1] = int64(math.Round(min(*lane.squares, 16) * squareUnit))
		}
	}
	var patients []Outcome
	if pooled.talliesPatients() {
		patients = p.byPatient()
	}
	_, tally := Measure(patients, p.Classes)
	return append(append(lanes, tally.Loss), tally.Counts...)
}

// SummedResult adds to a federation's metrics what the two sums say, if they are of the same cases, or of a sample where the metrics are noised.
// Its AUC is from their finer bins.
func SummedResult(m Metrics, first, second []int64) Result {
	if m.Multilabel() {
		return summedFindings(m, first, second)
	}
	r, classes := NewResult(m), make([]string, len(m.Classes))
	pooled, hits := readFirstSum(first, len(classes)), 0
	for i, class := range m.Classes {
		classes[i], hits = class.Name, hits+m.Confusion[i][i]
	}
	if all := pooled.accuracy; !m.Classifies() || !m.Noised && (all.bottom != int64(m.Count) || all.top != int64(hits)) ||
		len(second) != SecondSumLen(len(classes)) || second[0] != all.patients || all.patients < 1 || all.patients > all.bottom {
		return r
	}
	s, rest := squares{classes: make([][len(diagnosticKeys)]float64, len(classes))}, second[1:]
	for _, lane := range s.lanes(pooled.counts) {
		*lane.squares, rest = float64(rest[0])/squareUnit, rest[1:]
	}
	r.AUC = macroAUC(len(classes), func(class int) ([]int64, []int64) {
		return pooled.classes[class].positive, pooled.classes[class].negative
	})
	if r.setIntervals(pooled.counts, s); m.Noised {
		r.standFor(pooled.accuracy.bottom)
	}
	r.Calibration = new(pooled.calibration(classes))
	if pooled.talliesPatients() {
		r.ByPatient = new(Tally{Loss: rest[0], Counts: rest[1:]}.Metrics(classes))
	} else if *r.Patients == m.Count {
		m.AUC, m.Sites = r.AUC, nil
		r.ByPatient = &m
	}
	return r
}
