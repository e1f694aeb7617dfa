//go:build drills

package node

import (
	"math"
	"slices"
	"testing"
	"time"

	"consilium/aggregate"
	"consilium/node/admin"
	"consilium/node/task"
)

// BenchmarkScoring gives scoring's share, with a probe of 32: of a run's time at five sites that
// queue for the same cores, and of one site's scoring and training with the cores to itself.
func BenchmarkScoring(b *testing.B) {
	started := time.Now()
	f, learners := realFederation(b, "pneumoniamnist.npz", 1, 10, func(int, *spoiled) {}, "explain.probe=32")
	var scoring time.Duration
	for _, l := range learners {
		scoring += l.scoring / time.Duration(len(learners))
	}
	b.ReportMetric(scoring.Seconds()/time.Since(started).Seconds(), "share-of-five")
	l, a := learners[0], f.sites[0]
	weights := must(a.site.Weights(a.view.Load().Head.State))
	l.scoring, started = 0, time.Now()
	for range 10 {
		must(l.Score(b.Context(), task.Candidate{Weights: weights}, task.RoundValidation))
		weights = must(l.Train(b.Context(), aggregate.Work{Weights: weights}, time.Time{}, nil)).Weights
	}
	b.ReportMetric(l.scoring.Seconds()/time.Since(started).Seconds(), "share-alone")
}

func TestARuinedRunEndsAsWellAsACleanOne(t *testing.T) {
	const rounds = 20
	clean, _ := realFederation(t, "pneumoniamnist.npz", 1, rounds, func(int, *spoiled) {})
	ruined, _ := realFederation(t, "pneumoniamnist.npz", 1, rounds, func(site int, s *spoiled) { s.ruins = 10 * (site / 4) })
	want, got := clean.sites[0].status(), ruined.sites[0].status()
	t.Logf("test accuracy %.3f clean and %.3f ruined, validation %.3f and %.3f; %+v", want.Test.Accuracy, got.Test.Accuracy,
		clean.sites[0].history()[rounds-1].Validation.Accuracy, ruined.sites[0].history()[rounds-1].Validation.Accuracy, got.Alerts)
	if got.Test.Accuracy < want.Test.Accuracy-0.02 {
		t.Error("the ruined run ends more than two points below")
	}
}

func TestAPlantedFallInFaithfulnessRaisesAnAlert(t *testing.T) {
	const planted = 18
	f, _ := realFederation(t, "brain-mri.npz", 1, 20, func(_ int, s *spoiled) { s.blinds = planted }, "explain.probe=32")
	history := f.sites[0].history()
	before, after := history[planted-2], history[planted-1]
	t.Logf("faithfulness %.3f to %.3f, accuracy %.3f to %.3f: %+v", *before.Faithfulness, *after.Faithfulness, before.Validation.Accuracy, after.Validation.Accuracy, f.sites[0].status().Alerts)
	if !slices.ContainsFunc(after.Alerts, func(a admin.Alert) bool { return a.Score == aggregate.Faithfulness }) || math.Abs(before.Validation.Accuracy-after.Validation.Accuracy) > 0.03 {
		t.Error("there was no alert, or the accuracy moved")
	}
}
