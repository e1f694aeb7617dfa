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

const testWidth = 6

var threeClasses = []string{"a", "b", "c"}

// draw gives one image for each patient, with so many of each class. The classes are Gaussians that overlap. The logits
// are three times the true log-likelihoods of the first two features, and favour the first class.
func draw(random *rand.Rand, width int, counts ...int) (c Cases) {
	for label, count := range counts {
		for range count {
			x, logits := make([]float32, width), make([]float32, len(counts))
			for i := range x {
				x[i] = float32(random.NormFloat64() + 5)
			}
			x[label] += 2
			for class := range min(2, len(logits)) {
				logits[class] = float32(3 * (2*(x[class]-5) - 2))
			}
			logits[0] += 4
			c.Units = append(c.Units, []int{len(c.Labels)})
			c.Labels, c.Features, c.Logits = append(c.Labels, label), append(c.Features, x), append(c.Logits, logits)
		}
	}
	return c
}

func seeded(seed uint64) *rand.Rand { return rand.New(rand.NewPCG(seed, 0)) }

func settings(classes int, trained bool, rule string) Settings {
	parsed, _ := ParseRule(rule)
	return Settings{Classes: threeClasses[:classes], Width: testWidth, Trained: trained, Adjusted: true, Rule: parsed}
}

// federate gives each site a run of the patients, and so few of the classes.
func federate(s Settings, train, validation Cases, sites int, noise *rand.Rand) *Findings {
	f := new(Findings)
	for _, step := range s.Steps() {
		all, sum := train, make([]int64, step.Lanes)
		if step.random = func() *rand.Rand { return noise }; step.Validation {
			all = validation
		}
		for site := range sites {
			own := all
			own.Units = all.Units[site*len(all.Units)/sites : (site+1)*len(all.Units)/sites]
			for i, lane := range step.sum(f, own) {
				sum[i] += lane
			}
		}
		step.Derive(f, Sum{sum, true, true})
		f, _ = Decode(f.Encode())
	}
	return f
}

// judge gives each class's sensitivity, and its observed over expected images.
func judge(f *Findings, test Cases) (sensitivity, overExpected []float64) {
	classes := len(f.Named)
	sensitivity, overExpected, images := make([]float64, classes), make([]float64, classes), make([]float64, classes)
	for i, label := range test.Labels {
		p := f.Probabilities(test, i)
		if images[label]++; f.Decision.Decide(p) == label {
			sensitivity[label]++
		}
		for class := range p {
			overExpected[class] += p[class]
		}
	}
	for class := range images {
		sensitivity[class], overExpected[class] = sensitivity[class]/images[class], images[class]/overExpected[class]
	}
	return sensitivity, overExpected
}

func within(values []float64, low, high float64) bool {
	return slices.Min(values) >= low && slices.Max(values) <= high
}

func TestTheHeadIsThePooledOneWhateverTheSplit(t *testing.T) {
	random, s := seeded(1), settings(3, false, "")
	train, validation := draw(random, testWidth, 1800, 900, 300), draw(random, testWidth, 900, 450, 200)
	pooled := s.Local(train, validation)
	for _, sites := range []int{3, 15} {
		if f := federate(s, train, validation, sites, nil); !slices.Equal(f.Heads[0].Weights, pooled.Heads[0].Weights) || math.Abs(f.Heads[0].Scale/pooled.Heads[0].Scale-1) > 1e-4 {
			t.Errorf("%d sites found %+v, and one %+v", sites, f.Heads[0], pooled.Heads[0])
		}
	}
	sensitivity, overExpected := judge(pooled, draw(random, testWidth, 6000, 3000, 1000))
	if !within(sensitivity, 0.8, 0.92) || !within(overExpected, 0.88, 1.12) || s.Warnings(pooled) != nil {
		t.Errorf("the sensitivities are %.2f, and observed over expected %.2f: %q", sensitivity, overExpected, s.Warnings(pooled))
	}
}

func TestCalibrationFindsTheScaleAtTheCensussPrevalence(t *testing.T) {
	random, s := seeded(2), settings(2, true, "")
	train, validation := draw(random, testWidth, 1900, 100), draw(random, testWidth, 2000, 2000)
	for _, cases := range []Cases{train, validation} {
		for _, x := range cases.Features {
			x[0], x[1] = x[2], x[3] // so that no fitted head can win
		}
	}
	f := federate(s, train, validation, 3, nil)
	_, overExpected := judge(f, draw(random, testWidth, 19000, 1000))
	if f.Fitted() || math.Abs(3*f.Heads[0].Scale-1) > 0.1 || !within(overExpected, 0.9, 1.1) {
		t.Errorf("the head is %+v, and observed over expected %.2f", f.Heads[0], overExpected)
	}
}

func TestValidationPrefersAFittedHeadThatKnowsAClassWhichTrainingLost(t *testing.T) {
	random := seeded(3)
	f := settings(3, true, "").Local(draw(random, testWidth, 300, 300, 300), draw(random, testWidth, 100, 100, 100))
	if sensitivity, _ := judge(f, draw(random, testWidth, 999, 999, 999)); !f.Fitted() || !within(sensitivity, 0.8, 1) {
		t.Errorf("the sensitivities are %.2f", sensitivity)
	}
}

func TestTheTrainedHeadStaysUnlessAFittedOneGainsEnough(t *testing.T) {
	for blur, fitted := range map[float64]bool{0.3: false, 2: true} {
		random := seeded(3)
		train, validation := draw(random, testWidth, 2000, 2000), draw(random, testWidth, 2000, 2000)
		for _, logits := range validation.Logits {
			logits[0] += float32(3 * blur * random.NormFloat64())
		}
		if f := settings(2, true, "").Local(train, validation); f.Fitted() != fitted {
			t.Errorf("with the trained head's logits blurred by %g, fitted is %t", blur, f.Fitted())
		}
	}
}

func TestTheLayerGivesTheProbabilities(t *testing.T) {
	random := seeded(4)
	test := draw(random, testWidth, 2, 2, 2)
	f := settings(3, false, "").Local(draw(random, testWidth, 200, 50, 3), draw(random, testWidth, 50, 50, 5))
	for i, x := range test.Features {
		logits, want := Apply(f.Layer(nil), x), f.Probabilities(test, i)
		if got := 1 / (1 + math.Exp(float64(logits[0]-logits[1]))); math.Abs(got-want[1]) > 1e-4 || logits[2] != never || want[2] != 0 {
			t.Errorf("the logits are %v, and the probabilities %v", logits, want)
		}
	}
}

func TestRulesHoldOnNewImages(t *testing.T) {
	for rule, class := range map[string]int{"sensitivity:0.97": 1, "specificity:0.97": 0, "sensitivity:0.97:a": 0, "specificity:0.97:a": 1} {
		random := seeded(5)
		f := federate(settings(2, true, rule), draw(random, testWidth, 900, 300), draw(random, testWidth, 3000, 3000), 3, nil)
		test := draw(random, testWidth, 9000, 9000)
		if sensitivity, _ := judge(f, test); math.Abs(sensitivity[class]-0.97) > 0.01 || f.Decision.Rule != rule {
			t.Errorf("%s finds %.3f, by %+v", rule, sensitivity, f.Decision)
		}
	}
}

func TestBadRulesAreRefused(t *testing.T) {
	for _, text := range []string{"youden", "sensitivity", "sensitivity:90", "sensitivity:1", "specificity:NaN", "sensitivity:0.9:", "balanced:0.9"} {
		if _, err := ParseRule(text); err == nil {
			t.Errorf("%q is taken", text)
		}
	}
	if rule, _ := ParseRule("sensitivity:0.9:d"); rule.Check(threeClasses) == nil {
		t.Error("a class that there is not is taken")
	}
}

func TestWhatCannotBeDoneGetsItsCause(t *testing.T) {
	random := seeded(6)
	of := func(counts ...int) Cases { return draw(random, testWidth, counts...) }
	constant := func(c Cases) Cases {
		for _, x := range c.Features {
			copy(x, c.Features[0])
		}
		return c
	}
	for _, c := range []struct {
		settings          Settings
		train, validation Cases
		want              string
		usable            bool
	}{
		{settings(3, true, ""), of(99, 99, 0), of(30, 30, 0), `No site has a training image of the class "c"`, true},
		{settings(3, true, ""), of(99, 99, 9), of(30, 30, 5), `have the class "c": a sum over fewer than 10 would show their features, so it was not fitted. The model keeps`, true},
		{settings(3, false, ""), of(99, 99, 9), of(30, 30, 5), "The model never names such a class", true},
		{settings(2, false, ""), of(99, 9), of(30, 30), "Fewer than two classes", false},
		{settings(2, false, ""), of(99, 99), of(0, 0), "not calibrated", true},
		{settings(2, true, ""), of(99, 99), of(50, 0), "not calibrated", true},
		{settings(2, false, ""), constant(of(99, 99)), of(30, 30), "the same features", false},
		{settings(2, true, "sensitivity:0.99"), of(99, 99), of(30, 30), "not sensitivity:0.99: there are too few images", true},
	} {
		f := c.settings.Local(c.train, c.validation)
		if got := strings.Join(c.settings.Warnings(f), " "); !strings.Contains(got, c.want) || f.Usable() != c.usable {
			t.Errorf("got %q, want %q", got, c.want)
		}
	}
	if _, short := walk([]float64{30, 0, 70}, []float64{50, 50, 0}, 0.9, 0); short != namesAll {
		t.Errorf("a share that takes every image is %d", short)
	}
}

func TestARareClassIsInNoSumOfFeatures(t *testing.T) {
	s, f := settings(3, true, ""), new(Findings)
	all, steps := draw(seeded(7), testWidth, 20, 20, 9), s.Steps()
	steps[0].Derive(f, Sum{steps[0].sum(f, all), true, true})
	common := all
	common.Units = all.Units[:40]
	if !slices.Equal(steps[1].sum(f, all), steps[1].sum(f, common)) {
		t.Error("nine patients show in the sum")
	}
}

func TestASumThatIsNotExactHoldsNoFewPatientsAlone(t *testing.T) {
	s, f := settings(3, false, ""), new(Findings)
	all, steps := draw(seeded(7), testWidth, 100, 20, 13), s.Steps()
	steps[0].Derive(f, Sum{steps[0].sum(f, all), true, true})
	for _, sampledBefore := range []bool{false, true} {
		f.Sampled = sampledBefore
		lanes, _ := steps[1].Summarise(f, all, sampledBefore)
		if got := readMoments(lanes, 3, testWidth).images; !slices.Equal(got, []float64{80, 10, 0}) {
			t.Errorf("the sum holds %v images", got)
		}
		if steps[1].Derive(f, Sum{Lanes: lanes}); !f.Usable() || f.Named[2] || !strings.Contains(s.Warnings(f)[0], `the class "c"`) {
			t.Errorf("the other classes are not fitted: %q", s.Warnings(f))
		}
	}
}

func TestAClassIsNotDroppedBecauseItsHolderMissedTheCensus(t *testing.T) {
	s, f := settings(3, true, ""), new(Findings)
	for _, step := range s.Steps() {
		step.Derive(f, Sum{step.sum(f, draw(seeded(7), testWidth, 99, 99, 0)), true, false})
	}
	if f.Usable() || !strings.Contains(s.Warnings(f)[0], "may have missed a site") {
		t.Errorf("the warnings are %q", s.Warnings(f))
	}
}

func TestADistanceThatIsNoNumberIsFar(t *testing.T) {
	f := &Findings{Typicality: &Typicality{Mean: make([]float32, testWidth), Factor: make([]float32, triangleLen(testWidth))}}
	if lanes := settings(2, true, "").typicalRange().sum(f, draw(seeded(7), testWidth, 2, 2)); lanes[distanceBins-1] != 4 {
		t.Errorf("the histogram is %v", lanes)
	}
}

func TestFarImagesAreUnfamiliar(t *testing.T) {
	for _, width := range []int{testWidth, 300} {
		random, s := seeded(8), settings(2, false, "")
		s.Width = width
		typical := s.Local(draw(random, width, 500, 500), draw(random, width, 200, 200)).Typicality
		typical, err := DecodeTypicality(typical.Encode(), width)
		if err != nil {
			t.Fatal(err)
		}
		var own, far int
		for _, x := range draw(random, width, 500, 500).Features {
			if typical.Unfamiliar(x) {
				own++
			}
			for i := range x {
				x[i] += float32(6 * (i % 2))
			}
			if typical.Unfamiliar(x) {
				far++
			}
		}
		if own > 15 || far < 990 {
			t.Errorf("with %d features, %d of 1,000 own images and %d far ones are unfamiliar", width, own, far)
		}
	}
}

func TestLogAndExp(t *testing.T) {
	for _, x := range []float64{1e-12, 0.01, 0.999, 1, 7, 1e9} {
		if math.Abs(log(x)-math.Log(x)) > 1e-7 || math.Abs(exp(math.Log(x))/x-1) > 1e-7 {
			t.Errorf("at %g they give %g and %g", x, log(x), exp(math.Log(x)))
		}
	}
}

// everySettings has each kind of step.
func everySettings() []Settings {
	private := func(s Settings) Settings { return withPrivacy(s, 5) }
	return []Settings{
		settings(3, true, "sensitivity:0.8"), settings(2, false, "specificity:0.8"), {Classes: threeClasses, Trained: true, Rule: Rule{Goal: Balanced}},
		private(settings(3, false, "sensitivity:0.8")), private(settings(2, true, "")),
	}
}

// The sites' halves may differ among CPUs, so this rounds their sums coarsely. What is derived from those must not.
func TestFindingsArePinned(t *testing.T) {
	digest := sha256.New()
	for _, s := range everySettings() {
		random, f := seeded(9), new(Findings)
		cases := draw(random, testWidth, []int{3000, 2000, 1000}[:len(s.Classes)]...)
		for _, step := range s.Steps() {
			step.random = func() *rand.Rand { return random }
			lanes := step.sum(f, cases)
			for i := 0; i < len(lanes) && step.summarise == nil; i++ {
				lanes[i] &^= realUnit/16 - 1
			}
			step.Derive(f, Sum{lanes, true, true})
			digest.Write(f.Encode())
		}
		fmt.Fprint(digest, f.Layer(make([]float32, len(s.Classes)*(testWidth+1))))
	}
	if got, want := fmt.Sprintf("%.8x", digest.Sum(nil)), "20e711126e41ebae"; got != want {
		t.Errorf("the findings hash to %s, want %s", got, want)
	}
}

// A member may put anything in any sum. The model may then be poor, but is whole.
func FuzzAnySum(f *testing.F) {
	for seed := range uint64(200) {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, seed uint64) {
		random := seeded(seed)
		s := everySettings()[random.IntN(len(everySettings()))]
		cases, found := draw(random, testWidth, []int{30, 20, 15}[:len(s.Classes)]...), new(Findings)
		for _, step := range s.Steps() {
			step.random = func() *rand.Rand { return random }
			lanes := step.sum(found, cases)
			for share, i := []float64{0, 0, 0.1, 1}[random.IntN(4)], 0; i < len(lanes); i++ {
				if random.Float64() < share {
					lanes[i] = int64(random.Uint64()) >> random.IntN(64)
				}
			}
			step.Derive(found, Sum{lanes, true, true})
		}
		if s.Warnings(found); found.Usable() && (!finite(found.Layer(make([]float32, len(s.Classes)*(testWidth+1)))...) || found.Decision.Check(len(s.Classes)) != nil) {
			t.Errorf("the findings are %+v", found)
		}
	})
}
