package report

import (
	"context"

	"consilium/model/data"
	"consilium/model/metrics"
	"consilium/model/privacy"
	"consilium/node/task"
	"consilium/node/task/score"
	"consilium/xai"
)

// scorePrivately spends what the plan sets aside for one such phase, on the class head. No score of a draft leaves the site.
func (l *learner) scorePrivately(ctx context.Context, set *data.Set, outcomes []metrics.Outcome, phase task.Phase) (e score.Evaluation, err error) {
	rules := l.task.rules
	noise, test := l.plan.Closing()
	switch phase {
	case task.Comparison: // as in a round with no heat maps
		return l.task.Schema().Empty(), nil
	case task.ClosingTest:
		e.Tally = metrics.PrivateTest(outcomes, set.Units(), len(rules.Classes), test, privacy.Random())
		return e, nil
	case task.RoundValidation:
		noise = l.plan.Validation()
		classifier, err := l.model.Classifier()
		if err == nil {
			e.Explained, err = xai.ProbePrivately(ctx, classifier, set, l.plan.Probe(rules.Explain.Probe), rules.Explain.Method)
		}
		if err != nil {
			return e, err
		}
	}
	e.Tally = metrics.PrivateValidation(outcomes, set.Units(), len(rules.Classes), noise, privacy.Random())
	return e, nil
}
