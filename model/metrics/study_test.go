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
	s := must(NewStudy(t.Context(), outcomes, alone(8), []string{"well", "ill"}, 0.75))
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
		got, half := must(NewStudy(t.Context(), outcomes, units, []string{"a", "b"}, 0.9)).Intervals["accuracy"], 1.96*math.Sqrt(0.8*0.2/count)
		if math.Abs(got[0]-(0.8-half)) > half/5 || math.Abs(got[1]-(0.8+half)) > half/5 {
			t.Errorf("%g units give %v, want 0.8 ± %.3f", count, got, half)
		}
	}
	if s := must(NewStudy(t.Context(), outcomes[:each], units[:1], []string{"a", "b"}, 1)); len(s.Intervals) != 2 || len(s.AtSpecificity) != 0 {
		t.Errorf("one class alone gives %+v", s)
	}
}
