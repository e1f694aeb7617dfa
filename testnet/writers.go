package testnet

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"

	"consilium/model"
	"consilium/model/report"
	"consilium/node"
	"consilium/node/charter"
)

// writers is the kind whose model drafts reports.
type writers struct {
	*simulation
	// start keeps the frozen weights in memory, once for all sites.
	start *report.Model
}

func (o Options) checkWriter() error {
	switch {
	case o.Settings.Drafts() && o.Data == "":
		return errors.New(`the synthetic images have no reports; add --data with a manifest that has a column "report"`)
	case !o.Settings.Drafts() && o.Cache != "":
		return fmt.Errorf("--cache keeps the features of %s, and %s has none; leave it out", report.Name, o.Settings.Model.Name)
	}
	return nil
}

func (s *simulation) prepareWriters() (err error) {
	k := &writers{simulation: s}
	if k.start, err = s.Settings.StartWriter(s.classes, s.Settings.InitFiles()...); err != nil {
		return err
	}
	if k.start.Count(s.source.Train).Reports == 0 {
		return fmt.Errorf(`%s has no report to learn from; give --data a manifest that has a column "report"`, s.Data)
	}
	s.kind, s.source.Warnings = k, append(s.source.Warnings, k.start.Warnings(s.source.Train)...)
	if s.Cache != "" {
		s.Cache, err = filepath.Abs(s.Cache)
	}
	return err
}

func (k *writers) furnish(int, string) (node.Settings, error) {
	return node.Settings{Features: k.Cache}, nil
}

func (*writers) load(path string) (charter.Shared, error) { return report.Load(path) }

func (k *writers) test(ctx context.Context, m charter.Shared) (model.Metrics, model.Tally, error) {
	writer := m.(*report.Model)
	writer.Cache = k.Cache
	scored, err := writer.Evaluate(ctx, k.source.Test, k.Settings.Scoring(false))
	return scored.WithReports(), scored.Tally, err
}

func (k *writers) trainApart(ctx context.Context, c *charter.Charter, site int, progress func(int, float64)) (charter.Shared, error) {
	m, err := c.StartWriter(c.Classes, k.Settings.InitFiles()...)
	if err != nil {
		return nil, err
	}
	m.Cache = k.Cache
	return m, c.TrainWriterApart(ctx, m, siteName(max(0, site)), k.share(site), progress, nil)
}

func (k *writers) writeHeatmaps(_ context.Context, dir string, m charter.Shared) error {
	classifier, err := m.(*report.Model).Classifier()
	if err != nil {
		return err
	}
	return k.drawHeatmaps(dir, classifier)
}
