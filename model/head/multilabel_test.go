package head

import (
	"crypto/sha256"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

// drawMarks gives each finding its prevalence. The first two move a feature each, and no other shows at all.
// A fifth of the second's marks are unknown. The logits are three times too sure.
func drawMarks(random *rand.Rand, images int, prevalences ...float64) (c Cases) {
	for image := range images {
		x, marks, logits := make([]float32, testWidth), make([]int8, len(prevalences)), make([]float32, len(prevalences))
		for i := range x {
			x[i] = float32(random.NormFloat64() + 5)
		}
		for finding, prevalence := range prevalences {
			if random.Float64() < prevalence {
				if marks[finding] = Present; finding < 2 {
					x[finding] += 2
				}
			}
			logits[finding] = 3 * (2*(x[finding]-5) - 2)
		}
		if random.IntN(5) == 0 {
			marks[1] = Unknown
		}
		c.Marks, c.Features, c.Logits, c.Units = append(c.Marks, marks), append(c.Features, x), append(c.Logits, logits), append(c.Units, []int{image})
	}
	return c
}

func multilabel(findings int, rule Rule) Settings {
	return Settings{Classes: []string{"a", "b", "c", "d", "e"}[:findings], Multilabel: true, Width: testWidth, Rule: rule}
}

// judgeFinding scores the exported layer on the images whose mark is known.
func judgeFinding(f *Findings, layer []float32, test Cases, finding int) (sensitivity, specificity, f1, overExpected float64) {
	var matrix [2][2]float64
	var expected float64
	d := f.Detectors()[finding]
	for image, marks := range test.Marks {
		if p := 1 / (1 + math.Exp(-float64(Apply(layer, test.Features[image])[finding]))); marks[finding] != Unknown {
			matrix[marks[finding]][count([]bool{d.Names(p)}, true)]++
			expected += p
		}
	}
	present := matrix[1][0] + matrix[1][1]
	return matrix[1][1] / present, matrix[0][0] / (matrix[0][0] + matrix[0][1]), 2 * matrix[1][1] / (present + matrix[0][1] + matrix[1][1]), present / expected
}

func TestEachFindingIsFittedCalibratedAndAssessed(t *testing.T) {
	random, prevalences := seeded(1), []float64{0.05, 0.4, 0.2, 0}
	train, validation, test := drawMarks(random, 3000, prevalences...), drawMarks(random, 1500, prevalences...), drawMarks(random, 6000, prevalences...)
	s := multilabel(4, Rule{Goal: Balanced})
	f := federate(s, train, validation, 4, nil)
	for finding := range 2 {
		sensitivity, specificity, _, overExpected := judgeFinding(f, f.Layer(nil), test, finding)
		if !within([]float64{sensitivity, specificity}, 0.78, 0.9) || !within([]float64{overExpected}, 0.85, 1.15) {
			t.Errorf("finding %d: sensitivity %.2f, specificity %.2f, observed over expected %.2f", finding, sensitivity, specificity, overExpected)
		}
	}
	if d := f.Detectors(); !d[0].Assessed || !d[1].Assessed || d[2].Assessed || d[3] != (Detector{Threshold: 1}) || f.Typicality.Limit == 0 {
		t.Errorf("the detectors are %+v", d)
	}
	if got := strings.Join(s.Warnings(f), "\n"); !strings.Contains(got, `tells "c" better`) || !strings.Contains(got, `no image with "d"`) || len(s.Warnings(f)) != 2 {
		t.Errorf("the warnings are %s", got)
	}
	if pooled := s.Local(train, validation); !slices.EqualFunc(pooled.Layer(nil), f.Layer(nil), func(a, b float32) bool { return math.Abs(float64(a-b)) < 1e-4 }) {
		t.Error("the head depends on how the patients are spread")
	}

	_, _, balancedF1, _ := judgeFinding(f, f.Layer(nil), test, 0)
	f = multilabel(4, Rule{Goal: BestF1}).Local(train, validation)
	if _, _, f1, _ := judgeFinding(f, f.Layer(nil), test, 0); f1 < balancedF1+0.1 {
		t.Errorf("F1 is %.2f, and %.2f under the balanced rule", f1, balancedF1)
	}
	f = multilabel(4, Rule{Sensitivity, 0.95, "b"}).Local(train, validation)
	first, _, _, _ := judgeFinding(f, f.Layer(nil), test, 0)
	if second, _, _, _ := judgeFinding(f, f.Layer(nil), test, 1); first > 0.9 || second < 0.93 {
		t.Errorf("a rule for the second finding gives sensitivities of %.2f and %.2f", first, second)
	}
}

func TestTrainedFindingsAreCalibratedFromLogitsAlone(t *testing.T) {
	s := multilabel(2, Rule{Goal: Balanced})
	s.Width, s.Trained = 0, true
	validation := drawMarks(seeded(2), 4000, 0.1, 0.4)
	validation.Features = nil
	scales, biases := s.Local(Cases{}, validation).Calibrations()
	if !within(scales, 0.29, 0.38) || math.Abs(biases[0]-math.Log(1.0/9)) > 0.2 {
		t.Errorf("the scales are %.2f and the biases %.2f", scales, biases)
	}
}

func TestNoSumOfFindingsSinglesAPatientOut(t *testing.T) {
	// The findings are left, right and either. One patient has both.
	c := drawMarks(seeded(3), 200, 0, 0, 0)
	for image := range c.Marks {
		c.Marks[image] = [][]int8{{1, 0, 1}, {0, 1, 1}, {0, 0, 0}}[image%3]
	}
	s := multilabel(3, Rule{Goal: Balanced})
	if f := s.Local(c, c); !f.Each[2].Usable() {
		t.Error("a finding that only sums the others up was not fitted")
	}
	c.Marks[0], c.Marks[5] = []int8{1, 1, 1}, []int8{Unknown, 0, 0}
	f := s.Local(c, c)
	if want := []bool{true, true, true, false, false, true, true}; !slices.Equal(f.Summed, want) || f.Each[2].Usable() || !f.Each[0].Usable() {
		t.Errorf("the groups summed are %v", f.Summed)
	}
	lanes := s.fitFindings().sum(f, c)
	if third := lanes[s.pooled().fit().Lanes+2*(1+testWidth):]; slices.Max(third) != 0 {
		t.Error("a group that is not safe was summed")
	}
	if sampled := slices.Concat(sampleByMarks(c, seeded(4))...); slices.Contains(sampled, 0) || slices.Contains(sampled, 5) || len(sampled) < 150 {
		t.Errorf("a sample of %d holds a rare combination, or too little", len(sampled))
	}
}

func TestAPatientWhoIsCountedThriceIsNotSingledOut(t *testing.T) {
	// One finding is the union of four, which exclude each other in all but one patient.
	c, s := drawMarks(seeded(3), 200, 0, 0, 0, 0, 0), multilabel(5, Rule{Goal: Balanced})
	for union := range 5 {
		for image := range c.Marks {
			if c.Marks[image] = make([]int8, 5); image%5 != union {
				c.Marks[image][image%5], c.Marks[image][union] = Present, Present
			}
		}
		c.Marks[0] = []int8{1, 1, 1, 1, 1}
		if got := s.Local(c, c).Summed[1:6]; !slices.Equal(got, []bool{true, true, true, true, false}) {
			t.Errorf("with the union at %d, the findings summed are %v", union, got)
		}
	}
}

func TestPrivateFindingsLearnWithinTheirBudget(t *testing.T) {
	random, s := seeded(5), withPrivacy(multilabel(2, Rule{Goal: BestF1}), 20)
	var spent float64
	for _, step := range s.Steps() {
		if spent += math.Pow(testBudget.Noise(1)/step.noise, 2); step.summarise != nil || step.clip == 0 {
			t.Errorf("the step %q is not clipped and noised", step.Name)
		}
	}
	if want := s.Privacy.Scores + s.Privacy.Head; math.Abs(spent-want) > 1e-6 {
		t.Errorf("the steps spend %g of %g", spent, want)
	}
	f := federate(s, drawMarks(random, 6000, 0.2, 0.4), Cases{}, 3, random)
	for finding := range 2 {
		if _, _, f1, overExpected := judgeFinding(f, f.Layer(nil), drawMarks(random, 4000, 0.2, 0.4), finding); f1 < 0.65 || !within([]float64{overExpected}, 0.8, 1.25) {
			t.Errorf("finding %d: F1 %.2f, observed over expected %.2f", finding, f1, overExpected)
		}
	}
}

func TestFindingsTakeAnySumAndArePinned(t *testing.T) {
	random, digest := seeded(6), sha256.New()
	for trial := range 40 {
		s := multilabel(2, Rule{Goal: BestF1})
		if s.Trained = trial%2 == 0; trial%4 > 1 {
			s = withPrivacy(s, 2)
		}
		f, c := new(Findings), drawMarks(seeded(7), 60, 0.4, 0.4)
		for i, step := range s.Steps() {
			step.random = func() *rand.Rand { return seeded(8) }
			step.sum(f, c)
			lanes := make([]int64, step.Lanes)
			for lane := range lanes {
				if lanes[lane] = random.Int64N(100 * realUnit); i > 0 || trial > 20 {
					lanes[lane] = int64(random.Uint64()) >> random.IntN(64)
				}
			}
			step.Derive(f, Sum{lanes, true, true})
		}
		if s.Warnings(f); !finite(f.Layer(make([]float32, 2*(testWidth+1)))...) || CheckDetectors(f.Detectors(), 2) != nil {
			t.Errorf("trial %d gives %+v", trial, f.Detectors())
		}
		digest.Write(f.Encode())
	}
	if got := fmt.Sprintf("%.8x", digest.Sum(nil)); got != "3d99cac98cce7ae5" {
		t.Errorf("the findings hash to %s", got)
	}
}
