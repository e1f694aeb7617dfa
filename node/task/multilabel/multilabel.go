// Package multilabel is the task of a classifier's network with one output for each finding, of which an image may have any.
// It trains as package classify does, and has its own scores and closing steps.
package multilabel

import (
	"context"

	"consilium/model/head"
	"consilium/model/metrics"
	"consilium/node/charter"
	"consilium/node/task"
	"consilium/node/task/classify"
	"consilium/node/task/score"
)

// Of makes this task's entry in the list from the classifier's, whose models and keys it has.
func Of(classifier task.Kind) task.Kind {
	classifier.Task, classifier.New = charter.Multilabel, New
	return classifier
}

type detector struct {
	classify.Task
	rules *charter.Charter
}

// New returns the task under a charter.
func New(rules *charter.Charter) task.Task { return detector{classify.NewTask(rules), rules} }

func (d detector) Schema() score.Schema {
	return score.OfFindings(d.rules.Classes, d.rules.Explain.Probe)
}

func (d detector) Finishing() head.Settings {
	s := d.Task.Finishing()
	s.Multilabel = true
	return s
}

func (d detector) Steps() task.Steps {
	steps := task.Finish(d.Finishing())
	if d.rules.Private() {
		return steps
	}
	return steps.WithFindingsResult(len(d.rules.Classes))
}

func (d detector) Open(site task.Site) (task.Learner, error) {
	l, err := d.Task.Open(site)
	if err != nil {
		return nil, err
	}
	return d.extend(l.(*classify.Learner), site), nil
}

func (d detector) TrainLocally(ctx context.Context, site task.Site, progress task.Progress) (task.Model, error) {
	return d.TrainAs(ctx, d, d.extend, site, progress)
}

func (d detector) Test(ctx context.Context, m task.Model, site task.Site) (metrics.Result, metrics.Tally, error) {
	detections, err := d.Tested(m, site).Detections(ctx, site.Images.Test)
	if err != nil {
		return metrics.Result{}, metrics.Tally{}, err
	}
	return detections.Result(), metrics.Tally{}, nil
}
