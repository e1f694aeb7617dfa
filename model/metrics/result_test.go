package metrics

import (
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

// generated is a study of two classes whose log-odds are normal, apart by a separation, with half of their
// variance shared by a patient's images. Patients have from 1 to most images, and one in three is ill.
func generated(random *rand.Rand, patients, most int, separation float64) Predictions {
	p := Predictions{Classes: []string{"well", "ill"}}
	for patient := range patients {
		label, own, unit := min(1, patient%3)^1, random.NormFloat64(), []int{}
		for range 1 + random.IntN(most) {
			z := separation*(float64(label)-0.5) + (own+random.NormFloat64())/math.Sqrt2
			unit, p.Outcomes = append(unit, len(p.Outcomes)), append(p.Outcomes, twoClasses(label, 1/(1+math.Exp(-z))))
		}
		p.Units = append(p.Units, unit)
	}
	return p
}

// manyClasses has patients of three images, whose labels may differ.
func manyClasses(random *rand.Rand, classes, images int) Predictions {
	p := Predictions{Classes: make([]string, classes)}
	for image := range images {
		label, scores, sum := (image/3+random.IntN(2))%classes, make([]float32, classes), float32(0)
		for class := range scores {
			if scores[class] = float32(math.Exp(random.NormFloat64())); class == label {
				scores[class] *= float32(classes)
			}
			sum += scores[class]
		}
		for class := range scores {
			scores[class] /= sum
		}
		p.Outcomes = append(p.Outcomes, NewOutcome(label, scores))
	}
	p.Units = slices.Collect(slices.Chunk(slices.Concat(alone(images)...), 3))
	return p
}

func (p Predictions) of(units [][]int) Predictions {
	part := Predictions{Classes: p.Classes}
	for _, unit := range units {
		var renumbered []int
		for _, image := range unit {
			renumbered, part.Outcomes = append(renumbered, len(part.Outcomes)), append(part.Outcomes, p.Outcomes[image])
		}
		part.Units = append(part.Units, renumbered)
	}
	return part
}

// summed deals the patients to three sites.
func (p Predictions) summed() (r Result, first, second []int64) {
	sum := func(length int, part func(Predictions) []int64) []int64 {
		total := make([]int64, length)
		for site := range 3 {
			lanes := part(p.of(p.Units[site*len(p.Units)/3 : (site+1)*len(p.Units)/3]))
			if len(lanes) != length {
				panic(fmt.Sprint(len(lanes), " lanes, not ", length))
			}
			for i, lane := range lanes {
				total[i] += lane
			}
		}
		return total
	}
	first = sum(FirstSumLen(len(p.Classes)), Predictions.FirstSum)
	second = sum(SecondSumLen(len(p.Classes)), func(site Predictions) []int64 { return site.SecondSum(first) })
	_, tally := Measure(p.Outcomes, p.Classes)
	return SummedResult(tally.Metrics(p.Classes), first, second), first, second
}

func (i *Interval) holds(value float64) bool { return i != nil && i[0] <= value && value <= i[1] }

func TestSummedIntervalsHoldTheTruth(t *testing.T) {
	const studies, separation = 200, 1.5
	normal := func(z float64) float64 { return math.Erfc(-z/math.Sqrt2) / 2 }
	for _, size := range [][2]int{{15, 20}, {60, 8}, {300, 1}} {
		random, held := rand.New(rand.NewPCG(1, 1)), map[string]int{}
		for range studies {
			r, _, _ := generated(random, size[0], size[1], separation).summed()
			for name, holds := range map[string]bool{
				"AUC":         r.Intervals["auc"].holds(normal(separation / math.Sqrt2)),
				"accuracy":    r.Intervals["accuracy"].holds(normal(separation / 2)),
				"sensitivity": r.Classes[1].Intervals["sensitivity"].holds(normal(separation / 2)),
			} {
				if holds {
					held[name]++
				}
			}
		}
		t.Logf("%d patients of up to %d images: of %d studies, the intervals held %v", size[0], size[1], studies, held)
		if slices.Min([]int{held["AUC"], held["accuracy"], held["sensitivity"]}) < 0.92*studies || held["AUC"] > 0.98*studies {
			t.Error("that is not about 95%")
		}
	}
}

func TestTheSummedResultIsThePooledOne(t *testing.T) {
	random := rand.New(rand.NewPCG(2, 2))
	for name, p := range map[string]Predictions{
		"two classes": generated(random, 40, 12, 1.5), "single images": generated(random, 200, 1, 1.5), "30 classes": manyClasses(random, 30, 1800),
	} {
		got, _, _ := p.summed()
		want, _ := p.Result()
		near := func(what string, within float64, got, want float64) {
			if !(math.Abs(got-want) <= within) {
				t.Errorf("%s: the %s is %.4f, and pooled %.4f", name, what, got, want)
			}
		}
		intervals := func(within float64, got, want map[string]*Interval) {
			for key, interval := range want {
				near(key+"'s low end", within, got[key][0], interval[0])
				near(key+"'s high end", within, got[key][1], interval[1])
			}
		}
		intervals(0.002, got.Intervals, want.Intervals)
		for class := range p.Classes {
			intervals(1e-9, got.Classes[class].Intervals, want.Classes[class].Intervals)
		}
		near("patients", 0, float64(*got.Patients), float64(len(p.Units)))
		near("patients scored", 0, float64(got.ByPatient.Count), float64(len(p.Units)))
		near("macro-F1 by patient", 0, got.ByPatient.MacroF1, want.ByPatient.MacroF1)
		near("AUC by patient", 0.02, got.ByPatient.AUC, want.ByPatient.AUC)
		g, w := got.Calibration, want.Calibration
		near("calibration error", 0.001, g.Error, w.Error)
		near("Brier score", 1e-6, g.Brier, w.Brier)
		near("slope", 0.05, *g.Slope, *w.Slope)
		near("intercept", 0.02, *g.Intercept, *w.Intercept)
		near("observed over expected", 0.01, *g.ObservedOverExpected, *w.ObservedOverExpected)
	}
}

func TestTheSquaresAreThoseOfLeavingEachPatientOut(t *testing.T) {
	p := manyClasses(rand.New(rand.NewPCG(3, 3)), 3, 150)
	whole, _ := p.Result()
	var want [7]float64
	figures := func(r Result) [7]float64 {
		c := r.Classes[1]
		return [...]float64{r.Accuracy, r.MacroF1, c.Sensitivity, c.Specificity, *c.PPV, *c.NPV, r.AUC}
	}
	for patient := range p.Units {
		without, _ := p.of(slices.Delete(slices.Clone(p.Units), patient, patient+1)).Result()
		for i, figure := range figures(without) {
			want[i] += square(figure - figures(whole)[i])
		}
	}
	s := p.squares(p.count(exactPlaces(p)), exactPlaces(p))
	for i, got := range slices.Concat([]float64{s.accuracy, s.macroF1}, s.classes[1][:], []float64{s.auc}) {
		within := 1e-9
		if i == 6 { // the AUC's leaves in the pairs within the patient
			within = 0.05
		}
		if math.Abs(got/want[i]-1) > within {
			t.Errorf("figure %d has the squares %g, want %g", i, got, want[i])
		}
	}
}

func TestAResultByHand(t *testing.T) {
	p := Predictions{
		Classes: []string{"well", "ill"}, Units: [][]int{{0, 1, 2}, {3, 4}, {5}},
		Outcomes: []Outcome{twoClasses(0, 0.1), twoClasses(0, 0.2), twoClasses(1, 0.9), twoClasses(1, 0.1), twoClasses(1, 0.6), twoClasses(0, 0.3)},
	}
	r, _ := p.Result()
	if ill := r.Classes[1]; *ill.PPV != 1 || *ill.NPV != 0.75 || fmt.Sprint(r.ByPatient.Confusion) != "[[2 0] [1 0]]" {
		t.Errorf("the PPV is %g, the NPV %g, and the matrix by patient %v", *ill.PPV, *ill.NPV, r.ByPatient.Confusion)
	}
	p.Decide = func(scores []float64) int { return int(scores[1] + 0.67) }
	if r, _ = p.Result(); fmt.Sprint(r.ByPatient.Confusion) != "[[1 1] [0 1]]" {
		t.Errorf("under a threshold, the matrix by patient is %v", r.ByPatient.Confusion)
	}
	if r, _ = p.of([][]int{{0, 1}}).Result(); r.Classes[1].PPV != nil || r.Classes[0].NPV != nil {
		t.Errorf("one answer for all gives %s", must(json.Marshal(r.Classes)))
	}
}

func TestNoIntervalWithoutThePatientsForIt(t *testing.T) {
	p := generated(rand.New(rand.NewPCG(4, 4)), 15, 30, 20) // all are right
	few := p.of(p.Units[:LeastPatients-1])
	s := must(NewStudy(t.Context(), few, 0.9))
	c := must(Compare(t.Context(), few, slices.Repeat(few.Outcomes[:1], len(few.Outcomes))))
	for _, interval := range []*Interval{
		s.Intervals["accuracy"], s.Intervals["auc"], s.Intervals["macro_f1"], s.Classes[1].Intervals["npv"], s.AtSpecificity[1].Interval, c.Differences["accuracy"].Interval,
	} {
		if interval != nil {
			t.Errorf("four patients give the interval %v", interval)
		}
	}
	if r, _, second := generated(rand.New(rand.NewPCG(4, 4)), 4, 30, 1).summed(); *r.Patients != 4 || r.ByPatient != nil || slices.Max(second[1:]) > 0 {
		t.Error("the second sum tells of four patients")
	}
	if r, _ := p.of(p.Units[:12]).Result(); r.Intervals["auc"] != nil || r.Classes[1].Intervals["sensitivity"] != nil || r.Classes[1].Intervals["specificity"] == nil {
		t.Errorf("four ill patients of twelve give %v and %v", r.Intervals, r.Classes[1].Intervals)
	}
	// Five of five, however many images they have, is 5 / (5 + 2.776²).
	s = must(NewStudy(t.Context(), p, 0.9))
	for _, interval := range []*Interval{s.Intervals["auc"], s.Classes[1].Intervals["sensitivity"], s.AtSpecificity[1].Interval} {
		if interval.String() != "0.393 to 1.000" {
			t.Errorf("five patients who are all found give %v", interval)
		}
	}
}

func TestSumsOfOtherCasesAddNothing(t *testing.T) {
	p := generated(rand.New(rand.NewPCG(5, 5)), 30, 4, 1)
	r, first, second := p.summed()
	other, otherFirst, otherSecond := p.of(p.Units[1:]).summed()
	noised := r.Metrics
	noised.Noised = true
	for i, r := range []Result{
		SummedResult(other.Metrics, first, second), SummedResult(r.Metrics, otherFirst, second), SummedResult(r.Metrics, first, otherSecond),
		SummedResult(noised, first, otherSecond), SummedResult(r.Metrics, first, nil), SummedResult(r.Metrics, nil, nil), SummedResult(Metrics{}, nil, nil),
	} {
		if r.Patients != nil || r.Intervals != nil || r.ByPatient != nil || r.Calibration != nil {
			t.Errorf("case %d gives %+v", i, r)
		}
	}
}

func TestALiarsSumsGiveAResultThatCanBeShown(t *testing.T) {
	random := rand.New(rand.NewPCG(6, 6))
	p, extremes := manyClasses(random, 3, 60), []int64{math.MinInt64, -1, 0, 0, 1, 7, math.MaxInt64}
	honest, first, second := p.summed()
	for trial := range 60 {
		first, second := slices.Clone(first), slices.Clone(second)
		for _, lanes := range [][]int64{first[3:], second[1:]} { // the rest must match for the sums to count
			for range 1 + trial*trial {
				lanes[random.IntN(len(lanes))] = extremes[random.IntN(len(extremes))]
			}
		}
		if lanes := p.SecondSum(first); slices.Min(lanes) < 0 {
			t.Fatalf("an honest site then sends %d", slices.Min(lanes))
		}
		r := SummedResult(honest.Metrics, first, second)
		if _, err := json.Marshal(r); err != nil || len(r.Sentences()) == 0 || len(r.DiagnosticTable()) != 4 {
			t.Fatalf("got %+v, %v", r, err)
		}
		for _, interval := range r.Intervals {
			if interval != nil && !(0 <= interval[0] && interval[0] <= interval[1] && interval[1] <= 1) {
				t.Fatalf("got the interval %v", interval)
			}
		}
	}
}

// BenchmarkStudy is evaluate's arithmetic, which should grow no faster than the classes.
func BenchmarkStudy(b *testing.B) {
	for _, classes := range []int{26, 256} {
		p := manyClasses(rand.New(rand.NewPCG(7, 7)), classes, 3072)
		b.Run(fmt.Sprint(classes, " classes"), func(b *testing.B) {
			for b.Loop() {
				must(NewStudy(b.Context(), p, 0.9))
			}
		})
	}
}
