package node

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"consilium/aggregate"
	"consilium/node/internal/query"
	"consilium/store"
)

const (
	// maxBatch bounds the messages that share one synced write.
	maxBatch = 64
	// farewell is how long a node that leaves lets its last messages go out.
	farewell = 2 * time.Second
)

// Options says when a run ends, and who hears how it goes. Any function may be
// nil, none may block, and any may be called from another goroutine.
type Options struct {
	// UntilDone ends the run once the study is done, no other is due, and no member needs this one any more.
	UntilDone bool
	// Note hears what an admin would want in a log. It may name the site's files.
	Note func(text string)
	// Training hears, from another goroutine, how much of a round's training is done.
	Training func(round int, done float64)
	// Step hears of each height once it is on disk.
	Step func(Step)
	// NoiseSeed replaces the secret behind the noise on scores. It is for a simulation, which has nothing to hide and must repeat.
	NoiseSeed string
}

// Run takes part in the federation until ctx ends, the site is removed, or it
// cannot go on. A node that is done keeps serving, and a motion can revive it.
func (n *Node) Run(ctx context.Context, options Options) error {
	n.options, n.stateSync.stepped = options, time.Now()
	n.trainerLog.listen(options.Note)
	defer n.trainerLog.listen(nil)
	defer n.work.stop()
	defer n.stateSync.fetch.stop()
	defer n.rebuild.stop()
	defer n.agendaSync.ask.stop()
	timer := time.NewTimer(0)
	defer timer.Stop()
	for {
		var err error
		inbox := n.live.network.Inbox()
		select {
		case <-ctx.Done():
		case <-timer.C:
		case raw := <-inbox:
			n.receive(raw)
		case call := <-n.calls:
			err = call()
		case result := <-n.work.results:
			if n.work.stop(); ctx.Err() == nil { // work that was cut short is no reason to abstain
				err = n.answer(ctx, result)
			}
		case done := <-n.rebuild.results:
			n.rebuild.stop()
			err = n.takeRebuilt(ctx, done)
		case change := <-n.stateSync.fetch.results:
			n.stateSync.fetch.stop()
			err = n.land(change)
		case news := <-n.agendaSync.ask.results:
			n.agendaSync.ask.stop()
			err = n.takeNews(news)
		}
		if err != nil || ctx.Err() != nil {
			return err
		}
		// Hearing from the others comes before judging who is silent.
		for range min(len(inbox), maxBatch) {
			n.receive(<-inbox)
		}
		wake, err := n.advance(ctx)
		if err != nil || n.mayLeave() {
			return err
		}
		if _, due := n.successor(); due {
			return ErrNextStudy
		}
		timer.Reset(min(time.Until(wake), relinkDelay))
	}
}

func (n *Node) note(format string, args ...any) {
	if n.options.Note != nil {
		n.options.Note(fmt.Sprintf(format, args...))
	}
}

func (n *Node) receive(raw []byte) {
	if err := n.machine.Receive(time.Now(), raw); err != nil {
		n.live.earlier.Dropped = addCounts(n.live.earlier.Dropped, map[string]int64{err.Error(): 1})
	}
}

func (n *Node) advance(ctx context.Context) (wake time.Time, err error) {
	if err := n.takeReloaded(); err != nil {
		return wake, err
	}
	n.watchTrainer()
	n.tellHeldOut()
	effects, err := n.machine.Advance(time.Now())
	if err != nil {
		return wake, err
	}
	if err := n.carryOut(context.WithoutCancel(ctx), effects); err != nil {
		return wake, err
	}
	if effects.Step != nil {
		if err := n.stepped(ctx, effects.Step); err != nil {
			return wake, err
		}
	}
	if effects.Work != nil {
		n.startWork(ctx, *effects.Work)
	}
	if effects.Needs != nil {
		state, err := n.site.Checkpoint(*effects.Needs)
		if err != nil {
			return wake, err
		}
		if state != nil {
			n.machine.Supply(state)
			effects.Needs, effects.Wake = nil, time.Now()
		}
	}
	if err := n.relink(n.machine.Status(time.Now())); err != nil {
		return wake, err
	}
	v := n.publish()
	n.agendaSync.consider(ctx, n, v)
	return effects.Wake, errors.Join(n.signNext(v), n.stateSync.consider(ctx, n, v, effects.Needs))
}

// land stores what state sync fetched, unless the site has got further meanwhile.
func (n *Node) land(change store.Change) error {
	head := n.view.Load().Head
	overtaken := change.Step != nil && (change.Step.Height < head.Height || change.Step.Height == head.Height && !head.Unapplied)
	if change.Checkpoint == nil || overtaken {
		return nil
	}
	if err := n.site.Store.Commit(change); err != nil || change.Step == nil {
		return err
	}
	n.work.stop()
	n.stateSync.stepped = time.Now()
	if err := n.resume(); err != nil {
		return err
	}
	n.note("Caught up from round %d to round %d.", head.Round, n.publish().Head.Round)
	return nil
}

func (n *Node) mayLeave() bool {
	v := n.view.Load()
	_, removed := n.site.Membership(v.Head)
	needed := slices.ContainsFunc(v.Peers, func(p aggregate.Peer) bool {
		// A member that has just been killed gets as long to come back as it would in a round.
		return p.Height < v.Head.Height && (!p.Silent || time.Since(n.stateSync.stepped) < v.rules.Exchange.DropoutAfter.Value)
	})
	switch {
	case !removed && (!n.options.UntilDone || v.Phase != "done" || needed || len(n.queue()) > 0):
		n.leaveAt = time.Time{}
	case n.leaveAt.IsZero():
		if n.leaveAt = time.Now().Add(farewell); removed {
			n.note("%s", query.RemovedText)
		}
	}
	return !n.leaveAt.IsZero() && time.Now().After(n.leaveAt)
}

// background is one piece of work that runs beside the loop and reports back.
type background[T any] struct {
	// Both are nil while there is no work. results is closed when the work has ended.
	cancel  context.CancelFunc
	results chan T
}

func (b *background[T]) busy() bool { return b.results != nil }

func (b *background[T]) start(ctx context.Context, work func(context.Context) T) {
	ctx, b.cancel = context.WithCancel(ctx)
	results := make(chan T, 1)
	b.results = results
	go func() {
		defer close(results)
		results <- work(ctx)
	}()
}

// stop abandons any work, and waits until it has ended.
func (b *background[T]) stop() {
	if !b.busy() {
		return
	}
	b.cancel()
	for range b.results {
		continue
	}
	b.cancel, b.results = nil, nil
}
