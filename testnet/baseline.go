package testnet

import (
	"context"

	"golang.org/x/sync/errgroup"

	"consilium/model/metrics"
	"consilium/node/charter"
	"consilium/node/task"
	"consilium/node/task/tasks"
)

// A baseline trains the charter's model in another way, from the same initial weights and for as many epochs.
// It tests that on the same images, and adds to the result whatever else it has to set against the federation.
type baseline func(ctx context.Context, s *simulation, run *finishedRun, r *Result, scratch string) (metrics.Metrics, error)

var baselines = map[string]baseline{"pooled": pooled, "alone": alone, "dense": dense}

func pooled(ctx context.Context, s *simulation, run *finishedRun, r *Result, _ string) (metrics.Metrics, error) {
	progress := s.watcher.track("pooled", s.rounds(), []int{1})
	m, scores, err := s.trainLocally(ctx, run.charter, everyone, func(round int, done float64) { progress(0, round, done) })
	if err == nil {
		r.HeatMaps, err = s.scoreHeatMaps(ctx, map[string]task.Model{"federation": run.model, "pooled": m})
	}
	return scores, err
}

// alone returns the mean of the sites' metrics.
func alone(ctx context.Context, s *simulation, run *finishedRun, r *Result, _ string) (metrics.Metrics, error) {
	federated, err := s.outcomes(ctx, run.model)
	if err != nil {
		return metrics.Metrics{}, err
	}
	if federated != nil {
		r.Corrections = make([]Corrections, s.trainers())
	}
	progress, scores := s.watcher.track("alone", s.rounds(), s.counts), make([]metrics.Metrics, s.trainers())
	group, ctx := errgroup.WithContext(ctx)
	for site := range scores {
		group.Go(func() error {
			m, own, err := s.trainLocally(ctx, run.charter, site, func(round int, done float64) { progress(site, round, done) })
			if scores[site] = own; err != nil || federated == nil {
				return err
			}
			outcomes, err := s.outcomes(ctx, m)
			r.Corrections[site] = corrections(r.Sites[site].Name, outcomes, federated)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return metrics.Metrics{}, err
	}
	return metrics.Mean(scores), nil
}

func dense(ctx context.Context, s *simulation, _ *finishedRun, _ *Result, scratch string) (metrics.Metrics, error) {
	settings := s.Settings
	settings.Exchange.Density = 1
	run, err := s.federate(ctx, "dense", scratch, settings)
	if err != nil {
		return metrics.Metrics{}, err
	}
	scores, _, err := s.test(ctx, run.model)
	return scores.Metrics, err
}

// trainLocally returns the model with its test scores.
func (s *simulation) trainLocally(ctx context.Context, c *charter.Charter, site int, progress func(round int, done float64)) (m task.Model, _ metrics.Metrics, err error) {
	train := func(site task.Site) (err error) {
		m, err = tasks.For(c).TrainLocally(ctx, site, task.Progress{Training: progress})
		return err
	}
	if s.offloads(site) {
		err = s.withDevice(site, train)
	} else {
		err = s.host.withSite(ctx, site, train)
	}
	if err != nil {
		return nil, metrics.Metrics{}, err
	}
	scores, _, err := s.test(ctx, m)
	return m, scores.Metrics, err
}
