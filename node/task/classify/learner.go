package classify

import (
	"context"
	"errors"
	"time"

	"consilium/aggregate"
	"consilium/model"
	"consilium/model/data"
	"consilium/model/head"
	"consilium/model/metrics"
	"consilium/model/privacy"
	"consilium/node/charter"
	"consilium/node/task"
	"consilium/node/task/score"
	"consilium/xai"
)

type learner struct {
	rules   *charter.Charter
	model   *model.Model
	trainer *model.Trainer // nil for a model that is evaluated as it is
	images  *data.Source
	plan    *privacy.Plan
	seed    uint64
	encoded [2]encoded // of the training and the validation images
	// stale says that the cache may hold the features of images that have been withdrawn.
	stale bool
}

var _ interface {
	task.Corrector
	task.Heir
	task.HeadLearner
	task.Predictor
} = (*learner)(nil)

func (c classifier) newLearner(m *model.Model, site task.Site) *learner {
	if evaluated, given := site.Evaluated.(*model.Model); given {
		evaluated.Cache = site.Cache // since several steps score the same images
		return &learner{rules: c.rules, model: evaluated, images: site.Images, plan: site.Plan}
	}
	training := task.Training(c.rules, site.Name, site.Plan)
	l := &learner{rules: c.rules, model: m, trainer: model.NewTrainer(m, site.Images.Train, training), images: site.Images, plan: site.Plan, seed: training.Seed}
	if l.trainer.Device = site.Device.Within(task.LongestSilence(c.rules)); c.frozen() {
		m.Cache, l.stale = site.Cache, site.OwnsCache
	}
	return l
}

func (l *learner) TrainCount() int { return l.images.Train.Len() }

func (l *learner) Reseed(secret uint64) { l.trainer.Reseed(secret) }

func (l *learner) Correct(drift []float32) { l.trainer.Correct(drift) }

func (l *learner) Optimiser() *model.Optimiser { return l.trainer.Optimiser() }

func (l *learner) Inherit(old task.Learner) {
	if old, ok := old.(*learner); ok {
		l.trainer.Inherit(old.trainer)
	}
}

func (l *learner) Train(ctx context.Context, work aggregate.Work, deadline time.Time, progress func(float64)) (task.Trained, error) {
	if err := l.model.SetState(work.Weights); err != nil {
		return task.Trained{}, err
	}
	l.trainer.Cuts, l.trainer.Pace.Deadline = work.Cuts, deadline
	loss, err := l.trainer.Round(ctx, work.Round+1, progress)
	trained, _ := l.model.SwapState(work.Weights) // it took them above
	return task.Trained{Weights: trained, Loss: &loss, Cut: l.trainer.Pace.Done() < 1}, err
}

// become makes the learner's model the candidate, as finished so far.
func (l *learner) become(c task.Candidate) error {
	if l.trainer == nil {
		return nil
	}
	if err := l.model.SetState(c.Weights); err != nil {
		return err
	}
	findings, err := head.Decode(c.Findings)
	l.model.Finish(findings)
	return err
}

func (l *learner) PredictTest(ctx context.Context, c task.Candidate) (metrics.Predictions, error) {
	if err := l.become(c); err != nil {
		return metrics.Predictions{}, err
	}
	return l.model.Predictions(ctx, l.images.Test)
}

func (l *learner) Score(ctx context.Context, c task.Candidate, phase task.Phase) (e score.Evaluation, err error) {
	if _, err := l.Become(c); err != nil {
		return e, err
	}
	switch {
	case phase.Probes():
		e, err = l.validate(ctx)
	case l.plan != nil:
	case phase == task.ClosingTest:
		_, e.Tally, err = l.model.Evaluate(ctx, l.images.Test)
	default:
		_, e.Tally, err = l.model.Evaluate(ctx, l.images.Validation)
	}
	if l.plan == nil || err != nil {
		return e, err
	}
	noised, err := l.scorePrivately(ctx, phase)
	noised.Local = e.Local
	return noised, err
}

// validate is exact. Under privacy it serves only the local evaluation.
func (l *learner) validate(ctx context.Context) (e score.Evaluation, err error) {
	e.Local = new(score.Local)
	if e.Local.Validation, e.Tally, err = l.model.Evaluate(ctx, l.images.Validation); err == nil {
		err = e.Probe(ctx, l.model, l.images.Validation, l.rules.Explain.Probe, l.seed, l.rules.Explain.Method)
	}
	return e, err
}

// scorePrivately spends what the plan sets aside for one such phase.
func (l *learner) scorePrivately(ctx context.Context, phase task.Phase) (e score.Evaluation, err error) {
	switch validation, test := l.plan.Closing(); phase {
	case task.ClosingTest:
		e.Tally, err = l.model.TestPrivately(ctx, l.images.Test, test)
	case task.ClosingValidation:
		e.Tally, err = l.model.ValidatePrivately(ctx, l.images.Validation, validation)
	case task.RoundValidation:
		if e.Tally, err = l.model.ValidatePrivately(ctx, l.images.Validation, l.plan.Validation()); err == nil {
			e.Explained, err = xai.ProbePrivately(ctx, l.model, l.images.Validation, l.plan.Probe(l.rules.Explain.Probe), l.rules.Explain.Method)
		}
	default:
		err = errors.New("the privacy budget has nothing for a comparison")
	}
	return e, err
}
