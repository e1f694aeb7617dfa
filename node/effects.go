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
	"consilium/node/internal/home"
	"consilium/node/internal/query"
	"consilium/node/task"
	"consilium/node/task/tasks"
	"consilium/store"
)

const (
	// Messages are kept for a member that lags, within these bounds in heights.
	// One that lags further fetches a state instead.
	leastKept, mostKept = 4, 16
)

// Step is one finished height.
type Step struct {
	Round, Rounds int  // finished so far, and planned
	Done          bool // the federation has attested its final state
	// Outcome is what the study then has to show, if that is no model.
	Outcome string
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
func (n *Node) carryOut(ctx context.Context, effects aggregate.Effects) error {
	change := store.Change{Pending: effects.Pending}
	for _, m := range effects.Keep {
		change.Messages = append(change.Messages, store.Message{Height: m.Height, ID: m.ID, Bytes: m.Bytes})
		if m.Discloses != "" {
			change.Disclosures = append(change.Disclosures, n.disclosure(m))
		}
		if head := n.view.Load().Head; m.Discloses == home.ContributionKind && (head.Stage == aggregate.Training || head.Round == 0) { // with no round, the steps stand for the update
			n.live.updateBytes = max(n.live.updateBytes, len(m.Bytes)+m.Apart)
		}
	}
	if step := effects.Step; step != nil {
		change.Step = n.storedStep(step)
		best, err := n.bestBeforeRollbacks(ctx, step)
		if err != nil {
			return err
		}
		change.Step.Pinned = append(change.Step.Pinned, best...)
		if step.State != nil {
			change.Checkpoint = &store.Checkpoint{Hash: step.After.State, State: step.State}
		}
	}
	if len(change.Messages) > 0 || change.Step != nil {
		if err := n.site.Store.Commit(change); err != nil {
			return err
		}
	}
	for _, p := range effects.Direct {
		if !n.live.network.Send(p.To[:], p.Height, p.Bytes) {
			n.machine.Undelivered(p)
		}
	}
	for _, m := range effects.Send {
		n.live.network.Publish(m.Height, m.Bytes)
	}
	if effects.Status != nil {
		n.live.network.Announce(effects.Status)
	}
	return nil
}

func (n *Node) disclosure(m aggregate.Message) store.Disclosure {
	v := n.view.Load()
	d := store.Disclosure{
		Time: time.Now().UTC(), Height: m.Height, ID: m.ID, Round: min(v.Head.Round+1, v.rules.Rounds), Kind: m.Discloses, Bytes: len(m.Bytes) + m.Apart,
	}
	for _, p := range v.Peers {
		if p.Member != n.home.Self.Keys() {
			d.To = append(d.To, p.Name)
		}
	}
	return d
}

func (n *Node) storedStep(s *aggregate.Step) *store.Step {
	status, height := n.machine.Status(time.Now()), s.After.Height
	stored := &store.Step{
		Height: height, Head: s.After.Encode(), Links: []store.Link{store.Link(s.Link)},
		TakePending: s.TakePending, ClearResidual: s.ClearResidual, Complete: !status.Incomplete,
		// A member that catches up lands on the height before, and needs its state.
		Pinned: home.Pins(status.Motions, s.Before.State, s.After.State, s.After.BestState, s.After.GateState.State),
	}
	var lag uint64
	for _, p := range status.Peers {
		lag = max(lag, height-min(height, p.Height))
	}
	stored.KeepMessagesFrom = height - min(height, max(leastKept, min(mostKept, lag)))
	return stored
}

// bestBeforeRollbacks returns the best checkpoints that the head has forgotten, though they lead to its state.
func (n *Node) bestBeforeRollbacks(ctx context.Context, step *aggregate.Step) (states [][32]byte, err error) {
	if !slices.ContainsFunc(step.After.Motions, func(m aggregate.Motion) bool { return m.Kind == aggregate.Rollback }) {
		return nil, nil
	}
	h, err := n.Recent(ctx)
	if err != nil {
		return nil, err
	}
	return append(h.FormerBest(), step.Before.BestState), nil
}

func (n *Node) stepped(ctx context.Context, s *aggregate.Step) error {
	if n.work.busy() && s.Motion == nil {
		n.live.abstains = fmt.Sprintf("Round %d closed before %s had an answer. 'consilium doctor' times its work against exchange.round_timeout.", s.Before.Round+1, n.home.Self.Name)
		n.note("%s", n.live.abstains)
	}
	n.work.stop()
	n.stateSync.stepped = time.Now()
	if corrector, ok := n.learner.(task.Corrector); ok && s.Drift != nil {
		corrector.Correct(s.Drift)
	}
	if s.Motion != nil {
		n.settleSignatures(*s.Motion)
		old := n.live.rules.Keyring()
		if err := n.resume(); err != nil {
			return err
		}
		if err := n.declineLapsed(old); err != nil {
			return err
		}
		n.note("Motion passed: %s.", query.DescribeMotion(aggregate.Pending{Motion: *s.Motion}, n.home.Self.Name, 0).Motion)
	}
	step := Step{
		Round: s.After.Round, Rounds: n.live.rules.Rounds, Done: s.After.Stage == aggregate.Done && s.Before.Stage != aggregate.Done,
		Void: s.Void, Voids: s.After.Voids, Halted: s.After.Halted && !s.Before.Halted,
	}
	if step.Done && task.Can[task.Observer](tasks.For(n.live.rules)) {
		step.Outcome = query.ExplainPhase("done", nil, n.live.rules)
	}
	for _, a := range s.After.Alerts {
		step.Alerts = append(step.Alerts, query.DescribeAlert(a, n.live.rules))
	}
	for _, name := range slices.Sorted(maps.Keys(s.Abstained)) {
		step.Abstained = append(step.Abstained, name+" abstained: "+s.Abstained[name].String())
	}
	if reason, satOut := s.Abstained[n.home.Self.Name]; !satOut {
		n.live.problem = ""
	} else if n.live.abstains == "" && reason != aggregate.Restarted { // the machine found fault with the result
		n.live.abstains = fmt.Sprintf("%s abstains from round %d: %v.", n.home.Self.Name, s.Before.Round+1, reason)
	}
	if s.Void != "" { // only this site knows the cause of its own failure, so that stays
		n.live.problem = strings.TrimSpace(strings.Join(append([]string{"The last round was void: " + s.Void}, step.Abstained...), "; ") + ". " + n.live.problem)
	}
	blame := func(names []string, fault string) {
		for _, name := range names {
			text := name + " " + fault + ", or remove it with 'consilium members remove'."
			n.note("%s", text)
			n.live.problem = strings.TrimSpace(text + " " + n.live.problem)
		}
	}
	blame(s.BadAggregators, "signed a wrong sum, and the others did its share. Have its machine checked")
	blame(s.Withholders, "kept a piece of its update back, and was left out of the round. Have its machine and its link checked")
	if n.options.Step == nil {
		return nil
	}
	if len(s.Link.Scores) > 0 && s.Before.Step == 0 && s.Before.Round > 0 && s.After.Round >= s.Before.Round {
		h, err := n.Recent(context.WithoutCancel(ctx))
		if err != nil {
			return err
		}
		step.Scored, step.Notices = new(h.Describe(s.Before.Round)), h.Notices(n.home)
	}
	n.options.Step(step)
	return nil
}
