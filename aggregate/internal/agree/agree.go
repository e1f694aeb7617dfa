// Package agree decides one value among n members, of whom some may crash or lie.
//
// It is Tendermint (Buchman, Kwon, Milosevic 2018, Algorithm 1), with 2f+1 read
// as Quorum(n) and f+1 as n−Quorum(n)+1, and with the paper's rounds called views.
// The lock, the valid value and the step all follow from the messages held. So a
// member that stores each of its messages before sending it, and adds them all
// again after a restart, can never contradict itself.
package agree

import "time"

// Value is the hash of what is being decided. The zero Value is a vote for nothing.
type Value = [32]byte

// Kind is a step of a view.
type Kind uint8

// The steps, in order.
const (
	Proposal Kind = iota
	Prevote
	Precommit
)

// NoView is the ValidView of a fresh proposal.
const NoView = -1

// Message is a proposal or a vote whose signature the caller has checked.
type Message struct {
	Kind      Kind
	Author    int
	View      int
	Value     Value
	ValidView int // of a proposal: the earlier view in which a quorum prevoted Value
}

// ProposalCheck is what a member knows of the values, at the time of one call to Step.
type ProposalCheck interface {
	// Closed reports whether there is something to decide and nothing left to wait for.
	Closed() bool
	// Fresh makes a value to propose. It is called only while Closed.
	Fresh() Value
	// Received reports whether a value is valid and all that it names is stored.
	Received(Value) bool
	// Sound reports whether this member can vouch for a received value. Like Fair
	// it is asked of fresh proposals only: a value that a quorum has prevoted may
	// have locked someone, and refusing it then would stop the decision for good.
	Sound(Value) bool
	// Fair reports whether a received value leaves out nothing that it should hold.
	Fair(Value) bool
	// Silent reports whether a member is not worth waiting for.
	Silent(member int) bool
}

// Quorum is the number of members whose votes decide.
func Quorum(members int) int { return 2*members/3 + 1 }

// Proposer is the member who proposes in a view.
func Proposer(members int, height uint64, view int) int {
	return int((height + uint64(view)) % uint64(members))
}

// Machine is one member's part in one decision.
type Machine struct {
	members, self int
	height        uint64
	patience      time.Duration

	views       map[int]*view
	current     int
	lockedView  int
	lockedValue Value
	deadlines   [3]time.Time // of the current view, by Kind; zero until started
}

// New starts a decision. A step of view v times out after (v+1) × patience.
func New(members, self int, height uint64, patience time.Duration) *Machine {
	return &Machine{members: members, self: self, height: height, patience: patience, views: map[int]*view{}, lockedView: NoView}
}

// View is the view that this member has reached.
func (m *Machine) View() int { return m.current }

// Add takes in a message, whoever its author. The caller bounds their number.
func (m *Machine) Add(msg Message) {
	if msg.Kind == Proposal && msg.Author != Proposer(m.members, m.height, msg.View) {
		return
	}
	m.view(msg.View).add(msg)
	if msg.Author != m.self {
		return
	}
	m.enter(msg.View)
	if msg.Kind == Precommit && msg.Value != (Value{}) && msg.View > m.lockedView {
		m.lockedView, m.lockedValue = msg.View, msg.Value
	}
}

// Decision returns the value that a quorum has precommitted, and in which view.
func (m *Machine) Decision() (value Value, view int, ok bool) {
	return m.latest(Precommit, func(int, Value) bool { return true })
}

// Backed reports whether a quorum has prevoted a value, in any view.
func (m *Machine) Backed(value Value) bool {
	_, _, ok := m.latest(Prevote, func(_ int, backed Value) bool { return backed == value })
	return ok || m.lockedView != NoView && m.lockedValue == value
}

// Step returns the messages that this member now sends, already added, and the
// time at which to call it again if nothing arrives (zero for no such time).
func (m *Machine) Step(now time.Time, check ProposalCheck) (send []Message, wake time.Time) {
	for {
		if _, _, decided := m.Decision(); decided {
			return send, time.Time{}
		}
		m.changeView(now)
		msg, ok := m.gap()
		if !ok {
			msg, ok = m.next(now, check)
			msg.View = m.current
		}
		if !ok {
			break
		}
		msg.Author = m.self
		m.Add(msg)
		send = append(send, msg)
	}
	for _, deadline := range m.deadlines {
		if deadline.After(now) && (wake.IsZero() || deadline.Before(wake)) {
			wake = deadline
		}
	}
	return send, wake
}

func (m *Machine) quorum() int { return Quorum(m.members) }

// blocking is the fewest members that every quorum needs one of.
func (m *Machine) blocking() int { return m.members - m.quorum() + 1 }

func (m *Machine) view(number int) *view {
	if m.views[number] == nil {
		m.views[number] = newView()
	}
	return m.views[number]
}

func (m *Machine) enter(number int) {
	if number > m.current {
		m.current, m.deadlines = number, [3]time.Time{}
	}
}

// expired starts a step's timer if it is not running, and reports whether it has run out.
func (m *Machine) expired(step Kind, now time.Time) bool {
	if m.deadlines[step].IsZero() {
		m.deadlines[step] = now.Add(m.patience * time.Duration(m.current+1))
	}
	return !now.Before(m.deadlines[step])
}

// latest finds the highest view in which a quorum voted for one acceptable value.
func (m *Machine) latest(kind Kind, accept func(view int, value Value) bool) (value Value, view int, ok bool) {
	view = NoView
	for number, v := range m.views {
		if backed, found := v.backed(kind, m.quorum()); found && number > view && accept(number, backed) {
			value, view = backed, number
		}
	}
	return value, view, view != NoView
}

func (m *Machine) changeView(now time.Time) {
	for number, v := range m.views {
		if len(v.authors) >= m.blocking() {
			m.enter(number)
		}
	}
	v := m.view(m.current)
	if v.count(Precommit, Value{}) >= m.quorum() || len(v.sent[Precommit]) >= m.quorum() && m.expired(Precommit, now) {
		m.enter(m.current + 1)
	}
}

// gap returns a vote for nothing in place of an earlier vote that others may be
// waiting for. A member that lost its store may get back only its later votes.
func (m *Machine) gap() (Message, bool) {
	if v := m.view(m.current); v.sent[Precommit][m.self] && !v.sent[Prevote][m.self] {
		return Message{Kind: Prevote, View: m.current}, true
	}
	if m.current == 0 {
		return Message{}, false
	}
	before := m.view(m.current - 1)
	for _, kind := range []Kind{Prevote, Precommit} {
		if len(before.sent[Precommit]) < m.quorum() && !before.sent[kind][m.self] {
			return Message{Kind: kind, View: m.current - 1}, true
		}
	}
	return Message{}, false
}

// next returns the one message that the current view calls for, if any.
func (m *Machine) next(now time.Time, check ProposalCheck) (Message, bool) {
	v := m.view(m.current)
	switch {
	case v.sent[Precommit][m.self]:
		return Message{}, false
	case v.sent[Prevote][m.self]:
		value, ok := m.precommit(v, now, check)
		return Message{Kind: Precommit, Value: value}, ok
	}

	valid, validView, hasValid := m.latest(Prevote, func(view int, value Value) bool {
		return view < m.current && check.Received(value)
	})
	if m.lockedView > validView && check.Received(m.lockedValue) {
		// The prevotes behind the lock were lost with a store, so the value starts afresh.
		valid, validView, hasValid = m.lockedValue, NoView, true
	}
	proposer := Proposer(m.members, m.height, m.current)
	closed := check.Closed()
	if proposer == m.self && !v.sent[Proposal][m.self] && (hasValid || closed) {
		if !hasValid {
			valid = check.Fresh()
		}
		return Message{Kind: Proposal, Value: valid, ValidView: validView}, true
	}
	// A round may train for hours, and an idle federation must not spin through
	// views, so a view starts only once there is something to decide.
	if !hasValid && !closed && len(v.authors) < m.blocking() && m.deadlines[Proposal].IsZero() {
		return Message{}, false
	}
	if value, ok := m.prevote(v, check); ok {
		return Message{Kind: Prevote, Value: value}, true
	}
	return Message{Kind: Prevote}, m.expired(Proposal, now) || check.Silent(proposer)
}

func (m *Machine) prevote(v *view, check ProposalCheck) (Value, bool) {
	for _, p := range v.proposals {
		fresh := p.ValidView == NoView
		justified := fresh || p.ValidView < m.current && m.view(p.ValidView).count(Prevote, p.Value) >= m.quorum()
		if !justified || !check.Received(p.Value) {
			continue
		}
		// Members may differ for good on what is fair, so the check lapses once each has had a turn.
		fair := !fresh || check.Sound(p.Value) && (m.current >= m.members || check.Fair(p.Value))
		if m.lockedValue == p.Value || m.lockedView <= p.ValidView && fair {
			return p.Value, true
		}
		return Value{}, true
	}
	return Value{}, false
}

func (m *Machine) precommit(v *view, now time.Time, check ProposalCheck) (Value, bool) {
	if value, ok := v.backed(Prevote, m.quorum()); ok && check.Received(value) {
		return value, true
	}
	return Value{}, v.count(Prevote, Value{}) >= m.quorum() || len(v.sent[Prevote]) >= m.quorum() && m.expired(Prevote, now)
}
