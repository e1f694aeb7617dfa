package report

import (
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"consilium/model"
	"consilium/model/data"
	"consilium/model/privacy"
	"consilium/model/report/textmetrics"
)

func TestDraftsComeToDependOnTheImage(t *testing.T) {
	m, unseen := train(t, newTiny(), cases(1, 32), 10, nil), cases(2, 20)
	for _, beams := range []int{0, 3} {
		e := must(m.Evaluate(t.Context(), unseen, Scoring{Beams: beams}))
		for i, d := range e.Drafts {
			if d.Image != i || d.Text != written[i%2] || d.Cut {
				t.Errorf("with %d beams, draft %d is %+v", beams, i, d)
			}
		}
		if c := e.Text.Comparison(); c.Count != 20 || c.Model.FindingF1 != 1 || c.FindingF1Gain.Shuffled[0] <= 0 || e.Metrics.Accuracy != 1 {
			t.Errorf("with %d beams the scores are %+v, and the accuracy %v", beams, c, e.Metrics.Accuracy)
		}
	}

	t.Run("the classifier is the class head", func(t *testing.T) {
		images := imagesOf(unseen, 0, 1)
		got := must(must(m.Classifier()).Predict(images)).Float32s()
		for i, d := range must(m.Draft(t.Context(), images, Search{})) {
			if d.Text != written[i] || math.Abs(float64(got[2*i]-d.Probabilities[0])) > 1e-4 {
				t.Errorf("the classifier gives %v, and draft %d is %+v", got, i, d)
			}
		}
	})
	t.Run("what was learned by heart can be drawn out", func(t *testing.T) {
		image := imagesOf(unseen, 0)
		if d := must(m.Draft(t.Context(), image, Search{Start: "Small "}))[0]; d.Text != written[0] {
			t.Errorf("it goes on to %q", d.Text)
		}
		if d := must(m.Draft(t.Context(), image, Search{Start: "Zebra"}))[0]; !strings.HasPrefix(d.Text, "Zebra") {
			t.Errorf("the start is lost from %q", d.Text)
		}
		logs := must(m.LogLikelihoods(t.Context(), image, []string{"Small", written[0], "Small emulsion.", written[1]}))
		if logs[0] > 0 || logs[1] > logs[0] || logs[1] < -1 || max(logs[2], logs[3]) > logs[1]-1 {
			t.Errorf("the log-likelihoods are %v", logs)
		}
	})
}

func TestGradientMatchesDifferences(t *testing.T) {
	set := cases(1, 6).WithReports(func(i int) string { return []string{written[0], written[1], ""}[i%3] })
	m := train(t, newTiny(), set, 3, nil)
	trainer := NewTrainer(m, set, DefaultTraining())
	check(t, trainer.prepare(t.Context(), 1, nil))
	loss := func() float64 {
		m.changed()
		n, release := m.borrow()
		defer release()
		trainer.random.Seed(3, 3) // the same dropout
		return must(trainer.gradient(t.Context(), n, []int{0, 1, 2, 3, 4, 5}))
	}
	random := rand.New(rand.NewPCG(1, 1))
	for _, p := range m.params[headAt:] {
		for i := range p.Len {
			p.Of(m.state)[i] += 0.02 * float32(random.NormFloat64())
		}
	}
	loss()
	grad, state := slices.Clone(m.net.grad), m.State()
	for _, p := range m.params[headAt:] {
		var squares float64
		for _, g := range p.Of(grad) {
			squares += float64(g) * float64(g)
		}
		const step = 0.01
		slope := math.Sqrt(squares)
		along := func(distance float64) float64 {
			defer copy(m.state, state)
			for i, g := range p.Of(grad) {
				p.Of(m.state)[i] += g * float32(distance/slope)
			}
			return loss()
		}
		if got := (along(step) - along(-step)) / (2 * step); !(math.Abs(got-slope) < 0.02*slope+2e-5) {
			t.Errorf("along its gradient, %s has a slope of %g and should have %g", p.Name, got, slope)
		}
	}
}

// The model starts torn between two reports, and with λ at zero only the reward can settle it.
func TestRewardMovesDraftsTowardsWhatItPays(t *testing.T) {
	texts := []string{"Clear.", "Fracture."}
	set := cases(1, 16).WithReports(func(i int) string { return texts[i/2%2] })
	start := train(t, newTiny(), set, 8, nil).State()
	odds := func(weights textmetrics.Weights) float64 {
		m := newTiny()
		check(t, m.SetState(start))
		train(t, m, set.WithReports(func(int) string { return texts[0] }), 2, func(s *Training) {
			s.RewardFrom, s.Reward, s.Lambda, s.LR = 1, weights, 0, 1e-3
		})
		logs := must(m.LogLikelihoods(t.Context(), imagesOf(set, 1), texts))
		return logs[0] - logs[1]
	}
	if paid, unpaid, fined := odds(textmetrics.Weights{RougeL: 1}), odds(textmetrics.Weights{}), odds(textmetrics.Weights{RougeL: -1}); paid < unpaid+0.5 || fined > unpaid-0.5 {
		t.Errorf("the log-odds of the right report are %.2f when it is paid, %.2f when not, and %.2f when it is fined", paid, unpaid, fined)
	}
}

func TestBaselineFollowsTheRewards(t *testing.T) {
	var r runningMean
	if got := []float64{r.advantage(2), r.advantage(4), r.advantage(3)}; !slices.Equal(got, []float64{0, 2, 0}) {
		t.Errorf("the advantages are %v", got)
	}
	for range 1000 {
		r.advantage(7)
	}
	if got := r.advantage(7); math.Abs(got) > 1e-3 {
		t.Errorf("old rewards still count for %v", got)
	}
}

func TestASeedDecidesTraining(t *testing.T) {
	set := cases(1, 8)
	with := func(seed uint64) []float32 {
		return train(t, newTiny(), set, 2, func(s *Training) { s.Seed, s.Epochs, s.RewardFrom = seed, 1, 2 }).State()
	}
	if first := with(1); !slices.Equal(first, with(1)) || slices.Equal(first, with(2)) {
		t.Error("the same seed must give the same state, and another seed another")
	}
}

func TestStatisticsAreMeasuredOnce(t *testing.T) {
	m := train(t, newTiny(), cases(1, 4), 1, nil)
	statistics := m.State()[:m.params[headAt].Offset]
	if slices.Max(statistics) == 0 || !slices.Equal(statistics, train(t, m, cases(2, 4), 1, nil).state[:len(statistics)]) {
		t.Error("the first round must set the statistics, and later ones keep them")
	}
}

func TestEmptyAndLongReportsAreCounted(t *testing.T) {
	reports := []string{"", " \r\n\t", written[0], strings.Repeat("Größer — “zwei” 肺. ", 5000), "37\uFFFDC", ""}
	set := cases(1, len(reports)).WithReports(func(i int) string { return reports[i] })
	m := train(t, newTiny(), set, 2, func(s *Training) { s.Batch, s.Epochs, s.RewardFrom = 1, 1, 2 })
	if got, want := m.Count(set), (Counts{Reports: 3, Cut: 1, Empty: 3, Garbled: 1}); got != want {
		t.Errorf("the counts are %+v and should be %+v", got, want)
	}
	for most, want := range map[int]int{0: 3, 2: 2, 9: 3, -1: 0} {
		e := must(m.Evaluate(t.Context(), set, Scoring{Most: most}))
		if len(e.Drafts) != want || e.Metrics.Count != len(reports) || slices.ContainsFunc(e.Drafts, func(d Draft) bool { return !hasReport(set, d.Image) }) {
			t.Errorf("with at most %d, %d images are classified and the drafts are %+v", most, e.Metrics.Count, e.Drafts)
		}
	}
	if e := must(m.Evaluate(t.Context(), cases(1, 0), Scoring{})); e.Metrics.Count != 0 || e.Text != (textmetrics.Tally{}) {
		t.Errorf("an empty set scores %+v", e)
	}
}

func TestASiteWithNoReportsTrainsTheClassHead(t *testing.T) {
	m := train(t, newTiny(), cases(1, 16).WithReports(func(int) string { return "" }), 3, nil)
	if e := must(m.Evaluate(t.Context(), cases(2, 10), Scoring{Most: -1})); e.Metrics.Accuracy != 1 {
		t.Errorf("the accuracy is %v", e.Metrics.Accuracy)
	}
}

func TestTrainingRefusesWithTheCause(t *testing.T) {
	set, wide := cases(1, 4), tiny.DataOptions()
	wide.Size = 48
	other := data.NewSet(wide)
	other.Add("a", 0, must(set.Picture(0)))
	for want, change := range map[string]func(*Trainer){
		"report.reward_from":   func(t *Trainer) { t.settings.Privacy, t.settings.RewardFrom = new(privacy.Plan), 1 },
		"set is empty":         func(t *Trainer) { t.set = cases(1, 0) },
		"the model's settings": func(t *Trainer) { t.set = other.WithReports(func(int) string { return "a" }) },
		"1 or more":            func(t *Trainer) { t.settings.Batch = 0 },
		"0 or more":            func(t *Trainer) { t.settings.Lambda = math.NaN() },
		"outside the schedule": func(t *Trainer) { t.settings.Rounds = 1 },
	} {
		trainer := NewTrainer(newTiny(), set, DefaultTraining())
		change(trainer)
		_, err := trainer.Round(t.Context(), 2, nil)
		expectError(t, err, want)
	}

	wild := DefaultTraining()
	wild.LR, wild.Epochs, wild.RewardFrom = 1e30, 3, 1
	if _, err := NewTrainer(newTiny(), set, wild).Round(t.Context(), 1, nil); !errors.Is(err, model.ErrNotFinite) {
		t.Errorf("a wild learning rate gives %v", err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := NewTrainer(newTiny(), set, DefaultTraining()).Round(ctx, 1, nil); !errors.Is(err, context.Canceled) {
		t.Errorf("a cancelled round gives %v", err)
	}
}

func TestRepeatedSentencesAreDropped(t *testing.T) {
	if got := withoutRepeats(" No effusion. A 1.5 cm nodule. No effusion. No effusion."); got != "No effusion. A 1.5 cm nodule." {
		t.Errorf("got %q", got)
	}
}

func TestSharedPhrasesAreRatedTypicalWithinItsKind(t *testing.T) {
	got := typicality([]string{"Lungs are clear.", "Lungs are clear.", "Nothing amiss here.", "Rib fracture."}, []int{0, 0, 0, 1})
	if got[0] <= 0 || got[0] != got[1] || got[2] >= 0 || got[3] != 0 {
		t.Errorf("the ratings are %v", got)
	}
}

func TestARoundEndsByItsDeadline(t *testing.T) {
	trainer := NewTrainer(newTiny(), cases(1, 32), DefaultTraining())
	trainer.Pace.Deadline = time.Now()
	if loss := must(trainer.Round(t.Context(), 1, nil)); trainer.Pace.Done() != 1.0/8 || loss <= 0 {
		t.Errorf("it took %g of its steps, with a loss of %g", trainer.Pace.Done(), loss)
	}
}
