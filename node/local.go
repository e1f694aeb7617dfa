package node

import (
	"context"
	"errors"
	"io"

	"consilium/model/external"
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
	if !h.Trains() {
		return nil, task.ErrNoTraining
	}
	t := tasks.For(h.Founding)
	site, release, err := localSite(ctx, h, t, read)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, release()) }()
	m, err := t.TrainLocally(ctx, site, task.Progress{Finished: func(round int, loss float64) { progress(round, h.Founding.Rounds, loss) }})
	if err != nil && site.Trainer != nil && ctx.Err() == nil {
		return nil, site.Trainer.Fail(err)
	} else if err != nil {
		return nil, err
	}
	studies, err := h.Lineage()
	if err == nil && site.Images != nil {
		err = h.RememberUse(site.Images)
	}
	if err != nil {
		return nil, err
	}
	if err := studies.Save(w, m.Save); err != nil || site.Images != nil && site.Images.Test.Len() == 0 {
		return nil, err
	}
	scores, _, err := t.Test(ctx, m, site)
	if scores.Count == 0 {
		return nil, err
	}
	return &scores.Metrics, err
}

// localSite reads the home's images, or starts a trainer beside any that its node runs.
func localSite(ctx context.Context, h *home.Home, t task.Task, read func(admin.Images)) (site task.Site, release func() error, err error) {
	delegator, delegates := t.(task.Delegator)
	if !delegates {
		images, err := h.RequireImages(ctx, task.Spec(h.Founding))
		if err != nil {
			return site, nil, err
		}
		read(home.DescribeImages(images))
		if site = h.TaskSite(images); h.Offloads() {
			return withDevice(ctx, h, site)
		}
		return site, images.Close, nil
	}
	start, err := h.StartingModel()
	if err != nil {
		return site, nil, err
	}
	site = h.TaskSite(nil)
	site.Trainer = delegator.Supervise(h.Program(), start, nil)
	if err := site.Trainer.Await(ctx); err != nil {
		site.Trainer.Close()
		return site, nil, err
	}
	return site, func() error { site.Trainer.Close(); return nil }, nil
}

// withDevice fails with a trainer that cannot start, since someone is there to mend it.
func withDevice(ctx context.Context, h *home.Home, site task.Site) (_ task.Site, release func() error, err error) {
	site.Device = h.SuperviseDevice(nil)
	release = func() error { site.Device.Close(); return site.Images.Close() }
	if err := site.Device.Await(ctx); err != nil && !site.Device.Health().Unused {
		return site, nil, errors.Join(err, release())
	}
	return site, release, nil
}

// Trainer is the program that runs a site's external model.
func Trainer(place Place) (external.Program, error) {
	h, err := place.read()
	if err != nil {
		return external.Program{}, err
	}
	return h.Program(), nil
}
