package node

import (
	"context"
	"errors"
	"io"

	"consilium/model/metrics"
	"consilium/node/admin"
	"consilium/node/internal/home"
	"consilium/node/task"
	"consilium/node/task/tasks"
)

// TrainLocally trains the charter's model on a home's images alone, for the charter's rounds, and writes it.
// The metrics are of the site's test images, and nil if it has none.
func TrainLocally(ctx context.Context, place Place, w io.Writer, read func(admin.Images), progress func(round, rounds int, loss float64)) (_ *metrics.Metrics, err error) {
	h, err := place.read()
	if err != nil {
		return nil, err
	}
	images, err := h.RequireImages(ctx, task.Spec(h.Founding))
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, images.Close()) }()
	read(home.DescribeImages(images))
	t, site := tasks.For(h.Founding), h.TaskSite(images)
	m, err := t.TrainLocally(ctx, site, task.Progress{Finished: func(round int, loss float64) { progress(round, h.Founding.Rounds, loss) }})
	if err != nil {
		return nil, err
	}
	studies, err := h.Lineage()
	if err := errors.Join(err, h.RememberUse(images)); err != nil {
		return nil, err
	}
	if err := studies.Save(w, m.Save); err != nil || images.Test.Len() == 0 {
		return nil, err
	}
	scores, _, err := t.Test(ctx, m, site)
	return &scores.Metrics, err
}
