package external

import (
	"context"
	"slices"

	"consilium/model/external"
	"consilium/model/head"
	"consilium/model/metrics"
	"consilium/node/task"
)

func (d delegator) Finishing() head.Settings {
	rule, _ := head.ParseRule(d.rules.Decision.Rule) // the charter has been checked
	return head.Settings{Classes: d.rules.Classes, Multilabel: d.multilabel(), Trained: true, Rule: rule}
}

// Steps calibrate only if asked to, since it is the trainer's own program that must then apply what they find.
func (d delegator) Steps() task.Steps {
	if len(d.rules.Classes) == 0 {
		return task.TrainAndTest()
	}
	steps := task.Finish(d.Finishing())
	if d.rules.Decision.Rule == "" {
		steps.Closing = slices.DeleteFunc(steps.Closing, task.Step.Fits)
	}
	if d.multilabel() {
		return steps.WithFindingsResult(len(d.rules.Classes))
	}
	return steps.WithResult(len(d.rules.Classes))
}

func (delegator) Finish(m task.Model, f *head.Findings) {
	m.(*external.Model).Finish = external.NewFinish(f)
}

func (l *learner) finish(f *head.Findings) *external.Finish {
	if l.evaluated != nil {
		return l.evaluated.Finish
	}
	return external.NewFinish(f)
}

// closingScores asks the trainer once for all the steps that read a set.
func (l *learner) closingScores(ctx context.Context, c task.Candidate, phase task.Phase) (external.Evaluation, error) {
	if l.trainer == nil {
		return external.Evaluation{}, errNoTrainer
	}
	if of := (scoresOf{c.State, l.trainer.Health().Starts, phase}); l.scoresOf != of {
		scores, err := l.trainer.Score(ctx, c.Weights, l.scoring(phase))
		if err != nil {
			return scores, err
		}
		l.scores, l.scoresOf = scores, of
	}
	return l.scores, nil
}

func (l *learner) Cases(ctx context.Context, c task.Candidate, _ bool, _ func(float64)) (head.Cases, error) {
	scores, err := l.closingScores(ctx, c, task.Comparison)
	return scores.Cases(), err
}

func (l *learner) PredictTest(ctx context.Context, c task.Candidate) (metrics.Predictions, error) {
	findings, err := head.Decode(c.Findings)
	if err != nil {
		return metrics.Predictions{}, err
	}
	scores, err := l.closingScores(ctx, c, task.ClosingTest)
	return scores.Finished(l.finish(findings), l.rules.Classes).Predictions(l.rules.Classes), err
}
