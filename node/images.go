package node

import (
	"context"
	"errors"
	"fmt"

	"consilium/model/data"
	"consilium/node/admin"
	"consilium/node/internal/home"
	"consilium/node/internal/query"
	"consilium/node/task"
	"consilium/node/task/tasks"
)

// Images describes the images that the node opened with, for a log: it names no file. It must come before Run.
func (n *Node) Images() admin.Images {
	images := home.DescribeImages(n.images)
	images.Skipped, images.Warnings = n.images.Anonymous()
	return images
}

// Reload reads the images again, beside the rounds, and trains on them from the next round.
// After an error the node goes on with those it has.
func (n *Node) Reload(ctx context.Context) (admin.Images, error) {
	n.reloading.Lock() // so that an earlier reading cannot replace a later one
	defer n.reloading.Unlock()
	if task.Can[task.Delegator](tasks.For(n.home.Founding)) {
		return n.restartTrainer(ctx)
	}
	if err := n.restartDevice(ctx); err != nil {
		return admin.Images{}, err
	}
	images, err := n.site.Reread(ctx)
	if err != nil {
		return admin.Images{}, err
	}
	select {
	case <-ctx.Done():
		return admin.Images{}, errors.Join(ctx.Err(), images.Close())
	case <-n.left:
		return admin.Images{}, errors.Join(query.ErrEnded, images.Close())
	case n.calls <- func() (err error) {
		if n.reloaded != nil {
			err = n.reloaded.Close()
		}
		n.reloaded = images
		return err
	}:
	}
	described := home.DescribeImages(images)
	described.Running = true
	return described, nil
}

// takeReloaded waits for the round's work to end, since that reads the old images.
func (n *Node) takeReloaded() (err error) {
	if n.reloaded == nil || n.work.busy() {
		return nil
	}
	old := n.images
	n.images, n.reloaded = n.reloaded, nil
	if err = n.makeLearner(n.view.Load().Head, n.live.rules); err == nil {
		n.machine.SetWeight(n.weight)
		n.machine.Mended()
		n.live.abstains = ""
		n.note("Took in the images again: %d to train on, where there were %d.", n.images.Train.Len(), old.Train.Len())
	}
	return errors.Join(err, old.Close())
}

// rebuilt is the images, read again in place of those whose cache was damaged.
type rebuilt struct {
	damaged, images *data.Source
	err             error
}

// rebuildsCache mends a cache that has failed some work, once a height. It reports whether the work will then be done again.
func (n *Node) rebuildsCache(ctx context.Context, r result) bool {
	if !errors.Is(r.err, data.ErrCache) || n.home.Settings.Data == "" || n.rebuiltAt == r.work.Height {
		return false
	}
	if n.rebuiltAt = r.work.Height; !n.rebuild.busy() {
		n.note("The cache of decoded images at %s is damaged, and is being rebuilt.", n.home.Self.Name)
		damaged := n.images
		n.rebuild.start(ctx, func(ctx context.Context) rebuilt {
			images, err := n.site.Reread(ctx)
			return rebuilt{damaged, images, err}
		})
	}
	if n.home.Founding.Private() { // a second try would cost a second round of the budget
		return false
	}
	n.retry = &r.work
	return true
}

func (n *Node) takeRebuilt(ctx context.Context, r rebuilt) error {
	switch {
	case r.err != nil:
		r.err = fmt.Errorf("its cache of decoded images is damaged, and cannot be rebuilt: %w", home.ForLog(r.err))
		n.note("At %s, %v.", n.home.Self.Name, r.err)
	case n.images != r.damaged || n.reloaded != nil: // an admin's reload is newer
		_ = r.images.Close() // only read
	default:
		n.reloaded = r.images
	}
	work := n.retry
	if n.retry = nil; work == nil || work.Height != n.view.Load().Head.Height || ctx.Err() != nil {
		return nil //nolint:nilerr // the work is no longer wanted
	}
	if r.err != nil {
		return n.answer(ctx, result{work: *work, err: r.err})
	}
	err := n.takeReloaded()
	if err == nil {
		n.startWork(ctx, *work)
	}
	return err
}
