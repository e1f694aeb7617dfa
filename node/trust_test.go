package node

import (
	"context"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"testing"
	"time"

	"consilium/aggregate"
	"consilium/model/data"
	"consilium/node/admin"
	"consilium/node/charter"
	"consilium/node/internal/home"
	"consilium/node/task"
	"consilium/node/task/score"
)

// spoiled is a real learner with a fault planted in it.
type spoiled struct {
	realLearner
	ruins, blinds int // the round whose update is noise, once, and the one from which its maps are no better than chance
	round         int
	scoring       time.Duration
}

func (s *spoiled) Train(ctx context.Context, work aggregate.Work, deadline time.Time, progress func(float64)) (task.Trained, error) {
	trained, err := s.realLearner.Train(ctx, work, deadline, progress)
	if s.round = work.Round + 1; s.round == s.ruins && !work.Undone {
		random := rand.New(rand.NewPCG(1, 1))
		for i := range trained.Weights {
			trained.Weights[i] += float32(10 * random.NormFloat64())
		}
	}
	return trained, err
}

func (s *spoiled) Score(ctx context.Context, c task.Candidate, phase task.Phase) (score.Evaluation, error) {
	started := time.Now()
	e, err := s.realLearner.Score(ctx, c, phase)
	if s.scoring += time.Since(started); s.blinds > 0 && s.round >= s.blinds {
		e.Explained.Faithfulness = 0
	}
	return e, err
}

// realFederation deals a shared data set evenly to five real learners, and runs them to the end. Each trains on one in thin of its images.
func realFederation(t testing.TB, file string, thin, rounds int, plant func(site int, s *spoiled), assignments ...string) (*federation, []*spoiled) {
	path := "../../shared/data/" + file
	if _, err := os.Stat(path); err != nil {
		t.Skip("this test needs the real images in ../shared/data")
	}
	source := must(data.Open(t.Context(), path, data.Options{}))
	t.Cleanup(func() { check(t, source.Close()) })
	f := newFederationOn(t, source.All.Classes(), 5, append(assignments, "rounds="+strconv.Itoa(rounds), "model.channels=1", "model.size="+strconv.Itoa(source.All.Size()))...)
	learners := make([]*spoiled, len(f.sites))
	for i, s := range f.sites {
		share := func(set *data.Set, thin int) *data.Set {
			var own []int
			for image := i; image < set.Len(); image += thin * len(f.sites) {
				own = append(own, image)
			}
			return set.Subset(own)
		}
		s.custom = func(rules *charter.Charter) task.Learner {
			own := &data.Source{Train: share(source.Train, thin), Validation: share(source.Validation, 1), Test: share(source.Test, 1)}
			learners[i] = &spoiled{realLearner: must(tasksLearner(rules, task.Site{Name: s.card.Name, Images: own})).(realLearner)}
			plant(i, learners[i])
			return learners[i]
		}
	}
	f.start(f.sites...)
	for round := range rounds {
		await(t, "the next round", f.sites[:1], atRound(round))
	}
	finish(t, rounds, f.sites...)
	return f, learners
}

func TestOneSitesRuinousUpdateIsUndoneEverywhere(t *testing.T) {
	const ruined = 6
	f, _ := realFederation(t, "pneumoniamnist.npz", 4, 8, func(site int, s *spoiled) { s.ruins = ruined * (site / 4) }, "train.batch=16")
	for _, s := range f.sites {
		alerts := slices.DeleteFunc(s.history()[ruined-1].Alerts, func(a admin.Alert) bool { return a.Action != aggregate.Rollback })
		if validation := s.history()[7].Validation; len(alerts) != 1 || validation.MacroF1 < 0.85 {
			t.Errorf("%s has the alerts %+v, and ends on a macro-F1 of %.3f", s.card.Name, s.status().Alerts, validation.MacroF1)
		}
	}
	probed, kept := must(f.sites[0].Evidence(t.Context())), must(f.sites[0].Checkpoints(t.Context()))
	undone := slices.IndexFunc(probed[0].Maps, func(m admin.HeatMap) bool { return m.Undone })
	if len(probed) != 4 || undone < 0 || probed[0].Maps[undone].Round != ruined || len(probed[0].Maps) != len(kept)+1 {
		t.Errorf("there are %d probe images, the first with %d maps for %d checkpoints; the undone one is number %d", len(probed), len(probed[0].Maps), len(kept), undone)
	}
	if files := must(os.ReadDir(f.sites[0].home.Path(home.LocalEvaluationsDir))); len(files) > 10 {
		t.Errorf("%d files of evidence are kept", len(files))
	}
}
