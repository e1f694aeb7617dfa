package metrics

import (
	"math"
	"math/rand/v2"
	"testing"
)

func TestASampleGivesNoisedScoresTheirIntervals(t *testing.T) {
	random, p := rand.New(rand.NewPCG(1, 1)), Predictions{Classes: []string{"well", "ill"}}
	for patient := range 400 {
		for range 3 {
			ill := 1 / (1 + math.Exp(-random.NormFloat64()-float64(2*(patient%2)-1)))
			o := Outcome{Label: patient % 2, Scores: []float64{1 - ill, ill}}
			o.Predicted = o.likeliest()
			p.Outcomes = append(p.Outcomes, o)
		}
		p.Units = append(p.Units, []int{3 * patient, 3*patient + 1, 3*patient + 2})
	}
	whole, _ := p.Result()
	m, _ := Measure(p.Outcomes, p.Classes)
	s := p.Sample(random)
	first := s.FirstSum()
	if r := SummedResult(m, first, s.SecondSum(first)); len(s.Units) != 320 || r.Patients != nil {
		t.Fatalf("a sample of %d patients passed for the whole", len(s.Units))
	}
	m.Noised = true
	r := SummedResult(m, first, s.SecondSum(first))
	if r.Patients == nil || *r.Patients != 400 || r.Calibration == nil {
		t.Fatalf("got %+v", r)
	}
	for key, want := range whole.Intervals {
		if got := r.Intervals[key]; math.Abs(got[0]-want[0]) > 0.02 || math.Abs(got[1]-want[1]) > 0.02 || got[1]-got[0] < want[1]-want[0] {
			t.Errorf("%s: %v from the sample, and %v from all", key, got, want)
		}
	}
}
