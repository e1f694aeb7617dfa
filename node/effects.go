package node

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"consilium/aggregate"
	"consilium/node/admin"
	"consilium/node/task"
	"consilium/store"
)

const (
	contributionKind = "contribution"
	// Messages are kept for a member that lags, within these bounds in heights.
	// One that lags further fetches a state instead.
	leastKept, mostKept = 4, 16
)

// Step is one finished height.
type Step struct {
	Round, Rounds int  // finished so far, and planned
	Done          bool // the federation has attested its final state
	// Scored is the round whose scores this step brought, if it brought any.
	Scored *admin.Round
	// Void says why a round changed nothing, and Voids counts such rounds in a row.
	Void  string
	Voids int
	// Abstained says, for each site that sat out, its name and why.
	Abstained []string
	// Alerts are the trust gate's, and Halted says that it has paused the run.
	Alerts []admin.Alert
	Halted bool
	// Notices say how the round that was scored serves this site badly.
	Notices []string
}

// carryOut stores, and only then sends: a vote that a crash could take back
// would let this site contradict itself.
func (l *loop) carryOut(ctx context.Context, effects aggregate.Effects) error {
	change := store.Change{Pending: effects.Pending}
	for _, m := range effects.Keep {
		change.Messages = append(change.Messages, store.Message{Height: m.Height, ID: m.ID, Bytes: m.Bytes})
		if m.Discloses != "" {
			change.Disclosures = append(change.Disclosures, l.disclosure(m))
		}
		if m.Discloses == contributionKind {
			l.updateBytes = max(l.updateBytes, len(m.Bytes)+m.Apart)
		}
	}
	if step := effects.Step; step != nil {
		change.Step = l.storedStep(step)
		best, err := l.bestBeforeRollbacks(ctx, step)
		if err != nil {
			return err
		}
		change.Step.Pinned = append(change.Step.Pinned, best...)
		if step.State != nil {
			change.Checkpoint = &store.Checkpoint{Hash: step.After.State, State: step.State}
		}
	}
	if len(change.Messages) > 0 || change.Step != nil {
		if err := l.store.Commit(change); err != nil {
			return err
		}
	}
	for _, p := range effects.Direct {
		if !l.network.Send(p.To[:], p.Height, p.Bytes) {
			l.machine.Undelivered(p)
		}
	}
	for _, m := range effects.Send {
		l.network.Publish(m.Height, m.Bytes)
	}
	if effects.Status != nil {
		l.network.Announce(effects.Status)
	}
	return nil
}

func (l *loop) disclosure(m aggregate.Message) store.Disclosure {
	v := l.view.Load()
	d := store.Disclosure{
		Time: time.Now().UTC(), Height: m.Height, ID: m.ID, Round: min(v.Head.Round+1, v.rules.Rounds), Kind: m.Discloses, Bytes: len(m.Bytes) + m.Apart,
	}
	for _, p := range v.Peers {
		if p.Member != l.self.Keys() {
			d.To = append(d.To, p.Name)
		}
	}
	return d
}

func (l *loop) storedStep(s *aggregate.Step) *store.Step {
	standing, height := l.machine.Status(time.Now()), s.After.Height
	stored := &store.Step{
		Height: height, Head: s.After.Encode(), Links: []store.Link{store.Link(s.Link)},
		TakePending: s.TakePending, ClearResidual: s.ClearResidual, Complete: !standing.Incomplete,
		// A member that catches up lands on the height before, and needs its state.
		Pinned: pins(standing.Motions, s.Before.State, s.After.State, s.After.BestState, s.After.GateState.State),
	}
	var lag uint64
	for _, p := range standing.Peers {
		lag = max(lag, height-min(height, p.Height))
	}
	stored.KeepMessagesFrom = height - min(height, max(leastKept, min(mostKept, lag)))
	return stored
}

// bestBeforeRollbacks returns the best checkpoints that the head has forgotten, though they lead to its state.
// A rollback past a height that could not be applied attests none.
func (s *site) bestBeforeRollbacks(ctx context.Context, step *aggregate.Step) (states [][32]byte, err error) {
	if !slices.ContainsFunc(step.After.Motions, func(m aggregate.Motion) bool { return m.Kind == aggregate.Rollback }) {
		return nil, nil
	}
	_, entries, err := s.entries(ctx)
	var last aggregate.Attested
	for _, e := range entries {
		if e.Start != nil {
			last = *e.Start
		} else if last.BestRound <= e.Motion.Number {
			states = append(states, last.BestState)
		}
	}
	return append(states, step.Before.BestState), err
}

// pins adds to the checkpoints that must be kept those that a rollback may yet need.
func pins(motions []aggregate.Pending, states ...[32]byte) [][32]byte {
	for _, pending := range motions {
		states = append(states, pending.Motion.State)
	}
	return states
}

func (l *loop) stepped(ctx context.Context, s *aggregate.Step) error {
	if l.work.busy() && s.Motion == nil {
		l.abstains = fmt.Sprintf("Round %d closed before %s had an answer. 'consilium doctor' times its work against exchange.round_timeout.", s.Before.Round+1, l.self.Name)
		l.note("%s", l.abstains)
	}
	l.work.stop()
	l.errands.stepped = time.Now()
	if corrector, ok := l.learner.(task.Corrector); ok && s.Drift != nil {
		corrector.Correct(s.Drift)
	}
	if s.Motion != nil {
		l.settleSignatures(*s.Motion)
		if err := l.resume(); err != nil {
			return err
		}
		l.note("Motion passed: %s.", l.describeMotion(aggregate.Pending{Motion: *s.Motion}, 0).Motion)
	}
	step := Step{
		Round: s.After.Round, Rounds: l.rules.Rounds, Done: s.After.Stage == aggregate.Done && s.Before.Stage != aggregate.Done,
		Void: s.Void, Voids: s.After.Voids, Halted: s.After.Halted && !s.Before.Halted,
	}
	for _, a := range s.After.Alerts {
		step.Alerts = append(step.Alerts, describeAlert(a, l.rules))
	}
	for _, name := range slices.Sorted(maps.Keys(s.Abstained)) {
		step.Abstained = append(step.Abstained, name+" abstained: "+s.Abstained[name].String())
	}
	if reason, satOut := s.Abstained[l.self.Name]; !satOut {
		l.problem = ""
	} else if l.abstains == "" && reason != aggregate.Restarted { // the machine found fault with the result
		l.abstains = fmt.Sprintf("%s abstains from round %d: %v.", l.self.Name, s.Before.Round+1, reason)
	}
	if s.Void != "" { // only this site knows the cause of its own failure, so that stays
		l.problem = strings.TrimSpace(strings.Join(append([]string{"The last round was void: " + s.Void}, step.Abstained...), "; ") + ". " + l.problem)
	}
	for _, name := range s.BadAggregators {
		text := name + " signed a wrong sum, and the others did its share. Have its machine checked, or remove it with 'consilium members remove'."
		l.note("%s", text)
		l.problem = strings.TrimSpace(text + " " + l.problem)
	}
	for _, name := range s.Withholders {
		text := name + " kept a piece of its update back, and was left out of the round. Have its machine and its link checked, or remove it with 'consilium members remove'."
		l.note("%s", text)
		l.problem = strings.TrimSpace(text + " " + l.problem)
	}
	if l.Step == nil {
		return nil
	}
	if len(s.Link.Scores) > 0 && s.Before.Round > 0 && s.After.Round >= s.Before.Round {
		h, err := l.history(context.WithoutCancel(ctx))
		if err != nil {
			return err
		}
		step.Scored, step.Notices = new(h.describe(s.Before.Round)), l.notices(h)
	}
	l.Step(step)
	return nil
}
