package node

import (
	"context"
	"image"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"consilium/aggregate"
	"consilium/model/data"
	"consilium/model/head"
	"consilium/model/metrics"
	"consilium/node/admin"
	"consilium/node/charter"
	"consilium/node/internal/home"
	"consilium/node/task"
	"consilium/node/task/score"
	"consilium/node/task/tasks"
)

func TestAnExtendedRunGivesNoSiteAway(t *testing.T) {
	t.Parallel()
	f := newFederation(t, 4, "rounds=1", "exchange.dropout_after=8s")
	a, three := f.sites[0], f.sites[:3]
	f.start(f.sites...)
	finish(t, 1, f.sites...)
	before := a.history()[0].Validation
	f.sites[3].stop()
	pass(admin.Request{Kind: "extend", Number: 1}, three...)
	finish(t, 2, three...)

	rounds := a.history()
	if !reflect.DeepEqual(before.Confusion, [][]int{{100, 4}, {0, 4}}) || before.Noised || !reflect.DeepEqual(rounds[0].Validation, before) {
		t.Errorf("the first closing scores were %+v, and are %+v", before, rounds[0].Validation)
	}
	// The three sites' noise could cancel in the counts. It cannot in the loss as well.
	exact := tallied(60, 3, 0, 3).Tally.Metrics(f.charter.Classes)
	if after := rounds[1].Validation; !after.Noised || reflect.DeepEqual(after.Confusion, exact.Confusion) && after.Loss == exact.Loss {
		t.Errorf("the second are %+v", after)
	}
}

func TestASiteGivesOneNoisedAnswerForOneModel(t *testing.T) {
	f := newFederation(t, 3)
	ask := func(s *testSite, e score.Evaluation, precision aggregate.Precision, weight float32) aggregate.Scores {
		n := must(s.open())
		defer func() { check(t, n.Close()) }()
		work := aggregate.Work{Disclosure: aggregate.Disclosure{Precisions: [3]aggregate.Precision{precision}, MostCases: 128}}
		if e = must(n.disclose(e, work, aggregate.OnValidation, task.Candidate{Weights: []float32{weight}})); !tasks.For(f.charter).Schema().Consistent(&e, 1) {
			t.Errorf("the members would not believe %+v", e)
		}
		return e.Lanes()
	}
	a, own := f.sites[0], tallied(50, 5, 7, 30)
	first := ask(a, own, aggregate.Noised, 1)
	if again := ask(a, own, aggregate.Noised, 1); !reflect.DeepEqual(again, first) || slices.Equal(first.Counts[:4], own.Tally.Counts[:4]) {
		t.Errorf("the matrix went as %v, and after a restart as %v", first.Counts[:4], again.Counts[:4])
	}
	if reflect.DeepEqual(ask(f.sites[1], own, aggregate.Noised, 1), first) {
		t.Error("another site can draw the same noise")
	}
	if later := ask(a, tallied(54, 1, 2, 35), aggregate.Noised, 2); !slices.Equal(score.FromLanes(later).Tally.Images(2), score.FromLanes(first).Tally.Images(2)) {
		t.Errorf("a later round gives a fresh look at the classes: %v after %v", later.Counts[:4], first.Counts[:4])
	}
	if got := ask(a, own, aggregate.Exact, 1); !reflect.DeepEqual(got, own.Lanes()) {
		t.Errorf("the exact answer is %v", got)
	}
	if reloaded := ask(a, tallied(50, 5, 8, 30), aggregate.Noised, 1); !reflect.DeepEqual(reloaded, first) {
		t.Errorf("a new patient shows in the scores of a model that was scored exactly: %v after %v", reloaded.Counts[:4], first.Counts[:4])
	}
	if got := ask(a, own, aggregate.Withheld, 1); slices.Max(slices.Concat(got.Counts, got.Sums)) != 0 {
		t.Errorf("the withheld answer is %v", got)
	}
	large := tallied(2000, 900, 700, 1000)
	closing := ask(a, large, aggregate.Exact, 3)
	if got := tasks.For(f.charter).Schema().Cases(score.FromLanes(closing)); got != 128 {
		t.Errorf("a site that may report 128 cases reports %d", got)
	}
	if reflect.DeepEqual(ask(a, large, aggregate.Noised, 3), closing) {
		t.Error("a large site's part in the exact sum cancels its part in a noised one")
	}
}

func TestMadeUpSumsAreInconsistent(t *testing.T) {
	rules := newFederation(t, 3).charter
	for name, lie := range map[string]func(*score.Evaluation){
		"errors moved to the diagonal": func(e *score.Evaluation) { e.Tally.Counts[0], e.Tally.Counts[1] = 65, -10 },
		"images with no scores":        func(e *score.Evaluation) { e.Tally.Counts[0] += 3 },
		"noise that blinds the gate":   func(e *score.Evaluation) { e.Tally.Variance = 1e9 },
		"more heat maps than probed":   func(e *score.Evaluation) { e.Explained.Count = 1e6 },
	} {
		e := tallied(50, 5, 7, 30)
		if lie(&e); tasks.For(rules).Schema().Consistent(&e, 3) {
			t.Errorf("a sum with %s is believed", name)
		}
	}
}

// untested has no test images.
type untested struct{ *testSite }

func (u untested) Score(ctx context.Context, c task.Candidate, phase task.Phase) (score.Evaluation, error) {
	if phase == task.ClosingTest {
		return tallied(), nil
	}
	return u.testSite.Score(ctx, c, phase)
}

func TestOneSitesTestScoresAreNeverSummed(t *testing.T) {
	t.Parallel()
	f := newFederation(t, 3, "rounds=1")
	for _, s := range f.sites[1:] {
		s.custom = func(*charter.Charter) task.Learner { return untested{s} }
	}
	f.start(f.sites...)
	finish(t, 1, f.sites...)
	_, entries, err := f.sites[1].site.Entries(t.Context())
	check(t, err)
	for _, e := range entries {
		if len(e.Scores) > task.UnchosenOnTest && slices.Max(e.Scores[task.FinishedOnTest].Counts) > 0 {
			t.Errorf("the chain holds %v", e.Scores[task.FinishedOnTest].Counts[:4])
		}
	}
	if status := f.sites[1].status(); status.Test != nil || f.sites[1].history()[0].Validation.Count != 66 {
		t.Errorf("the test scores are %+v, and the validation scores %+v", status.Test, f.sites[1].history()[0].Validation)
	}
}

func TestPeersShowTheirSizesAndACopiedKey(t *testing.T) {
	t.Parallel()
	f := newFederation(t, 4, "rounds=1")
	a, d := f.sites[0], f.sites[3]
	d.images = 1000
	f.start(f.sites...)
	finish(t, 1, f.sites...)
	if p := must(a.Peers(t.Context()))[2]; p.Name != "d" || p.TrainCount != 1000 || p.Weight != 4*20 {
		t.Errorf("the largest site is %+v", p)
	}

	d.stop()
	copied := &testSite{t: t, dir: t.TempDir(), card: d.card, images: d.images}
	check(t, os.Remove(filepath.Join(d.dir, home.ContactsFile)))
	check(t, os.CopyFS(copied.dir, os.DirFS(d.dir)))
	// Each has a neighbour of its own. Two that compete for one are heard in turn, and only as its link is reset.
	(&federation{t: t, sites: f.sites[:1]}).start(d)
	(&federation{t: t, sites: f.sites[1:2]}).start(copied)
	defer copied.stop()
	await(t, "the key to be named", f.sites[:1], func(s admin.Status) bool {
		return strings.Contains(s.Problem, "At d, one key is in use at two machines")
	})
}

// stalling does not finish its closing scores until the site is stopped.
type stalling struct {
	*testSite
	reached chan struct{}
}

func (s stalling) Score(ctx context.Context, c task.Candidate, phase task.Phase) (score.Evaluation, error) {
	if phase == task.ClosingTest {
		close(s.reached)
		<-ctx.Done()
		return score.Evaluation{}, ctx.Err()
	}
	return s.testSite.Score(ctx, c, phase)
}

func TestAStopInAPrivateClosingRoundLosesNoScores(t *testing.T) {
	t.Parallel()
	f := newFederation(t, 3, "rounds=1", "privacy.epsilon=2")
	c, reached := f.sites[2], make(chan struct{})
	c.custom = func(*charter.Charter) task.Learner { return stalling{c, reached} }
	f.start(f.sites...)
	<-reached
	c.stop()
	c.custom = nil
	f.start(c)
	finish(t, 1, f.sites...)
	if status := c.status(); status.Test == nil || status.Test.Count != 66 || f.sites[0].closings.Load() != 1 || *status.Epsilon > 2 {
		t.Errorf("the test scores are %+v, at ε = %g", status.Test, *status.Epsilon)
	}
}

func TestUnderPrivacyTheExactLossDecidesNothing(t *testing.T) {
	rules := newFederation(t, 3, "privacy.epsilon=2").charter
	sound, bad := score.Evaluation{Local: &score.Local{Validation: metrics.Metrics{Loss: 0.1}}}, score.Evaluation{Local: &score.Local{Validation: metrics.Metrics{Loss: 20}}}
	if ruined(&sound, rules) != ruined(&bad, rules) {
		t.Error("whether a site abstains follows from its validation loss")
	}
}

func TestImagesWithNoPatientIDsAreNeverSaidToProtectPatients(t *testing.T) {
	for unit, want := range map[string]string{"none": "patient, or image that has no patient id", "image": "image", "patient": ""} {
		f := newFederation(t, 3, "privacy.epsilon=2", "privacy.unit="+unit)
		n, err := f.sites[0].open()
		if want == "" {
			refused(t, err, "images have no patient id")
			continue
		}
		// The ledger was written while every image had an id.
		path := n.home.Path(home.LedgerFile)
		check(t, os.WriteFile(path, regexp.MustCompile(`(?m)^unit = .*$`).ReplaceAll(must(os.ReadFile(path)), []byte("unit = 'patient'")), 0o600))
		set := data.NewSet(task.Spec(f.charter).DataOptions())
		set.Add("", 0, image.NewGray(image.Rect(0, 0, 1, 1)))
		_, _, err = n.site.Plan(&data.Source{Train: set, Validation: set, Test: set, All: set})
		if got := must(n.site.Spending(t.Context())).Budget.Unit; err != nil || got != want {
			t.Errorf("with privacy.unit=%s the unit is %q, and the error %v", unit, got, err)
		}
		check(t, n.Close())
	}
}

// peaking scores best after one round.
type peaking struct {
	*testSite
	after, scored int
}

func (p *peaking) Score(context.Context, task.Candidate, task.Phase) (score.Evaluation, error) {
	if p.scored++; p.scored == p.after+1 {
		return tallied(60, 0, 0, 60), nil
	}
	return tallied(50, 10, 10, 50), nil
}

func TestARollbackKeepsTheBestCheckpointBeforeItsTarget(t *testing.T) {
	t.Parallel()
	f := newFederation(t, 3, "rounds=14", "trust.on_accuracy=warn")
	for _, s := range f.sites {
		p := &peaking{testSite: s, after: 2}
		s.custom = func(*charter.Charter) task.Learner { return p }
	}
	f.start(f.sites...)
	finish(t, 14, f.sites...)
	height := f.sites[0].status().Height
	pass(admin.Request{Kind: "rollback", Number: 12}, f.sites...)
	await(t, "the second end", f.sites, func(s admin.Status) bool { return s.Done && s.Height > height+1 })
	if kept := must(f.sites[0].Checkpoints(t.Context())); kept[0].Round != 2 || !kept[0].Best {
		t.Errorf("the oldest checkpoint is %+v", kept[0])
	}
}

// predicting has ten test patients, of whom one is missed.
type predicting struct{ *testSite }

func (predicting) PredictTest(context.Context, task.Candidate) (metrics.Predictions, error) {
	p := metrics.Predictions{Classes: []string{"well", "ill"}}
	for i := range 10 {
		p.Outcomes, p.Units = append(p.Outcomes, metrics.NewOutcome(i/9, []float32{0.9, 0.1})), append(p.Units, []int{i})
	}
	return p, nil
}

func (predicting) Score(context.Context, task.Candidate, task.Phase) (score.Evaluation, error) {
	return tallied(9, 0, 1, 0), nil
}

func TestTheResultsSumsAreExactOrEmpty(t *testing.T) {
	f := newFederation(t, 3)
	a, steps := f.sites[0], tasks.For(f.charter).Steps().Closing
	n := must(a.open())
	defer func() { check(t, n.Close()) }()
	n.learner = predicting{a}
	work := aggregate.Work{Weights: []float32{1}, Findings: new(head.Findings).Encode()}
	for _, step := range steps[len(steps)-3 : len(steps)-1] {
		work.Precisions[aggregate.OnTest] = aggregate.Noised
		sum := must(n.summarise(t.Context(), work, step))[0]
		if sum.Noised, sum.Sites = true, []string{"a"}; slices.Max(slices.Concat(sum.Counts, sum.Sums)) > 0 || !slices.Equal(step.Derive(work.Findings, sum, true), work.Findings) {
			t.Errorf("the %s hold something, though they may not be exact", step.Name)
		}
		work.Precisions[aggregate.OnTest] = aggregate.Exact
		sum = must(n.summarise(t.Context(), work, step))[0]
		sum.Sites = []string{"a"}
		work.Findings = step.Derive(work.Findings, sum, true)
	}
	findings := must(head.Decode(work.Findings))
	if r := metrics.SummedResult(tallied(9, 0, 1, 0).Tally.Metrics(f.charter.Classes), findings.TestCounts, findings.TestVariances); r.Intervals["accuracy"] == nil {
		t.Errorf("the exact sums give %+v", r)
	}
	// A site that takes in patients between those sums and the test must not show them.
	work.Precisions[aggregate.OnTest] = aggregate.Noised
	told := must(n.disclose(tallied(9, 0, 1, 30), work, aggregate.OnTest, task.Candidate{Weights: work.Weights, Findings: work.Findings}))
	if told.Tally.Counts[3] > 0 {
		t.Errorf("after a reload the matrix is %v", told.Tally.Counts[:4])
	}
}
