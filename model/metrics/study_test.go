package metrics

import (
	"math"
	"slices"
	"testing"
)

func twoClasses(label int, second float64) Outcome {
	return Outcome{label, []float64{1 - second, second}, int(math.Round(second))}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func alone(images int) (units [][]int) {
	for i := range images {
		units = append(units, []int{i})
	}
	return units
}

func TestStudyByHand(t *testing.T) {
	outcomes := []Outcome{
		twoClasses(0, 0.05), twoClasses(0, 0.05), twoClasses(0, 0.25), twoClasses(0, 0.75),
		twoClasses(1, 0.25), twoClasses(1, 0.45), twoClasses(1, 0.95), twoClasses(1, 0.95),
	}
	s := must(NewStudy(t.Context(), Predictions{Classes: []string{"well", "ill"}, Outcomes: outcomes, Units: alone(8)}, 0.75))
	if p := s.AtSpecificity[1]; p.Class != "ill" || p.Threshold != 0.25 || p.Specificity != 0.75 || p.Sensitivity != 0.75 {
		t.Errorf("the operating point is %+v", p)
	}
	// The bins: one wrong at 0.55, one right of three at 0.75, four right at 0.95.
	c, brier := s.Calibration, 2*(4*0.05*0.05+0.25*0.25+2*0.75*0.75+0.55*0.55)/8
	if len(c.Bins) != 3 || math.Abs(c.Error-(0.55+1.25+0.2)/8) > 1e-9 || math.Abs(c.Brier-brier) > 1e-9 {
		t.Errorf("the calibration is %+v", c)
	}
	_, tally := Measure(outcomes, []string{"well", "ill"})
	want := [][2]float64{{0, 0}, {0, 0.5}, {0.25, 0.5}, {0.25, 0.75}, {0.5, 1}, {1, 1}}
	if got := tally.ROC([]string{"well", "ill"})[1].Points; !slices.Equal(got, want) {
		t.Errorf("the ROC is %v", got)
	}
}

func TestIntervalsResamplePatientsNotImages(t *testing.T) {
	const patients, each = 100, 9
	var outcomes []Outcome
	var units [][]int
	for patient := range patients {
		units = append(units, nil)
		for range each {
			units[patient] = append(units[patient], len(outcomes))
			outcomes = append(outcomes, twoClasses(patient%2, map[bool]float64{true: 0.9, false: 0.1}[(patient%2 == 1) == (patient%5 > 0)]))
		}
	}
	for count, units := range map[float64][][]int{patients: units, patients * each: alone(len(outcomes))} {
		got, half := must(NewStudy(t.Context(), Predictions{Classes: []string{"a", "b"}, Outcomes: outcomes, Units: units}, 0.9)).Intervals["accuracy"], 1.96*math.Sqrt(0.8*0.2/count)
		if math.Abs(got[0]-(0.8-half)) > half/5 || math.Abs(got[1]-(0.8+half)) > half/5 {
			t.Errorf("%g units give %v, want 0.8 ± %.3f", count, got, half)
		}
	}
	if s := must(NewStudy(t.Context(), Predictions{Classes: []string{"a", "b"}, Outcomes: outcomes[:each], Units: alone(each)}, 1)); s.Intervals["auc"] != nil || s.Intervals["accuracy"] == nil || len(s.AtSpecificity) != 0 {
		t.Errorf("one class alone gives %+v", s)
	}
}

func TestSlopeAndInterceptRecoverADistortion(t *testing.T) {
	// Each true risk has 1,000 images, of which just that share are ill.
	distorted := func(shift, stretch float64) (outcomes []Outcome) {
		for _, ill := range []int{20, 100, 300, 600, 900} {
			for i := range 1000 {
				z := shift + stretch*math.Log(float64(ill)/float64(1000-ill))
				outcomes = append(outcomes, twoClasses(1-min(1, i/ill), 1/(1+math.Exp(-z))))
			}
		}
		return outcomes
	}
	near := func(got *float64, want float64) bool { return got != nil && math.Abs(*got-want) < 1e-6 }
	classes := []string{"well", "ill"}
	if c := calibration(distorted(0, 1), classes); !near(c.Slope, 1) || !near(c.Intercept, 0) || !near(c.ObservedOverExpected, 1) {
		t.Errorf("true risks give %v, %v and %v", *c.Slope, *c.Intercept, *c.ObservedOverExpected)
	}
	if c := calibration(distorted(7, 1), classes); !near(c.Slope, 1) || !near(c.Intercept, -7) || !near(c.Classes[0].Intercept, 7) || *c.ObservedOverExpected > 0.4 {
		t.Errorf("risks that are too high give %v, %v and %v", *c.Slope, *c.Intercept, *c.ObservedOverExpected)
	}
	if c := calibration(distorted(0.3, 2.5), classes); !near(c.Slope, 0.4) {
		t.Errorf("risks that are too extreme give the slope %v", *c.Slope)
	}
}

func TestCalibrationThatTheImagesLeaveUndefined(t *testing.T) {
	classes := []string{"well", "ill"}
	if c := calibration([]Outcome{twoClasses(0, 0.1), twoClasses(0, 0.4), twoClasses(1, 0.4)}, classes); c.Slope != nil || c.Intercept == nil {
		t.Errorf("separated classes give %+v", c.WeakCalibration)
	}
	if c := calibration([]Outcome{twoClasses(0, 0), twoClasses(0, 0)}, classes); c.WeakCalibration != (WeakCalibration{}) {
		t.Errorf("a class that neither occurs nor is expected gives %+v", c.WeakCalibration)
	}
	// With three classes it is of the likeliest, whichever a rule has named.
	three := []Outcome{{0, []float64{0.5, 0.3, 0.2}, 1}, {2, []float64{0.1, 0.7, 0.2}, 2}}
	if c := calibration(three, []string{"a", "b", "c"}); math.Abs(*c.ObservedOverExpected-1/1.2) > 1e-9 || math.Abs(c.Error-0.6) > 1e-9 {
		t.Errorf("three classes give %v and the error %v", *c.ObservedOverExpected, c.Error)
	}
}

func TestComparisonIsPairedByPatient(t *testing.T) {
	// Of 200 patients with three images each, both models miss 60, the first 5 more and the second 20 more.
	var first, second []Outcome
	var units [][]int
	for patient := range 200 {
		label := patient % 2
		outcome := func(wrong bool) []Outcome {
			return slices.Repeat([]Outcome{twoClasses(label, map[bool]float64{true: 0.9, false: 0.1}[(label == 1) != wrong])}, 3)
		}
		units = append(units, []int{3 * patient, 3*patient + 1, 3*patient + 2})
		first, second = append(first, outcome(patient < 65)...), append(second, outcome(patient < 60 || patient >= 180)...)
	}
	c := must(Compare(t.Context(), Predictions{Classes: []string{"a", "b"}, Outcomes: first, Units: units}, second))
	d, half := c.Differences["accuracy"], 1.96*math.Sqrt((25.0/200-0.075*0.075)/200)
	if math.Abs(d.Value-0.075) > 1e-9 || math.Abs(d.Interval[0]-(0.075-half)) > half/5 || math.Abs(d.Interval[1]-(0.075+half)) > half/5 {
		t.Errorf("the difference is %+v, want 0.075 ± %.3f", d, half)
	}
	if c.Errors != (Corrections{195, 15, 15.0 / 195}) || c.OtherErrors != (Corrections{240, 60, 0.25}) || c.Other.Accuracy != 0.6 || len(c.Differences) != 3 {
		t.Errorf("the comparison is %+v", c)
	}
}

func TestLossGainHasItsErrorByPatient(t *testing.T) {
	even := slices.Repeat([]Outcome{twoClasses(1, 0.5)}, 4)
	other := []Outcome{twoClasses(1, 1), twoClasses(1, 1), even[0], even[0]}
	if gain, standardError := LossGain(even, other, [][]int{{0, 1}, {2, 3}}); math.Abs(gain-math.Ln2/2) > 1e-12 || math.Abs(standardError-math.Ln2/2) > 1e-12 {
		t.Errorf("two patients give %g ± %g", gain, standardError)
	}
	if _, standardError := LossGain(even, other, [][]int{{0, 1, 2, 3}}); !math.IsInf(standardError, 1) {
		t.Errorf("one patient gives the error %g", standardError)
	}
}
