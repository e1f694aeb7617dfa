package multilabel

import (
	"context"
	"errors"

	"consilium/model/metrics"
	"consilium/model/privacy"
	"consilium/node/charter"
	"consilium/node/task"
	"consilium/node/task/classify"
	"consilium/node/task/score"
	"consilium/xai"
)

type learner struct {
	*classify.Learner
	rules *charter.Charter
	site  task.Site
}

var _ task.Detector = learner{}

func (d detector) extend(l *classify.Learner, site task.Site) task.Learner {
	return learner{l, d.rules, site}
}

func (l learner) Inherit(old task.Learner) {
	if old, ok := old.(learner); ok {
		l.Learner.Inherit(old.Learner)
	}
}

func (l learner) DetectTest(ctx context.Context, c task.Candidate) (metrics.Detections, error) {
	m, err := l.Become(c)
	if err != nil {
		return metrics.Detections{}, err
	}
	return m.Detections(ctx, l.site.Images.Test)
}

func (l learner) Score(ctx context.Context, c task.Candidate, phase task.Phase) (e score.Evaluation, err error) {
	set, plan, explain := l.site.Images.Validation, l.site.Plan, l.rules.Explain
	if phase == task.ClosingTest {
		set = l.site.Images.Test
	}
	m, err := l.Become(c)
	if err != nil {
		return e, err
	}
	detections, err := m.Detections(ctx, set)
	if err != nil {
		return e, err
	}
	exact, tallies := detections.Measure()
	if e.Extra = tallies.Lanes(); phase.Probes() {
		e.Local = &score.Local{Validation: exact}
		err = e.Probe(ctx, m, set, explain.Probe, task.Training(l.rules, l.site.Name, nil).Seed, explain.Method)
	}
	if plan == nil || err != nil {
		return e, err
	}
	// Under privacy, the exact scores serve only the local evaluation.
	e = score.Evaluation{Local: e.Local}
	noise, test := plan.Closing()
	switch phase {
	case task.ClosingValidation:
	case task.ClosingTest:
		noise = test
	case task.RoundValidation:
		noise = plan.Validation()
		e.Explained, err = xai.ProbePrivately(ctx, m, set, plan.Probe(explain.Probe), explain.Method)
	default:
		return e, errors.New("the privacy budget has nothing for a comparison")
	}
	e.Extra = detections.Private(noise, privacy.Random()).Lanes()
	return e, err
}
