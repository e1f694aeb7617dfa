package task

import (
	"context"
	"time"

	"consilium/aggregate"
	"consilium/model/data"
	"consilium/model/privacy"
	"consilium/node/charter"
	"consilium/node/task/score"
)

// Progress hears how local training goes. Either function may be nil.
type Progress struct {
	Training func(round int, done float64)
	Finished func(round int, loss float64)
}

// LocalSite is a site as training outside the federation may use it.
func LocalSite(c *charter.Charter, site Site) (_ Site, err error) {
	if c.Private() {
		if site.Images, _, err = Units(&c.Settings, site.Images); err != nil {
			return site, err
		}
	}
	site.Plan, site.OwnsCache = LocalPlan(c, site.Images.Train), false // the node may be running beside this, on other images
	return site, nil
}

// LocalPlan is for training outside the federation, on a budget of its own. It is nil without privacy.
func LocalPlan(c *charter.Charter, train *data.Set) *privacy.Plan {
	if !c.Private() {
		return nil
	}
	budget := Budget(&c.Settings, len(c.Members))
	budget.Rounds = c.Rounds
	return &privacy.Plan{Budget: budget, Clip: c.Privacy.Clip, Size: budget.Size(train.Patients())}
}

// RunRounds trains m by a learner, for the charter's rounds, with no federation.
// It validates only where the schedule or the patience goes by the objective.
func RunRounds(ctx context.Context, c *charter.Charter, objective score.Objective, l Learner, m Model, p Progress) error {
	var plateau aggregate.Plateau
	work := aggregate.Work{Weights: m.State()}
	for round := 1; round <= c.Rounds && !plateau.Stops(c.Train.Patience); round++ {
		work.Round, work.Cuts = round-1, plateau.Cuts
		trained, err := l.Train(ctx, work, time.Time{}, func(done float64) {
			if p.Training != nil {
				p.Training(round, done)
			}
		})
		if err != nil {
			return err
		}
		if work.Weights = trained.Weights; p.Finished != nil && trained.Loss != nil {
			p.Finished(round, *trained.Loss)
		}
		if c.Train.Patience == 0 && c.Train.Schedule != "plateau" {
			continue
		}
		e, err := l.Score(ctx, Candidate{Weights: work.Weights}, Comparison)
		if err != nil {
			return err
		}
		if estimate := objective.Estimate(&e); estimate.Known {
			plateau.Note(round, estimate.Value)
		}
	}
	return m.SetState(work.Weights)
}

// Timing is how long a site's longest round takes.
type Timing struct {
	Round   time.Duration
	Uncut   time.Duration // the part of it that no deadline can cut short
	Summary string
}

// Extrapolate times work on a sample of images, and says how long it would take on all.
func Extrapolate(all, sample int, work func() error) (time.Duration, error) {
	const grain = 100 * time.Millisecond
	started := time.Now()
	err := work()
	return max(grain, time.Duration(float64(time.Since(started))*float64(all)/float64(sample)).Round(grain)), err
}
