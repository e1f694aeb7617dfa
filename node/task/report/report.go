// Package report is the task of the report generator: a frozen encoder, a class head, and a decoder that drafts reports.
package report

import (
	"context"
	"fmt"
	"image"

	"consilium/model"
	"consilium/model/data"
	"consilium/model/metrics"
	"consilium/model/report"
	"consilium/node/charter"
	"consilium/node/task"
)

type generator struct{ rules *charter.Charter }

var _ interface {
	task.ImageReader
	task.Explainer
	task.Drafter
	task.Limited
	task.Finisher
} = generator{}

// New returns the task under a charter.
func New(rules *charter.Charter) task.Task { return generator{rules} }

func (generator) Limits() string {
	return "This model drafts reports. It can miss findings, invent them, and recite passages of the reports that it trained on."
}

func (g generator) Tensors() ([]model.Tensor, error) {
	spec, err := g.spec()
	if err != nil {
		return nil, err
	}
	return spec.Tensors()
}

func (g generator) Start(files ...string) (task.Model, error) { return g.start(files) }

func (g generator) start(files []string) (*report.Model, error) {
	spec, err := g.spec()
	if err != nil {
		return nil, err
	}
	m, err := report.New(spec, uint64(g.rules.Seed), files...)
	if err != nil {
		return nil, err
	}
	if p := g.rules.Privacy; g.rules.Private() {
		m.StatePrivacy(p.Epsilon, p.Delta, p.Protects())
	}
	m.Unmasked = g.rules.Report.Mask == ""
	return m, nil
}

func (generator) Load(path string) (task.Model, error) { return report.Load(path) }

func (generator) Classifier(m task.Model) (*model.Model, error) {
	return m.(*report.Model).Classifier()
}

func (g generator) Draft(ctx context.Context, m task.Model, picture image.Image) (string, error) {
	draft, err := m.(*report.Model).DraftPicture(ctx, picture, report.Search{Beams: g.rules.Report.Beams})
	return draft.String(), err
}

func (generator) CheckReports(m task.Model, train *data.Set) (count int, warnings []string) {
	return m.(*report.Model).Count(train).Reports, m.(*report.Model).Warnings(train)
}

func (g generator) Open(site task.Site) (task.Learner, error) { return g.newLearner(site) }

func (g generator) TrainLocally(ctx context.Context, site task.Site, progress task.Progress) (task.Model, error) {
	site, err := task.LocalSite(g.rules, site)
	if err != nil {
		return nil, err
	}
	l, err := generator{g.rules.Local()}.newLearner(site)
	if err != nil {
		return nil, err
	}
	if err := task.RunRounds(ctx, g.rules, g.Schema().Objective, l, l.model, progress); err != nil {
		return nil, err
	}
	return l.model, task.FinishLocally(ctx, g, l, l.model, progress)
}

func (g generator) Test(ctx context.Context, m task.Model, site task.Site) (metrics.Result, metrics.Tally, error) {
	tested := m.(*report.Model)
	tested.Cache = site.Cache
	scored, err := tested.Evaluate(ctx, site.Images.Test, g.scoring(task.ClosingTest))
	if err != nil {
		return metrics.Result{}, metrics.Tally{}, err
	}
	result, tally := scored.Predictions.Result()
	result.Reports = scored.WithReports().Reports
	return result, tally, nil
}

// scoring drafts for a sample of the validation images, and for every test image.
func (g generator) scoring(phase task.Phase) report.Scoring {
	scoring := report.Scoring{Beams: g.rules.Report.Beams, Seed: uint64(g.rules.Seed)}
	if phase != task.ClosingTest {
		scoring.Most = g.rules.Report.Drafts
	}
	return scoring
}

// Time counts the encoding too, which the first round waits for.
func (g generator) Time(ctx context.Context, site task.Site, sample *data.Set) (task.Timing, error) {
	plan := task.LocalPlan(g.rules, sample)
	if plan != nil {
		plan.Size = sample.Patients()
	}
	l, err := g.newLearner(task.Site{Name: site.Name, Images: &data.Source{Train: sample}, Plan: plan, Pretrained: site.Pretrained})
	if err != nil {
		return task.Timing{}, err
	}
	encoding, err := task.Extrapolate(site.Images.All.Len(), sample.Len(), func() error { return l.model.Encode(ctx, sample, nil) })
	if err != nil {
		return task.Timing{}, err
	}
	round, err := task.Extrapolate(site.Images.Train.Len(), sample.Len(), func() error { _, err := l.trainer.Round(ctx, 1, nil); return err })
	summary := fmt.Sprintf("a round takes about %v here, and encoding the images, once, about %v", round, encoding)
	return task.Timing{Round: round + encoding, Uncut: encoding, Summary: summary}, err
}
