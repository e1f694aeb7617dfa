package aggregate

import (
	"bytes"
	"slices"
	"time"

	"consilium/aggregate/internal/agree"
)

// proposalCheck tells the agreement what this member knows of records at one moment.
type proposalCheck struct {
	*Machine
	now time.Time
}

func (p proposalCheck) Silent(member int) bool { return p.silent(p.now, member) }

func (p proposalCheck) Closed() bool { return p.closed(p.now) }

func (p proposalCheck) Fresh() agree.Value {
	r := &record{Previous: p.head.Previous}
	if !p.head.Unapplied {
		r.Start = new(p.head.Attested)
	}
	if p.due != nil && p.mayCarry(p.due.Motion) {
		r.Motion = p.due
	} else if r.Roster = p.roster(p.now); p.due == nil {
		// With a motion due, the next height has no cohort and so is free to carry it.
		r.Cohort = p.listed(p.liveOffers(p.now))
	}
	if r.Roster != nil {
		var settled bool
		if r.Sums, settled = p.summing.sums(p.now, r.Roster); !settled {
			r.Roster = nil
		}
	}
	hash := r.hash()
	p.current().records[hash] = r
	return hash
}

func (p proposalCheck) Received(value agree.Value) bool {
	r := p.current().records[value]
	if r == nil || p.head.Unapplied { // a member that left the last height unapplied can check no more, and leaves the rest to Sound
		return r != nil && r.Previous == p.head.Previous
	}
	// What a quorum has prevoted is past dispute: someone may be locked on it.
	return p.follows(r) && p.wellFormed(r) && p.holdsAll(r) && (len(r.Roster) == 0 || p.hides(p.named(r.Roster))) &&
		(len(r.Sums) == 0 || p.agreement.Backed(value) || p.believesSums(r))
}

func (p proposalCheck) believesSums(r *record) bool {
	sums, _ := p.summing.sums(p.now, r.Roster)
	return slices.Equal(r.Sums, sums)
}

func (p proposalCheck) Sound(value agree.Value) bool {
	r := p.current().records[value]
	return p.follows(r) && p.wellFormed(r) &&
		!slices.ContainsFunc(r.Cohort, func(e entry) bool { return p.current().find(kindOffer, e).shares == nil })
}

func (p proposalCheck) Fair(value agree.Value) bool {
	includes := func(entries []entry, held []*message, enough func([]*message) bool) bool {
		overdue := slices.DeleteFunc(held, func(msg *message) bool { return p.now.Sub(msg.arrived) < p.patience() })
		if len(entries) == 0 {
			return !enough(overdue)
		}
		return !slices.ContainsFunc(overdue, func(msg *message) bool {
			return !slices.ContainsFunc(entries, func(e entry) bool { return e.Member == msg.author })
		})
	}
	r := p.current().records[value]
	counted := includes(r.Roster, p.contributions(p.now), p.hides) || len(r.Roster) == 0 && p.summing.overdue(p.now)
	switch {
	case r.Motion != nil:
		return true
	case p.due != nil && len(r.Cohort) == 0:
		return counted
	case p.due != nil && p.now.Sub(p.dueSince) >= p.patience():
		return false
	}
	return counted && includes(r.Cohort, p.liveOffers(p.now), func(offers []*message) bool { return len(offers) >= p.config.MinSites })
}

// follows reports whether a record starts from where this member stands.
func (m *Machine) follows(r *record) bool {
	if r.Start == nil {
		return r.Previous == m.head.Previous && r.rollsBack()
	}
	// Encodings, since == would take an objective of −0 for 0.
	return r.Previous == m.head.Previous && !m.head.Unapplied && bytes.Equal(encode(r.Start), encode(m.head.Attested))
}

func (m *Machine) mayCarry(motion Motion) bool {
	return motion.Kind == Rollback || len(m.cohort.offers) == 0 && m.head.Stage != Attesting
}

// wellFormed holds the rules that need none of the messages which a record names, such as no roster under MinSites.
func (m *Machine) wellFormed(r *record) bool {
	noneOrEnough := func(entries []entry) bool { return len(entries) == 0 || len(entries) >= m.config.MinSites }
	if m.head.Ended() || len(r.Sums) != min(len(r.Roster), 1)*m.summing.count() {
		return false
	}
	if r.Motion != nil {
		return len(r.Roster) == 0 && len(r.Cohort) == 0 && m.mayCarry(r.Motion.Motion)
	}
	decidesSomething := m.head.Stage == Attesting || len(m.cohort.offers) > 0 || len(r.Cohort) > 0
	return decidesSomething && r.ordered(len(m.members)) && noneOrEnough(r.Roster) && noneOrEnough(r.Cohort) &&
		!slices.Contains(m.places(r.Roster), -1) && (len(r.Cohort) == 0 || m.needsCohort())
}

// holdsAll reports whether every message that a record names is here.
func (m *Machine) holdsAll(r *record) bool {
	b := m.current()
	for _, e := range r.Roster {
		if msg := b.find(kindContribution, e); msg == nil || !m.countable(msg) {
			return false
		}
	}
	return m.summing.holdsSums(r) && !slices.ContainsFunc(r.Cohort, func(e entry) bool { return b.find(kindOffer, e) == nil })
}
