package testnet

import (
	"context"

	"golang.org/x/sync/errgroup"

	"consilium/model/metrics"
	"consilium/node/charter"
	"consilium/node/task"
	"consilium/node/task/tasks"
)

// A baseline trains the charter's model in another way, from the same initial
// weights and for as many epochs, and tests it on the same images.
type baseline func(ctx context.Context, s *simulation, c *charter.Charter, scratch string) (metrics.Metrics, error)

var baselines = map[string]baseline{"pooled": pooled, "alone": alone, "dense": dense}

func pooled(ctx context.Context, s *simulation, c *charter.Charter, _ string) (metrics.Metrics, error) {
	progress := s.watcher.track("pooled", s.rounds(), []int{1})
	return s.testLocal(ctx, c, everyone, func(round int, done float64) { progress(0, round, done) })
}

// alone returns the mean of the sites' metrics.
func alone(ctx context.Context, s *simulation, c *charter.Charter, _ string) (metrics.Metrics, error) {
	progress, scores := s.watcher.track("alone", s.rounds(), s.counts), make([]metrics.Metrics, s.trainers())
	group, ctx := errgroup.WithContext(ctx)
	for site := range scores {
		group.Go(func() (err error) {
			scores[site], err = s.testLocal(ctx, c, site, func(round int, done float64) { progress(site, round, done) })
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return metrics.Metrics{}, err
	}
	return metrics.Mean(scores), nil
}

func dense(ctx context.Context, s *simulation, _ *charter.Charter, scratch string) (metrics.Metrics, error) {
	settings := s.Settings
	settings.Exchange.Density = 1
	run, err := s.federate(ctx, "dense", scratch, settings)
	if err != nil {
		return metrics.Metrics{}, err
	}
	scores, _, err := s.test(ctx, run.model)
	return scores.Metrics, err
}

func (s *simulation) testLocal(ctx context.Context, c *charter.Charter, site int, progress func(round int, done float64)) (metrics.Metrics, error) {
	var m task.Model
	train := func(site task.Site) (err error) {
		m, err = tasks.For(c).TrainLocally(ctx, site, task.Progress{Training: progress})
		return err
	}
	var err error
	if s.offloads(site) {
		err = s.withDevice(site, train)
	} else {
		err = s.host.withSite(ctx, site, train)
	}
	if err != nil {
		return metrics.Metrics{}, err
	}
	scores, _, err := s.test(ctx, m)
	return scores.Metrics, err
}
