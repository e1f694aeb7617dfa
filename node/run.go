package node

import (
	"context"
	"fmt"
	"slices"
	"time"

	"consilium/aggregate"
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
	// UntilDone ends the run once the federation is done and no member needs this one any more.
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

// loop is the one goroutine that owns a running node's state.
type loop struct {
	*Node
	Options
	work       background[result]
	errands    errands
	rebuild    background[rebuilt]
	retry      *aggregate.Work // waits for the rebuild
	rebuiltAt  uint64          // the height of the last rebuild
	leaveAt    time.Time
	scoredRuin bool // owned by the work
	hurried    bool // owned by the work: its last training was cut short

	trainerFailures int // those logged
}

// Run takes part in the federation until ctx ends, the site is removed, or it
// cannot go on. A node that is done keeps serving, and a motion can revive it.
func (n *Node) Run(ctx context.Context, options Options) error {
	l := &loop{Node: n, Options: options, errands: errands{stepped: time.Now()}}
	n.trainerLog.listen(options.Note)
	defer n.trainerLog.listen(nil)
	defer l.work.stop()
	defer l.errands.stop()
	defer l.rebuild.stop()
	timer := time.NewTimer(0)
	defer timer.Stop()
	for {
		var err error
		inbox := n.network.Inbox()
		select {
		case <-ctx.Done():
		case <-timer.C:
		case raw := <-inbox:
			l.receive(raw)
		case call := <-n.calls:
			err = call()
		case result := <-l.work.results:
			if l.work.stop(); ctx.Err() == nil { // work that was cut short is no reason to abstain
				err = l.answer(ctx, result)
			}
		case done := <-l.rebuild.results:
			l.rebuild.stop()
			err = l.takeRebuilt(ctx, done)
		case change := <-l.errands.results:
			l.errands.stop()
			err = l.land(change)
		}
		if err != nil || ctx.Err() != nil {
			return err
		}
		// Hearing from the others comes before judging who is silent.
		for range min(len(inbox), maxBatch) {
			l.receive(<-inbox)
		}
		wake, err := l.advance(ctx)
		if err != nil || l.mayLeave() {
			return err
		}
		timer.Reset(min(time.Until(wake), relinkDelay))
	}
}

func (l *loop) note(format string, args ...any) {
	if l.Note != nil {
		l.Note(fmt.Sprintf(format, args...))
	}
}

func (l *loop) receive(raw []byte) {
	if err := l.machine.Receive(time.Now(), raw); err != nil {
		l.earlier.Dropped = addCounts(l.earlier.Dropped, map[string]int64{err.Error(): 1})
	}
}

func (l *loop) advance(ctx context.Context) (wake time.Time, err error) {
	if err := l.takeReloaded(); err != nil {
		return wake, err
	}
	l.watchTrainer()
	l.tellHeldOut()
	effects, err := l.machine.Advance(time.Now())
	if err != nil {
		return wake, err
	}
	if err := l.carryOut(context.WithoutCancel(ctx), effects); err != nil {
		return wake, err
	}
	if effects.Step != nil {
		if err := l.stepped(ctx, effects.Step); err != nil {
			return wake, err
		}
	}
	if effects.Work != nil {
		l.startWork(ctx, *effects.Work)
	}
	if effects.Needs != nil {
		state, err := l.checkpoint(*effects.Needs)
		if err != nil {
			return wake, err
		}
		if state != nil {
			l.machine.Supply(state)
			effects.Needs, effects.Wake = nil, time.Now()
		}
	}
	if err := l.relink(l.machine.Status(time.Now())); err != nil {
		return wake, err
	}
	return effects.Wake, l.errands.consider(ctx, l.Node, l.publish(), effects.Needs)
}

// land stores what an errand fetched, unless the site has got further meanwhile.
func (l *loop) land(change store.Change) error {
	head := l.view.Load().Head
	overtaken := change.Step != nil && (change.Step.Height < head.Height || change.Step.Height == head.Height && !head.Unapplied)
	if change.Checkpoint == nil || overtaken {
		return nil
	}
	if err := l.store.Commit(change); err != nil || change.Step == nil {
		return err
	}
	l.work.stop()
	l.errands.stepped = time.Now()
	if err := l.resume(); err != nil {
		return err
	}
	l.note("Caught up from round %d to round %d.", head.Round, l.publish().Head.Round)
	return nil
}

func (l *loop) mayLeave() bool {
	v := l.view.Load()
	_, removed := l.membership(v.Head)
	needed := slices.ContainsFunc(v.Peers, func(p aggregate.Peer) bool {
		// A member that has just been killed gets as long to come back as it would in a round.
		return p.Height < v.Head.Height && (!p.Silent || time.Since(l.errands.stepped) < v.rules.Exchange.DropoutAfter.Value)
	})
	switch {
	case !removed && (!l.UntilDone || v.Phase != "done" || needed):
		l.leaveAt = time.Time{}
	case l.leaveAt.IsZero():
		if l.leaveAt = time.Now().Add(farewell); removed {
			l.note("%s", removedText)
		}
	}
	return !l.leaveAt.IsZero() && time.Now().After(l.leaveAt)
}
