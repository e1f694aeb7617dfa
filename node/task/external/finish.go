package external

import (
	"context"

	"consilium/model/external"
	"consilium/model/head"
	"consilium/node/task"
)

func (d delegator) finishing() head.Settings {
	rule, _ := head.ParseRule(d.rules.Decision.Rule) // the charter has been checked
	return head.Settings{Classes: d.rules.Classes, Trained: true, Rule: rule}
}

// Steps calibrate only if asked to, since it is the trainer's own program that must then apply what they find.
func (d delegator) Steps() task.Steps {
	if d.rules.Decision.Rule == "" {
		return task.TrainAndTest()
	}
	return task.Finish(d.finishing())
}

func (delegator) Finish(m task.Model, encoded []byte) error {
	findings, err := head.Decode(encoded)
	m.(*external.Model).Finish = external.NewFinish(findings)
	return err
}

func (d delegator) Warnings(encoded []byte) []string {
	findings, _ := head.Decode(encoded) // Finish reports what cannot be read
	return d.finishing().Warnings(findings)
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
