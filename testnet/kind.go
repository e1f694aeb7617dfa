package testnet

import (
	"context"

	"consilium/model"
	"consilium/model/data"
	"consilium/node"
	"consilium/node/charter"
)

// everyone stands for all sites' data in one place.
const everyone = -1

// A kind is what a simulation does in its own way for each kind of model.
type kind interface {
	// furnish puts in a site's new home whatever the site needs there, and returns its settings for that.
	furnish(site int, home string) (node.Settings, error)
	load(path string) (charter.Shared, error)
	// test scores a model on all sites' test images at once. The sites' own secure sum has the same counts, but only a binned AUC.
	test(ctx context.Context, m charter.Shared) (model.Metrics, model.Tally, error)
	// trainApart trains from the charter's start on the data of one site, or of everyone.
	trainApart(ctx context.Context, c *charter.Charter, site int, progress func(round int, done float64)) (charter.Shared, error)
	writeHeatmaps(ctx context.Context, dir string, m charter.Shared) error
}

// classifier is the kind of package model's networks.
type classifier struct{ *simulation }

func (classifier) furnish(int, string) (node.Settings, error) { return node.Settings{}, nil }

func (classifier) load(path string) (charter.Shared, error) { return model.Load(path) }

func (k classifier) test(ctx context.Context, m charter.Shared) (model.Metrics, model.Tally, error) {
	return m.(*model.Model).Evaluate(ctx, k.source.Test)
}

func (k classifier) trainApart(ctx context.Context, c *charter.Charter, site int, progress func(int, float64)) (charter.Shared, error) {
	m, err := c.Start(k.Settings.InitFiles()...)
	if err != nil {
		return nil, err
	}
	return m, c.TrainApart(ctx, m, siteName(max(0, site)), k.share(site), progress, nil)
}

func (k classifier) writeHeatmaps(_ context.Context, dir string, m charter.Shared) error {
	return k.drawHeatmaps(dir, m.(*model.Model))
}

// share is nil where only trainers can read the data.
func (s *simulation) share(site int) *data.Source {
	if site == everyone || s.shares == nil {
		return s.source
	}
	return s.shares[site]
}

// imagesFor is what a site's node is given. A trainer reads its own.
func (s *simulation) imagesFor(site int) *data.Source {
	if s.Settings.HasTrainer() {
		return nil
	}
	return s.shares[site]
}
