package metrics

import (
	"encoding/json"
	"math"
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"
)

var metricClasses = []string{"a", "b", "c"}

// tiedOutcomes has probabilities in sixteenths, with ties within and between classes.
func tiedOutcomes() []Outcome {
	var outcomes []Outcome
	for _, row := range [][4]float32{
		{0, 12, 2, 2}, {0, 8, 4, 4}, {0, 4, 8, 4}, {0, 10, 5, 1}, {0, 8, 4, 4},
		{1, 8, 4, 4}, {1, 2, 12, 2}, {1, 4, 8, 4}, {1, 1, 6, 9},
		{2, 2, 2, 12}, {2, 4, 8, 4}, {2, 8, 1, 7},
	} {
		outcomes = append(outcomes, NewOutcome(int(row[0]), []float32{row[1] / 16, row[2] / 16, row[3] / 16}))
	}
	return outcomes
}

func expectScores(t *testing.T, scores map[string][2]float64) {
	t.Helper()
	for name, pair := range scores {
		if !(math.Abs(pair[0]-pair[1]) < 1e-6) {
			t.Errorf("%s is %v, want %v", name, pair[0], pair[1])
		}
	}
}

// The expected values are scikit-learn 1.9.1's, but for specificity and the majority's accuracy.
func TestMetricsMatchScikitLearn(t *testing.T) {
	m, _ := Measure(tiedOutcomes(), metricClasses)
	expectScores(t, map[string][2]float64{
		"accuracy":      {m.Accuracy, 0.5833333333333334},
		"precision":     {m.Precision, 0.5555555555555555},
		"recall":        {m.Recall, 0.5444444444444444},
		"weighted F1":   {m.WeightedF1, 0.5696969696969697},
		"AUC":           {m.AUC, 0.8239087301587302},
		"loss":          {m.Loss, 0.7815735248197316},
		"majority":      {m.MajorityAccuracy, 5.0 / 12},
		"a sensitivity": {m.Classes[0].Sensitivity, 0.8},
		"a specificity": {m.Classes[0].Specificity, 5.0 / 7},
		"a precision":   {m.Classes[0].Precision, 0.66666667},
		"a F1":          {m.Classes[0].F1, 0.72727273},
	})
	if m.MacroF1 != 0.5424242424242425 {
		t.Errorf("macro-F1 is %v, and must match to the bit on every CPU", m.MacroF1)
	}
	if want := [][]int{{4, 1, 0}, {1, 2, 1}, {1, 1, 1}}; m.Count != 12 || !reflect.DeepEqual(m.Confusion, want) {
		t.Errorf("got %d images and confusion %v", m.Count, m.Confusion)
	}

	m, _ = Measure(tiedOutcomes()[:9], metricClasses) // c is predicted once and never occurs
	expectScores(t, map[string][2]float64{
		"precision": {m.Precision, 0.48888888888888893},
		"recall":    {m.Recall, 0.43333333333333335},
		"macro-F1":  {m.MacroF1, 0.45714285714285713},
		"AUC":       {m.AUC, 0.825},
	})
}

func TestMetricsOfOneClassAndOfNone(t *testing.T) {
	m, _ := Measure(tiedOutcomes()[:2], metricClasses)
	expectScores(t, map[string][2]float64{"macro-F1": {m.MacroF1, 1}, "AUC": {m.AUC, 0}})
	m, _ = Measure(nil, []string{"a"})
	text, err := json.Marshal(m)
	const want = `{"accuracy":0,"precision":0,"recall":0,"macro_f1":0,"weighted_f1":0,"auc":0,"loss":0,"count":0,"confusion":[[0]],` +
		`"majority_accuracy":0,"classes":[{"name":"a","sensitivity":0,"specificity":0,"precision":0,"f1":0}]}`
	if err != nil || string(text) != want {
		t.Errorf("got %s, %v", text, err)
	}
}

func TestTalliesAddUpAcrossSites(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	var outcomes []Outcome
	for i := range 900 {
		// Overconfident: most scores are above 0.99, where bins even in probability would all tie.
		p := 1 / (1 + math.Exp(-(6 + 2*float64(i%2) + 1.5*random.NormFloat64())))
		outcomes = append(outcomes, NewOutcome(i%2, []float32{float32(1 - p), float32(p)}))
	}
	classes := metricClasses[:2]
	pooled, _ := Measure(outcomes, classes)
	_, sum := Measure(outcomes[:200], classes)
	_, other := Measure(outcomes[200:], classes)
	sum.Loss += other.Loss
	for i := range TallyLen(2) {
		sum.Counts[i] += other.Counts[i]
	}
	summed := sum.Metrics(classes)
	if math.Abs(summed.AUC-pooled.AUC) > 0.005 || pooled.AUC < 0.8 {
		t.Errorf("AUC is %v from histograms and %v exactly", summed.AUC, pooled.AUC)
	}
	if summed.AUC = pooled.AUC; !reflect.DeepEqual(summed, pooled) {
		t.Errorf("summed %+v, pooled %+v", summed, pooled)
	}
}

func TestScoresThatRoundToOneStillRank(t *testing.T) {
	m, _ := Measure([]Outcome{NewOutcome(0, []float32{1e-9, 1}), NewOutcome(1, []float32{1e-12, 1})}, metricClasses[:2])
	expectScores(t, map[string][2]float64{"AUC": {m.AUC, 1}})
}

func TestDivergedOutputScoresAsChance(t *testing.T) {
	nan, inf := float32(math.NaN()), float32(math.Inf(1))
	m, _ := Measure([]Outcome{NewOutcome(0, []float32{nan, 1}), NewOutcome(1, []float32{0, inf})}, metricClasses[:2])
	expectScores(t, map[string][2]float64{"accuracy": {m.Accuracy, 0.5}, "AUC": {m.AUC, 0.5}, "loss": {m.Loss, 12 * math.Ln10}})
}

func TestALiarsTallyGivesScoresInRange(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	extremes := []int64{math.MinInt64, -1, 0, 0, 1, math.MaxInt64}
	for trial := range 200 {
		tally := Tally{Counts: make([]int64, TallyLen(3)-trial%10/9), Loss: extremes[trial%len(extremes)]}
		for i := range tally.Counts {
			tally.Counts[i] = extremes[random.IntN(len(extremes))]
		}
		m := tally.Metrics(metricClasses)
		for _, v := range []float64{m.Accuracy, m.Precision, m.Recall, m.MacroF1, m.WeightedF1, m.AUC, m.Classes[1].Specificity} {
			if !(v >= 0 && v <= 1) {
				t.Fatalf("got %+v", m)
			}
		}
		if _, err := json.Marshal(m); err != nil || m.Loss < 0 {
			t.Fatalf("got %+v, %v", m, err)
		}
	}
}

func TestMean(t *testing.T) {
	a, b := fromConfusion([][]int{{4, 0}, {0, 4}}, metricClasses[:2]), fromConfusion([][]int{{4, 0}, {4, 0}}, metricClasses[:2])
	a.AUC, b.Loss = 1, 3
	mean := Mean([]Metrics{a, b})
	expectScores(t, map[string][2]float64{
		"accuracy": {mean.Accuracy, 0.75}, "AUC": {mean.AUC, 0.5}, "loss": {mean.Loss, 1.5},
		"macro-F1": {mean.MacroF1, 2.0 / 3}, "b sensitivity": {mean.Classes[1].Sensitivity, 0.5},
	})
	if mean.Count != 8 || !reflect.DeepEqual(mean.Confusion, [][]int{{4, 0}, {2, 2}}) {
		t.Errorf("got %d images and confusion %v", mean.Count, mean.Confusion)
	}
}

func TestMeanAveragesEveryKey(t *testing.T) {
	const scores = `{"bleu1":N,"bleu2":N,"bleu3":N,"bleu4":N,"rouge_l":N,"meteor":N,"finding_f1":N,"hallucination":N}`
	const drafts = `{"model":` + scores + `,"constant":` + scores + `,"shuffled":` + scores + `,"count":N,` +
		`"finding_f1_gain":{"constant":[N,N],"shuffled":[N,N]},"variance":{"rouge_l":N,"finding_f1":N}}`
	const all = `{"accuracy":N,"precision":N,"recall":N,"macro_f1":N,"weighted_f1":N,"auc":N,"loss":N,"count":N,"confusion":[[N]],"majority_accuracy":N,` +
		`"classes":[{"name":"a","sensitivity":N,"specificity":N,"precision":N,"f1":N}],"means":{"dice":N},"reports":` + drafts + `}`
	var both []Metrics
	if err := json.Unmarshal([]byte("["+strings.ReplaceAll(all, "N", "1")+","+strings.ReplaceAll(all, "N", "5")+"]"), &both); err != nil {
		t.Fatal(err)
	}
	if got := string(must(json.Marshal(Mean(both)))); got != strings.ReplaceAll(all, "N", "3") {
		t.Errorf("got %s", got)
	}
}
