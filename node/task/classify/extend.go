package classify

import (
	"context"

	"consilium/model"
	"consilium/node/charter"
	"consilium/node/task"
)

// A task that trains the same networks, and scores them in another way, embeds these.
type (
	Task    = classifier
	Learner = learner
)

// NewTask is New for such a task.
func NewTask(rules *charter.Charter) Task { return classifier{rules} }

// Become makes the learner's model the candidate, as finished so far, and returns it.
func (l *learner) Become(c task.Candidate) (*model.Model, error) {
	l.encoded = [2]encoded{} // no fit is under way
	return l.model, l.become(c)
}

// Tested is a model that is about to score a site's images.
func (c classifier) Tested(m task.Model, site task.Site) *model.Model {
	tested := m.(*model.Model)
	if c.frozen() {
		tested.Cache = site.Cache
	}
	return tested
}

// TrainAs is TrainLocally by the objective and the steps of t. extend gives t's learner.
func (c classifier) TrainAs(ctx context.Context, t task.Task, extend func(*Learner, task.Site) task.Learner, site task.Site, progress task.Progress) (task.Model, error) {
	files, err := site.Pretrained()
	if err != nil {
		return nil, err
	}
	m, err := c.start(files)
	if err == nil {
		site, err = task.LocalSite(c.rules, site)
	}
	if err != nil {
		return nil, err
	}
	l := extend(classifier{c.rules.Local()}.newLearner(m, site), site)
	if !c.frozen() {
		if err := task.RunRounds(ctx, c.rules, t.Schema().Objective, l, m, progress); err != nil {
			return nil, err
		}
	}
	return m, task.FinishLocally(ctx, t, l, m, progress)
}
