package node

import (
	"context"
	"slices"

	"consilium/aggregate"
	"consilium/model/metrics"
	"consilium/node/internal/home"
	"consilium/node/task"
	"consilium/node/task/tasks"
)

// statement is what the site publishes after the test: its own result, if its admin has agreed and the
// rules allow it. A site that only validates keeps that result either way.
func (n *Node) statement(ctx context.Context, work aggregate.Work) ([]byte, error) {
	publishes := work.MayPublish && n.home.Settings.PublishSiteResults
	if !publishes && !n.validates {
		return nil, nil
	}
	if n.validates {
		_, entries, err := n.site.Entries(ctx)
		if err != nil {
			return nil, err
		}
		if slices.ContainsFunc(entries, func(e aggregate.Entry) bool { return e.Summed(n.home.Self.Name) }) {
			n.note("%s was in this study's sums before its role became validate, so its images are no external test.", n.home.Self.Name)
			return nil, nil
		}
	}
	chosen, err := n.chosen(ctx, work)
	if err != nil {
		return nil, err
	}
	t := tasks.Exact(n.home.Founding)
	scores, err := task.ScoreAlone(ctx, t, n.learner, chosen)
	if err != nil {
		return nil, err
	}
	encoded := scores.Encode()
	if err := n.home.KeepOwn(home.Own{Height: work.Height, Scores: encoded}); err != nil || !publishes {
		return nil, err
	}
	if r := task.ReadSiteScores(t, encoded); r == nil || r.Count < metrics.LeastPatients || r.Patients != nil && *r.Patients < metrics.LeastPatients {
		n.note("%s keeps its result to itself, as one of fewer than %d patients would show theirs.", n.home.Self.Name, metrics.LeastPatients)
		return nil, nil
	}
	return encoded, nil
}
