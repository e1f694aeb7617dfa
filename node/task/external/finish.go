package external

import (
	"context"

	"consilium/model/external"
	"consilium/model/head"
	"consilium/node/task"
)

func (d delegator) Finishing() head.Settings {
	rule, _ := head.ParseRule(d.rules.Decision.Rule) // the charter has been checked
	return head.Settings{Classes: d.rules.Classes, Trained: true, Rule: rule}
}

// Steps calibrate only if asked to, since it is the trainer's own program that must then apply what they find.
func (d delegator) Steps() task.Steps {
	if d.rules.Decision.Rule == "" {
		return task.TrainAndTest()
	}
	return task.Finish(d.Finishing())
}

func (delegator) Finish(m task.Model, f *head.Findings) {
	m.(*external.Model).Finish = external.NewFinish(f)
}

// Cases asks the trainer once for all the steps.
func (l *learner) Cases(ctx context.Context, c task.Candidate, _ bool, _ func(float64)) (head.Cases, error) {
	if l.trainer == nil {
		return head.Cases{}, errNoTrainer
	}
	if of := (casesOf{c.State, l.trainer.Health().Starts, true}); l.casesOf != of {
		scores, err := l.trainer.Score(ctx, c.Weights, l.scoring(task.Comparison))
		if err != nil {
			return head.Cases{}, err
		}
		l.cases, l.casesOf = scores.Cases(), of
	}
	return l.cases, nil
}
