package metrics

import (
	"math"
	"slices"
)

// A multi-label model's findings are each scored as two classes, absent and present, over the images on which it is known.

var sides = []string{"absent", "present"}

// A Finding is what a multi-label model's metrics add to a class's. What the images leave undefined is nil.
type Finding struct {
	Present int `json:"present"`
	Absent  int `json:"absent"`
	// Confusion has the rows absent and present, and the columns not named and named.
	Confusion        [2][2]int `json:"confusion"`
	AUC              *float64  `json:"auc"`
	AveragePrecision *float64  `json:"average_precision"`
	// AUCError is the deviation that the privacy noise gives AUC.
	AUCError float64 `json:"-"`
	// Threshold and Calibration are only in a Result.
	Threshold   *float64            `json:"threshold,omitempty"`
	Calibration *FindingCalibration `json:"calibration,omitempty"`
}

// A FindingCalibration is as Calibration, but its Brier score is of the finding's probability alone.
type FindingCalibration struct {
	Error float64 `json:"error"`
	Brier float64 `json:"brier"`
	WeakCalibration
}

// Multilabel reports whether the classes are findings. There is then no Confusion, Accuracy and Loss are over the known labels, and AUC is the findings' mean.
func (m Metrics) Multilabel() bool { return len(m.Classes) > 0 && m.Classes[0].Finding != nil }

// Ranked counts the findings that have an AUC.
func (m Metrics) Ranked() (findings int) {
	for _, class := range m.Classes {
		if class.Finding != nil && class.AUC != nil {
			findings++
		}
	}
	return findings
}

// joinFindings makes a model's metrics of each finding's own. Like fromConfusion, it is the same on every CPU.
func joinFindings(names []string, images int, each []Metrics, averagePrecisions []float64) Metrics {
	m := Metrics{Count: images, Confusion: [][]int{}}
	var labels, present, seen int
	for i, own := range each {
		class, f := own.Classes[1], &Finding{Present: own.Images(1), Absent: own.Images(0)}
		f.Confusion = [2][2]int{[2]int(own.Confusion[0]), [2]int(own.Confusion[1])}
		if min(f.Present, f.Absent) > 0 && !own.hidesRanking() {
			f.AUC, f.AveragePrecision, f.AUCError = new(own.AUC), new(averagePrecisions[i]), own.aucError()
		}
		class.Name, class.Finding = names[i], f
		m.Classes, m.Noise = append(m.Classes, class), max(m.Noise, own.Noise)
		labels, present, seen = labels+own.Count, present+f.Present, seen+min(1, f.Present+f.Confusion[0][1])
		m.Accuracy += float64(f.Confusion[0][0] + f.Confusion[1][1])
		m.MajorityAccuracy += float64(max(f.Present, f.Absent))
		m.Loss += float64(own.Loss * float64(own.Count))
		m.WeightedF1 += float64(class.F1 * float64(f.Present))
		m.Precision, m.Recall, m.MacroF1 = m.Precision+class.Precision, m.Recall+class.Sensitivity, m.MacroF1+class.F1
	}
	m.Accuracy, m.MajorityAccuracy, m.Loss = ratio(m.Accuracy, labels), ratio(m.MajorityAccuracy, labels), ratio(m.Loss, labels)
	m.Precision, m.Recall, m.MacroF1, m.WeightedF1 = ratio(m.Precision, seen), ratio(m.Recall, seen), ratio(m.MacroF1, seen), ratio(m.WeightedF1, present)
	m.averageFindings()
	return m
}

func (m *Metrics) averageFindings() {
	var auc, precision float64
	for _, class := range m.Classes {
		if class.AUC != nil {
			auc, precision = auc+*class.AUC, precision+*class.AveragePrecision
		}
	}
	m.AUC, m.AveragePrecision = ratio(auc, m.Ranked()), ratio(precision, m.Ranked())
}

// AUCVariance is about the most that chance gives the findings' mean AUC: each counts as a share of its rarer side.
func (m Metrics) AUCVariance() (variance float64) {
	for _, class := range m.Classes {
		if class.Finding != nil && class.AUC != nil {
			fewer := float64(min(class.Present, class.Absent))
			share := (float64(*class.AUC*fewer) + 1) / (fewer + 2) // so that a perfect score on a few is not certain
			noise := max(m.Noise/fewer, class.AUCError)
			variance += float64(share*(1-share))/fewer + float64(noise*noise)
		}
	}
	return ratio(variance, m.Ranked()*m.Ranked())
}

// averagePrecision weighs the precision at each score by the recall that it adds. The images are counted by rising score.
func averagePrecision(positive, negative []int64) float64 {
	var sum, found, named float64
	for place, count := range slices.Backward(positive) {
		found, named = found+float64(count), named+float64(count)+float64(negative[place])
		sum += float64(float64(count) * (found / max(1, named)))
	}
	return sum / max(1, found)
}

// addResults gives each finding's row the intervals and the calibration of its own result, and the whole their means.
// The findings' AUCs are taken to err together, so the mean's interval is no narrower than the true one.
func (m Metrics) addResults(each []Result) Result {
	r := Result{Metrics: m}
	r.Classes = slices.Clone(m.Classes)
	var mean Calibration
	var bounds Interval
	var bounded int
	for i, own := range each {
		class := &r.Classes[i]
		if class.Finding, class.Diagnostic = new(*class.Finding), own.Classes[1].Diagnostic; own.Patients == nil {
			continue
		}
		if r.Patients == nil || *own.Patients > *r.Patients {
			r.Patients = own.Patients
		}
		if class.Intervals["auc"] = own.Intervals["auc"]; own.Intervals["auc"] != nil {
			bounds, bounded = Interval{bounds[0] + own.Intervals["auc"][0], bounds[1] + own.Intervals["auc"][1]}, bounded+1
		}
		c := own.Calibration
		class.Calibration = &FindingCalibration{c.Error, c.Brier / 2, c.WeakCalibration}
		mean.Error, mean.Brier, mean.Classes = mean.Error+c.Error, mean.Brier+c.Brier/2, append(mean.Classes, ClassCalibration{class.Name, c.WeakCalibration})
	}
	if r.Patients == nil {
		return r
	}
	mean.Error, mean.Brier, mean.Bins = ratio(mean.Error, len(mean.Classes)), ratio(mean.Brier, len(mean.Classes)), []ConfidenceBin{}
	if r.Calibration, r.Intervals = &mean, map[string]*Interval{"auc": nil}; bounded > 0 && bounded == r.Ranked() {
		r.Intervals["auc"] = &Interval{ratio(bounds[0], bounded), ratio(bounds[1], bounded)}
	}
	return r
}

// SetThresholds notes the probability above which each finding is named. A result that is of classes has no row for them.
func (r Result) SetThresholds(thresholds []float64) {
	if !r.Multilabel() {
		return
	}
	for i, threshold := range thresholds {
		r.Classes[i].Threshold = &threshold
	}
}

// summedFindings is SummedResult for the two sums of Detections.
func summedFindings(m Metrics, first, second []int64) Result {
	findings := len(m.Classes)
	if len(first) != findings*FirstSumLen(2) || len(second) != findings*SecondSumLen(2) {
		first, second = make([]int64, findings*FirstSumLen(2)), make([]int64, findings*SecondSumLen(2))
	}
	each := make([]Result, findings)
	m.Classes = slices.Clone(m.Classes)
	for i := range each {
		f, counts := *m.Classes[i].Finding, first[i*FirstSumLen(2):][:FirstSumLen(2)]
		own := fromConfusion([][]int{f.Confusion[0][:], f.Confusion[1][:]}, sides)
		own.Noised = m.Noised
		if each[i] = SummedResult(own, counts, second[i*SecondSumLen(2):][:SecondSumLen(2)]); each[i].Patients != nil && f.AUC != nil {
			finer := readFirstSum(counts, 2).classes[1]
			f.AUC, f.AveragePrecision = &each[i].AUC, new(averagePrecision(finer.positive, finer.negative))
		}
		m.Classes[i].Finding = &f
	}
	m.averageFindings()
	return m.addResults(each)
}

// Sigmoid turns a finding's log-odds into its probability.
func Sigmoid(logOdds float64) float64 { return 1 / (1 + math.Exp(-logOdds)) }
