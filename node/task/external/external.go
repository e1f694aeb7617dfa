// Package external is the task whose model and data are held by each site's own program, its trainer.
package external

import (
	"context"
	"errors"
	"slices"

	"consilium/model"
	"consilium/model/external"
	"consilium/model/metrics"
	"consilium/node/charter"
	"consilium/node/task"
)

type delegator struct{ rules *charter.Charter }

var _ interface {
	task.Delegator
	task.Finisher
} = delegator{}

// New returns the task under a charter.
func New(rules *charter.Charter) task.Task { return delegator{rules} }

// Tensors gives all as one, since only the model's file tells them apart.
func (d delegator) Tensors() ([]model.Tensor, error) {
	return []model.Tensor{{Len: d.rules.External.Values}}, nil
}

func (d delegator) Start(files ...string) (task.Model, error) {
	if len(files) != 1 {
		return nil, task.ErrOnlyHash
	}
	m, err := external.Load(files[0])
	if c := d.rules; err == nil && (len(m.State()) != c.External.Values || len(m.ClassNames()) != len(c.Classes) || m.Multilabel != d.multilabel() || !slices.Equal(m.NamedMeans(), means(c.External))) {
		return nil, errors.New("the charter's classes or its [external] table do not describe the file in model.init; write it again with 'consilium charter new'")
	}
	return m, err
}

func (delegator) Load(path string) (task.Model, error) { return external.Load(path) }

func (delegator) Supervise(program external.Program, start task.Model, printed func(string)) *external.Supervisor {
	return external.Supervise(program, start.(*external.Model), printed)
}

func (d delegator) Open(site task.Site) (task.Learner, error) {
	if d.multilabel() {
		return findingsLearner{newLearner(d.rules, site)}, nil
	}
	return newLearner(d.rules, site), nil
}

func (d delegator) TrainLocally(ctx context.Context, site task.Site, progress task.Progress) (task.Model, error) {
	files, err := site.Pretrained()
	if err != nil {
		return nil, err
	}
	m, err := d.Start(files...)
	if err != nil {
		return nil, err
	}
	l := newLearner(d.rules.Local(), site)
	if err := task.RunRounds(ctx, d.rules, d.Schema().Objective, l, m, progress); err != nil {
		return nil, err
	}
	return m, task.FinishLocally(ctx, d, l, m, progress)
}

func (d delegator) Test(ctx context.Context, m task.Model, site task.Site) (metrics.Result, metrics.Tally, error) {
	scores, err := site.Trainer.Score(ctx, m.State(), external.Scoring{Split: external.Test, Method: d.rules.Explain.Method})
	scores = scores.Finished(m.(*external.Model).Finish, d.rules.Classes)
	if scores.Detections != nil {
		return scores.WithMeans(scores.Detections.Result()), scores.Tally, err
	}
	result, _ := scores.Predictions(d.rules.Classes).Result()
	return scores.WithMeans(result), scores.Tally, err
}
