// Package classify is the task of package model's networks, which name an image's class.
package classify

import (
	"context"
	"fmt"
	"time"

	"consilium/model"
	"consilium/model/data"
	"consilium/model/metrics"
	"consilium/model/privacy"
	"consilium/node/charter"
	"consilium/node/task"
	"consilium/node/task/score"
)

type classifier struct{ rules *charter.Charter }

var _ interface {
	task.ImageReader
	task.Explainer
	task.Restorer
	task.Finisher
	task.MemoryChecker
	task.Offloader
} = classifier{}

// New returns the task under a charter.
func New(rules *charter.Charter) task.Task { return classifier{rules} }

func (c classifier) Schema() score.Schema {
	return score.Schema{Classes: c.rules.Classes, Probe: c.rules.Explain.Probe, Objective: score.MacroF1(c.rules.Classes)}
}

func (c classifier) Tensors() ([]model.Tensor, error) { return task.Spec(c.rules).Tensors() }

func (c classifier) Start(files ...string) (task.Model, error) { return c.start(files) }

func (c classifier) start(files []string) (*model.Model, error) {
	if len(files) != len(c.rules.Pretrained()) {
		return nil, task.ErrOnlyHash
	}
	m, err := c.untrained()
	if err == nil && len(files) > 0 {
		err = m.Adopt(files...)
	}
	return m, err
}

func (c classifier) untrained() (*model.Model, error) {
	return model.New(task.Spec(c.rules), uint64(c.rules.Seed))
}

func (classifier) Load(path string) (task.Model, error) { return model.Load(path) }

func (classifier) Classifier(m task.Model) (*model.Model, error) { return m.(*model.Model), nil }

func (c classifier) Restore(state []float32, threshold *float64) (task.Model, error) {
	m, err := c.untrained()
	if err == nil {
		err = m.SetState(state)
	}
	if err != nil {
		return nil, err
	}
	if p := c.rules.Privacy; c.rules.Private() {
		m.StatePrivacy(p.Epsilon, p.Delta, p.Protects())
	}
	if threshold != nil {
		m.SetThreshold(*threshold)
	}
	return m, nil
}

func (c classifier) Open(site task.Site) (task.Learner, error) {
	m, err := c.untrained()
	if err != nil {
		return nil, err
	}
	return c.newLearner(m, site), nil
}

func (c classifier) TrainLocally(ctx context.Context, site task.Site, progress task.Progress) (task.Model, error) {
	return c.TrainAs(ctx, c, func(l *Learner, _ task.Site) task.Learner { return l }, site, progress)
}

func (c classifier) Test(ctx context.Context, m task.Model, site task.Site) (metrics.Result, metrics.Tally, error) {
	p, err := c.Tested(m, site).Predictions(ctx, site.Images.Test)
	if err != nil {
		return metrics.Result{}, metrics.Tally{}, err
	}
	result, tally := p.Result()
	return result, tally, nil
}

func (c classifier) Offloads() string {
	switch {
	case c.frozen():
		return "encodes the training images"
	case c.rules.Private():
		return "takes no training step: under privacy the node trains, since it cannot see whether another program clips and noises its gradients"
	}
	return "takes the training steps"
}

func (c classifier) CheckMemory(train *data.Set, most, sites int) error {
	training, exchange := model.Training{Batch: c.rules.Train.Batch}, c.rules.Exchange
	if c.rules.Private() {
		training.Privacy = new(privacy.Plan)
	}
	load := model.Workload{
		Batch: min(training.ImagesAtOnce(train), most), Sites: sites, Private: c.rules.Private(), ErrorReset: exchange.Codec.Resets(exchange.Density),
	}
	if exchange.Density >= 1 {
		load.Uncompressed = c.rules.UpdatesReceived(sites)
	}
	return task.Spec(c.rules).CheckMemory(load)
}

func (c classifier) Time(ctx context.Context, site task.Site, sample *data.Set) (task.Timing, error) {
	m, err := c.untrained()
	if err != nil {
		return task.Timing{}, err
	}
	if c.frozen() {
		encoding, err := task.Extrapolate(site.Images.Train.Len(), sample.Len(), func() error { _, err := m.Features(ctx, sample, ""); return err })
		return task.Timing{Round: encoding, Uncut: encoding, Summary: fmt.Sprintf("encoding the images, once, takes about %v here", encoding)}, err
	}
	training := task.Training(c.rules, site.Name, task.LocalPlan(c.rules, sample))
	training.Schedule = "" // the others end a round with a few batches' work, which does not grow with the images
	if training.Epochs = 1; training.Privacy != nil {
		training.Privacy.Size = sample.Patients()
	}
	trainer := model.NewTrainer(m, sample, training)
	// Scoring an image costs about a third of training on one.
	scoring := site.Images.Validation.Len() / 3
	work := c.rules.Train.Epochs*site.Images.Train.Len() + scoring
	round, err := task.Extrapolate(work, sample.Len(), func() error { _, err := trainer.Round(ctx, 1, nil); return err })
	uncut := time.Duration(float64(round) * float64(scoring) / float64(work))
	return task.Timing{Round: round, Uncut: uncut, Summary: fmt.Sprintf("a round takes about %v here", round)}, err
}
