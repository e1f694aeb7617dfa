package testnet

import (
	"context"

	"golang.org/x/sync/errgroup"

	"consilium/model"
	"consilium/model/data"
	"consilium/node/charter"
)

// A baseline trains the charter's model in another way, from the same initial
// weights and for as many epochs, and tests it on the same images.
type baseline func(ctx context.Context, s *simulation, c *charter.Charter, scratch string) (model.Metrics, error)

var baselines = map[string]baseline{"pooled": pooled, "alone": alone, "dense": dense}

func pooled(ctx context.Context, s *simulation, c *charter.Charter, _ string) (model.Metrics, error) {
	return s.trainApart(ctx, "pooled", c, []*data.Source{s.source})
}

func alone(ctx context.Context, s *simulation, c *charter.Charter, _ string) (model.Metrics, error) {
	return s.trainApart(ctx, "alone", c, s.shares)
}

func dense(ctx context.Context, s *simulation, c *charter.Charter, scratch string) (model.Metrics, error) {
	settings := s.Settings
	settings.Exchange.Density = 1
	run, err := s.federate(ctx, "dense", scratch, settings)
	if err != nil {
		return model.Metrics{}, err
	}
	return s.test(ctx, run.model)
}

// trainApart trains one model on each source, and returns the mean of their metrics.
func (s *simulation) trainApart(ctx context.Context, name string, c *charter.Charter, sources []*data.Source) (model.Metrics, error) {
	var counts []int
	for _, source := range sources {
		counts = append(counts, source.Train.Len())
	}
	progress := s.watcher.track(name, c.Rounds, counts)
	metrics := make([]model.Metrics, len(sources))
	group, ctx := errgroup.WithContext(ctx)
	for i, source := range sources {
		group.Go(func() error {
			m, err := c.Start(s.Settings.InitFiles()...)
			if err != nil {
				return err
			}
			if err := c.TrainApart(ctx, m, siteName(i), source, func(round int, done float64) { progress(i, round, done) }, nil); err != nil {
				return err
			}
			metrics[i], err = s.test(ctx, m)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return model.Metrics{}, err
	}
	return model.MeanMetrics(metrics), nil
}
