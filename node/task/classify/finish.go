package classify

import (
	"context"

	"consilium/aggregate"
	"consilium/model"
	"consilium/model/head"
	"consilium/node/task"
)

// frozen reports whether the head is fitted on a pretrained encoder's features, and so no round trains.
// A charter of protocol 1 agreed on rounds, and on a privacy budget for them.
func (c classifier) frozen() bool {
	return c.rules.Protocol != 1 && c.rules.Model.Init != "" && task.Spec(c.rules).OnlyHeadTrains()
}

func (c classifier) Finishing() head.Settings {
	rule, _ := head.ParseRule(c.rules.Decision.Rule) // the charter has been checked
	s := head.Settings{Classes: c.rules.Classes, Width: task.Spec(c.rules).Width(), Trained: !c.frozen(), Adjusted: !c.rules.Private(), Rule: rule}
	if c.rules.Private() {
		budget := task.Budget(&c.rules.Settings, max(1, len(c.rules.Members)))
		s.Privacy = &head.Privacy{Descents: c.rules.Rounds, Noise: budget.Noise}
		s.Privacy.Scores, s.Privacy.Head = budget.Finishing(s.Trained)
	}
	return s
}

func (c classifier) Steps() task.Steps {
	steps := task.Finish(c.Finishing())
	if c.rules.Private() {
		return steps
	}
	return steps.WithResult(len(c.rules.Classes))
}

func (classifier) Finish(m task.Model, f *head.Findings) { m.(*model.Model).Finish(f) }

// encoded is what one checkpoint made of a set. Several steps read it.
type encoded struct {
	state aggregate.Hash
	cases *head.Cases
}

func (l *learner) Cases(ctx context.Context, c task.Candidate, validation bool, progress func(float64)) (head.Cases, error) {
	kept, encode := &l.encoded[0], func() (head.Cases, error) { return l.trainer.Cases(ctx, progress) }
	if validation { // never on a device, as the calibration must suit the node's own arithmetic
		kept, encode = &l.encoded[1], func() (head.Cases, error) { return l.model.Cases(ctx, l.images.Validation, nil) }
	}
	if kept.cases != nil && kept.state == c.State {
		return *kept.cases, nil
	}
	if err := l.model.SetState(c.Weights); err != nil {
		return head.Cases{}, err
	}
	if l.stale {
		if err := l.model.PruneFeatures(ctx, l.model.Cache, l.images.All); err != nil {
			return head.Cases{}, err
		}
		l.stale = false
	}
	cases, err := encode()
	if err == nil {
		*kept = encoded{c.State, &cases}
	}
	return cases, err
}
