package textmetrics

import (
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"gonum.org/v1/gonum/stat"

	"consilium/model/metrics"
)

func TestWords(t *testing.T) {
	for text, want := range map[string]string{
		" . ?\n":                           "",
		"Heart normal.. No\r\neffusion":    "heart normal . no effusion .",
		"1. A 1.5 cm (left) nodule. 2. Ok": "a 15 cm left nodule . ok .",
		`"Left-sided" and/or Ödem, XXXX.`:  "left-sided andor ödem xxxx .",
	} {
		if got := strings.Join(words(text), " "); got != want {
			t.Errorf("%q gives %q, want %q", text, got, want)
		}
	}
}

func TestLongTextsAreCutForWordsButNotForFindings(t *testing.T) {
	long := strings.Repeat("clear ", 10*maxWords)
	s := must(DefaultTerms().Tally([]string{long + "edema"}, []string{long + "and some edema"}, 1)).Comparison().Model
	if len(words(long)) != maxWords || s.RougeL != 1 || s.FindingF1 != 1 {
		t.Errorf("%d words score %+v", len(words(long)), s)
	}
}

func TestScoresOfAWorkedExample(t *testing.T) {
	drafts := []string{"Small effusions and edema.", "A fracture.", "A nodule."}
	references := []string{"Small effusion and a nodule.", " ", "A nodule."}
	c := must(DefaultTerms().Tally(drafts, references, 1)).Comparison()
	near(t, "count", float64(c.Count), 2, 0)
	near(t, "BLEU-1", c.Model.BLEU1, 6.0/8*math.Exp(1-9.0/8), 1e-9)
	near(t, "ROUGE-L", c.Model.RougeL, (2.44*3/(5+1.44*6)+1)/2, 1e-5)
	near(t, "METEOR", c.Model.Meteor, (4/5.9*(1-0.5/8)+1-0.5/27)/2, 1e-5)
	near(t, "finding F1", c.Model.FindingF1, 2.0/3, 1e-9)
	near(t, "hallucination", c.Model.Hallucination, 1.0/3, 1e-9)
	near(t, "shuffled finding F1", c.Shuffled.FindingF1, 1.0/3, 1e-9)
	near(t, "shuffled hallucination", c.Shuffled.Hallucination, 2.0/3, 1e-9)
	near(t, "constant finding F1", c.Constant.FindingF1, 0, 0)
	near(t, "variance of ROUGE-L", c.Variance.RougeL, (1-c.Model.RougeL)*(1-c.Model.RougeL), 1e-5)
	if _, err := DefaultTerms().Tally(drafts[:1], references, 1); err == nil {
		t.Error("one draft was accepted for three references")
	}
}

func TestOneCaseShowsNoGain(t *testing.T) {
	c := must(DefaultTerms().Tally([]string{"Edema"}, []string{"Edema"}, 1)).Comparison()
	if unknown := [2]float64{-1, 1}; c.Shuffled != c.Model || c.FindingF1Gain.Constant != unknown || c.FindingF1Gain.Shuffled != unknown {
		t.Errorf("got %+v", c)
	}
}

func TestDerangementMovesEveryIndex(t *testing.T) {
	for n := 2; n < 50; n++ {
		next := derangement(n, uint64(n))
		for i, index := range slices.Sorted(slices.Values(next)) {
			if index != i || next[i] == i {
				t.Fatalf("%v is no derangement", next)
			}
		}
	}
	if !slices.Equal(derangement(50, 1), derangement(50, 1)) || slices.Equal(derangement(50, 1), derangement(50, 2)) {
		t.Error("the seed does not decide the shuffle")
	}
}

// madeUpCases draws references, and drafts that are right with the given chance and else guesses.
func madeUpCases(random *rand.Rand, n int, skill float64) (drafts, references []string) {
	write := func() string {
		report := "Frontal view."
		sickness := random.Float64() * random.Float64()
		for _, finding := range []string{" Edema.", " Small effusion.", " A nodule.", " Old rib fracture."} {
			if random.Float64() < sickness {
				report += finding
			}
		}
		return report
	}
	for range n {
		draft, reference := write(), write()
		if random.Float64() < skill {
			draft = reference
		}
		drafts, references = append(drafts, draft), append(references, reference)
	}
	return drafts, references
}

func TestSitesAddUpToThePooledScores(t *testing.T) {
	drafts, references := madeUpCases(rand.New(rand.NewPCG(1, 1)), 90, 0.5)
	var sum Tally
	for from := 0; from < len(drafts); from += 30 {
		sum.Add(must(DefaultTerms().Tally(drafts[from:from+30], references[from:from+30], 1)))
	}
	got, want := sum.Comparison(), must(DefaultTerms().Tally(drafts, references, 1)).Comparison()
	// Each site shuffles only its own drafts.
	got.Shuffled, got.FindingF1Gain.Shuffled = want.Shuffled, want.FindingF1Gain.Shuffled
	if got != want {
		t.Errorf("sites give %+v, and the pool %+v", got, want)
	}
}

func TestIntervalsAndVariancesMatchAPairedBootstrap(t *testing.T) {
	const cases, resamples = 590, 4000
	random, terms := rand.New(rand.NewPCG(2, 2)), DefaultTerms()
	drafts, references := madeUpCases(random, cases, 0.3)
	var each []Tally
	for i, other := range derangement(cases, 1) {
		written := [generators]reading{terms.reading(drafts[i]), terms.reading(ConstantReport), terms.reading(drafts[other])}
		each = append(each, tallyCase(written, terms.reading(references[i])))
	}
	var overConstant, overShuffled, f1s, rouges []float64
	for range resamples {
		var resample Tally
		for range cases {
			resample.Add(each[random.IntN(cases)])
		}
		c := resample.Comparison()
		overConstant = append(overConstant, c.Model.FindingF1-c.Constant.FindingF1)
		overShuffled = append(overShuffled, c.Model.FindingF1-c.Shuffled.FindingF1)
		f1s, rouges = append(f1s, c.Model.FindingF1), append(rouges, c.Model.RougeL)
	}
	slices.Sort(overConstant)
	slices.Sort(overShuffled)
	c := must(terms.Tally(drafts, references, 1)).Comparison()
	for end, p := range []float64{0.025, 0.975} {
		near(t, "gain over constant", c.FindingF1Gain.Constant[end], stat.Quantile(p, stat.Empirical, overConstant, nil), 0.004)
		near(t, "gain over shuffled", c.FindingF1Gain.Shuffled[end], stat.Quantile(p, stat.Empirical, overShuffled, nil), 0.004)
	}
	near(t, "F1's variance over the bootstrap's", c.Variance.FindingF1/stat.Variance(f1s, nil), 1, 0.07)
	near(t, "ROUGE-L's variance over the bootstrap's", c.Variance.RougeL/stat.Variance(rouges, nil), 1, 0.07)
}

// Each draft serves in two cases, which the interval takes to be independent. With no skill, the true
// gain over the shuffled drafts is zero. With -v, this prints the coverage in docs/report-scores.md.
func TestIntervalsCoverTheTrueGain(t *testing.T) {
	const trials, cases = 1000, 300
	random := rand.New(rand.NewPCG(3, 3))
	read := map[string]reading{}
	findingsOnly := func(text string) reading {
		if _, known := read[text]; !known {
			read[text] = reading{[]string{fullStop}, DefaultTerms().read(text)}
		}
		return read[text]
	}
	for _, skill := range []float64{0, 0.3} {
		// A guess has each of a reference's findings with the mean sickness, 1/4, so that is its F1.
		const guess = 0.25
		truth := [2]float64{skill + (1-skill)*guess, skill * (1 - guess)}
		var covered [2]float64
		for seed := range uint64(trials) {
			drafts, references := madeUpCases(random, cases, skill)
			var tally Tally
			for i, other := range derangement(cases, seed) {
				tally.Add(tallyCase([generators]reading{model: findingsOnly(drafts[i]), shuffled: findingsOnly(drafts[other])}, findingsOnly(references[i])))
			}
			gain := tally.Comparison().FindingF1Gain
			for i, interval := range [][2]float64{gain.Constant, gain.Shuffled} {
				if interval[0] <= truth[i] && truth[i] <= interval[1] {
					covered[i] += 1.0 / trials
				}
			}
		}
		t.Logf("skill %v: coverage %.3f over the constant report, %.3f over shuffled drafts", skill, covered[0], covered[1])
		// Three standard errors of a share of 0.95.
		near(t, "coverage over the constant report", covered[0], 0.95, 0.021)
		near(t, "coverage over shuffled drafts", covered[1], 0.95, 0.021)
	}
}

func TestAnyLanesGiveFiguresInRange(t *testing.T) {
	random := rand.New(rand.NewPCG(4, 4))
	for range 20000 {
		var tally Tally
		for i := range tally {
			tally[i] = []int64{0, 1, 2, -1, math.MaxInt64, math.MinInt64, random.Int64() >> random.IntN(63)}[random.IntN(7)]
		}
		c := tally.Comparison()
		for _, gain := range []*[2]float64{&c.FindingF1Gain.Constant, &c.FindingF1Gain.Shuffled} {
			if !(-1 <= gain[0] && gain[0] <= gain[1] && gain[1] <= 1) {
				t.Fatalf("%v gives the interval %v", tally, *gain)
			}
		}
		figures := []float64{c.Variance.RougeL, c.Variance.FindingF1}
		for _, s := range []metrics.TextScores{c.Model, c.Constant, c.Shuffled} {
			figures = append(figures, s.BLEU1, s.BLEU2, s.BLEU3, s.BLEU4, s.RougeL, s.Meteor, s.FindingF1, s.Hallucination)
		}
		if c.Count < 0 || slices.ContainsFunc(figures, func(figure float64) bool { return !(0 <= figure && figure <= 1) }) {
			t.Fatalf("%v gives %+v", tally, c)
		}
	}
}

func TestReward(t *testing.T) {
	findings := Weights{FindingF1: 0.4, Hallucination: 0.1}
	for _, c := range []struct {
		draft, reference string
		weights          Weights
		want             float64
	}{
		{"A small left effusion.", "A small left effusion.", DefaultWeights(), 0.9},
		{"Clear lungs.", "No effusion.", findings, 0.4},
		{"Clear lungs.", "Effusion.", findings, 0},
		{"Effusion.", "No effusion.", findings, -0.1},
		{"Effusion and edema.", "Effusion.", findings, 0.4*2/3 - 0.1/2},
		{"a b c", "a c b", Weights{BLEU: 1}, math.Pow(1.0/4/3/2, 0.25)},
		{"a b c", "a c b", Weights{RougeL: 1}, 0.75},
		{"", "No effusion.", DefaultWeights(), 0},
		{"Effusion.", "", DefaultWeights(), 0},
	} {
		near(t, c.draft+" for "+c.reference, DefaultTerms().Reward(c.draft, c.reference, c.weights), c.want, 1e-6)
	}
}
