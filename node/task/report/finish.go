package report

import (
	"context"

	"consilium/model/head"
	"consilium/model/report"
	"consilium/node/task"
)

// Under privacy the head takes so many steps, on this share of what the budget has for finishing.
const descents, headShare = 20, 0.5

func (g generator) Finishing() head.Settings {
	spec, _ := g.spec() // the charter has been checked
	s := spec.Finishing()
	if g.rules.Private() {
		budget := task.Budget(&g.rules.Settings, max(1, len(g.rules.Members)))
		share, _ := budget.Finishing(true)
		s.Privacy = &head.Privacy{Scores: (1 - headShare) * share, Head: headShare * share, Descents: descents, Noise: budget.Noise}
	}
	return s
}

func (g generator) Steps() task.Steps { return task.TrainAndFit(g.Finishing()) }

func (generator) Finish(m task.Model, f *head.Findings) { m.(*report.Model).Finish(f) }

// Cases are the same for every checkpoint, as the encoder is frozen.
func (l *learner) Cases(ctx context.Context, _ task.Candidate, validation bool, progress func(float64)) (head.Cases, error) {
	set := l.images.Train
	if validation {
		set = l.images.Validation
	}
	if cases, kept := l.cases[set]; kept {
		return cases, nil
	}
	cases, err := l.model.Cases(ctx, set, progress)
	if err == nil {
		l.cases[set] = cases
	}
	return cases, err
}

// become makes the learner's model the candidate, as finished so far.
func (l *learner) become(c task.Candidate) error {
	if err := l.model.SetState(c.Weights); err != nil {
		return err
	}
	findings, err := head.Decode(c.Findings)
	l.model.Finish(findings)
	return err
}
