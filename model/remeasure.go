package model

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"consilium/model/internal/nn"
)

const (
	// remeasuredBatches are enough, as the federation also averages over its sites.
	remeasuredBatches = 4
	// remeasuredAtOnce spares the node a batch that only its GPU has the memory and the speed for.
	remeasuredAtOnce = 32
)

// statisticsTrail reports whether a round has left BatchNorm's statistics stale, with time to mend them. They are
// running means, some ten steps behind the weights. Under the cosine the last rounds hardly move those, and they catch up.
func (t *Trainer) statisticsTrail() bool {
	s := t.settings
	return cmp.Or(s.Schedule, Schedules[0]) != Schedules[0] && s.Privacy == nil && !t.set.OfCases() && t.Pace.Done() == 1 &&
		slices.ContainsFunc(t.model.params, func(p nn.Param) bool { return p.Statistic && !p.Frozen })
}

// remeasure sets the statistics from the weights as they now are. It takes one batch whatever the deadline is.
func (t *Trainer) remeasure(ctx context.Context) error {
	m := t.model
	batches := (len(t.order)-1)/min(t.settings.Batch, remeasuredAtOnce) + 1
	for b := range min(batches, remeasuredBatches) {
		batch := t.order[b*len(t.order)/batches : (b+1)*len(t.order)/batches]
		w := m.borrow(len(batch))
		w.pass.Training, w.pass.Momentum = true, 1/float32(b+1)
		err := t.read(w.images, batch)
		if err == nil {
			w.net.Forward(&w.pass, w.images)
		}
		if w.release(); err != nil || ctx.Err() != nil || t.Pace.late() {
			return errors.Join(err, ctx.Err())
		}
	}
	return nil
}
