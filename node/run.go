package node

import (
	"context"
	"time"

	"consilium/aggregate"
	"consilium/store"
)

const (
	// maxBatch bounds the messages that share one synced write.
	maxBatch = 64
	// keptHeights bounds how long messages are kept for a member that lags.
	keptHeights = 64
)

// Observer hears how a run goes. Any field may be nil, and none may block.
type Observer struct {
	// Abstained hears why this site sits out a round. The cause stays at the site.
	Abstained func(round int, cause error)
	// Training hears, from another goroutine, how much of a round's training is done.
	Training func(round int, done float64)
	// Step hears of each height once it is on disk.
	Step func(Step)
}

// Step is one finished height.
type Step struct {
	Round int  // rounds finished so far
	Done  bool // the federation has attested its final state
	// Scored is the round whose scores this step brought, if it brought any.
	Scored *Round
	// Void says why a round changed nothing, and Voids counts such rounds in a row.
	Void  string
	Voids int
	// Abstained says why each site that sat out did so, by name.
	Abstained map[string]string
}

// Run takes part in the federation until ctx ends, or the node cannot go on.
// A node that is done keeps serving, since others may still need its messages.
func (n *Node) Run(ctx context.Context, observer Observer) error {
	w := &worker{node: n, observer: observer}
	defer w.stop()
	timer := time.NewTimer(0)
	defer timer.Stop()
	inbox := n.network.Inbox()
	receive := func(raw []byte) {
		if err := n.machine.Receive(time.Now(), raw); err != nil {
			n.dropped++
		}
	}
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-timer.C:
		case raw := <-inbox:
			receive(raw)
		case result := <-w.results:
			w.stop()
			if ctx.Err() != nil {
				return nil // the work was cut short, which is no reason to abstain
			}
			if err := w.answer(result); err != nil {
				return err
			}
		}
		// Hearing from the others comes before judging who is silent.
		for range min(len(inbox), maxBatch) {
			receive(<-inbox)
		}
		effects, err := n.machine.Advance(time.Now())
		if err != nil {
			return err
		}
		if err := n.carryOut(effects, observer); err != nil {
			return err
		}
		if effects.Step != nil {
			w.stop()
		}
		if effects.Work != nil {
			w.start(ctx, *effects.Work)
		}
		timer.Reset(time.Until(effects.Wake))
	}
}

// carryOut stores, and only then sends: a vote that a crash could take back
// would let this site contradict itself.
func (n *Node) carryOut(effects aggregate.Effects, observer Observer) error {
	change := store.Change{Pending: effects.Pending}
	for _, m := range effects.Keep {
		change.Messages = append(change.Messages, store.Message{Height: m.Height, ID: m.ID, Bytes: m.Bytes})
	}
	if effects.Step != nil {
		change.Step = n.storedStep(effects.Step)
	}
	if len(change.Messages) > 0 || change.Step != nil {
		if err := n.store.Commit(change); err != nil {
			return err
		}
	}
	for _, m := range effects.Send {
		n.network.Publish(m.Height, m.Bytes)
		if m.Contribution {
			n.updateBytes = max(n.updateBytes, len(m.Bytes))
		}
	}
	if effects.Status != nil {
		n.network.Announce(effects.Status)
	}
	if effects.Step == nil {
		return nil
	}
	n.network.Want(n.machine.Window())
	return n.tell(observer, effects.Step)
}

func (n *Node) storedStep(s *aggregate.Step) *store.Step {
	stored := &store.Step{
		Height: s.Height, Record: s.Record, Certificate: s.Certificate, Head: s.Head, TakePending: s.TakePending,
		KeepMessagesFrom: max(n.machine.Trailing(), s.Height-min(s.Height, keptHeights)),
		Checkpoint:       s.State, BestRound: s.Progress.BestRound,
	}
	for place, scores := range s.Scores {
		round := s.Before.Round
		if place == aggregate.OnTestBest && s.Before.BestRound > 0 {
			round = s.Before.BestRound
		}
		stored.Scores = append(stored.Scores, fromLanes(scores).stored(round, place != aggregate.OnValidation))
	}
	if s.State != nil {
		stored.Round = &store.Round{
			Number: s.Progress.Round, Height: s.Height, StateHash: s.StateHash,
			TrainLoss: fromLanes(s.Scores[aggregate.OnValidation]).meanTrainLoss(),
		}
		for _, member := range s.Roster {
			stored.Round.Roster = append(stored.Round.Roster, n.charter.Members[member].Name)
		}
	}
	return stored
}

func (n *Node) tell(observer Observer, s *aggregate.Step) error {
	if observer.Step == nil {
		return nil
	}
	step := Step{Round: s.Progress.Round, Done: s.Progress.Stage == aggregate.Done, Voids: s.Progress.Voids, Abstained: map[string]string{}}
	for member, reason := range s.Abstained {
		step.Abstained[n.charter.Members[member].Name] = reason.String()
	}
	if s.Void != nil {
		if step.Void = s.Void.Cause; s.Void.Dealer >= 0 {
			step.Void += " (that of " + n.charter.Members[s.Void.Dealer].Name + ")"
		}
	}
	if s.Scores != nil && s.Before.Round > 0 {
		round, err := n.round(s.Before.Round)
		if err != nil {
			return err
		}
		step.Scored = &round
	}
	observer.Step(step)
	return nil
}
