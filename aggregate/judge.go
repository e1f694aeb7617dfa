package aggregate

import (
	"bytes"
	"slices"
	"time"

	"consilium/aggregate/internal/agree"
)

// judge tells the agreement what this member knows of records at one moment.
type judge struct {
	*Machine
	now time.Time
}

func (j judge) Silent(member int) bool { return j.silent(j.now, member) }

func (j judge) Closed() bool { return j.gathered() && (j.rollbackDue() || !j.summing()) }

// gathered reports whether there is something to decide, and no offer or contribution left to wait for.
func (j judge) gathered() bool {
	idle := len(j.cohort.offers) == 0
	switch {
	case j.rollbackDue(): // it discards the round, so it need not wait for it
		return true
	case j.head.Unapplied:
		return false
	case j.head.Stage == Attesting, idle && j.due != nil:
		return true
	case !j.needsCohort():
		return false
	}
	waited := j.now.Sub(j.entered)
	if waited < j.voidPause() {
		return false
	}
	for member := range j.members {
		if waited < j.config.RoundTimeout && j.awaits(member) {
			return false
		}
	}
	return !idle || len(j.liveOffers()) >= j.config.MinSites
}

// voidPause doubles with each void round, so that a federation that cannot train does not fill
// its disks with records. It ends when this round has a roster, or the next one may have.
func (j judge) voidPause() time.Duration {
	voids := j.head.Voids
	if voids < 2 || len(j.cohort.offers) == 0 || j.hides(j.contributions()) {
		return 0
	}
	if j.mended || slices.ContainsFunc(j.peers, func(p peer) bool { return p.mended && p.height == j.head.Height }) {
		voids = 2
	}
	return min(j.config.RoundTimeout, j.moment()<<min(voids-2, 16))
}

// awaits reports whether a live member still owes this height a message.
func (j judge) awaits(member int) bool {
	p, seated := j.peers[member], j.cohort.place(member) >= 0
	// A member far behind is not waited for: it will offer when it has caught up.
	willOffer := !p.idle && (seated || member == j.self || p.stamp == 0 || p.height+1 >= j.head.Height)
	owes := seated && !j.answered(member) || willOffer && len(j.current().from(kindOffer, member)) == 0
	return owes && !j.Silent(member)
}

// countable reports whether a held contribution fits this round.
func (m *Machine) countable(msg *message) bool {
	c, place := msg.body.(*contribution), m.cohort.place(msg.author)
	return place >= 0 && c.Context == m.head.context() && (m.config.Sliced || len(c.Vector) == 8*m.cohort.words) && m.mayDeclare(place, c.Lots)
}

// contributions returns those that should count. Members must come to see the same
// ones, so a site that has signed two counts with neither.
func (j judge) contributions() (held []*message) {
	for _, o := range j.cohort.offers {
		sent := j.current().from(kindContribution, o.author)
		if len(sent) == 1 && j.countable(sent[0]) && (!j.config.Sliced || j.canSupply(o.author) && !j.withholds(o.author)) {
			held = append(held, sent[0])
		}
	}
	return held
}

// canSupply reports whether a site can be asked for its pieces.
func (j judge) canSupply(member int) bool {
	return len(j.current().from(kindAbstention, member)) == 0 && !j.Silent(member)
}

// roster is nil if the contributions would not hide each other.
func (j judge) roster() []entry {
	if held := j.contributions(); j.hides(held) {
		return j.listed(held)
	}
	return nil
}

// named returns a roster's contributions, all of which must be held.
func (m *Machine) named(roster []entry) (held []*message) {
	for _, e := range roster {
		held = append(held, m.current().find(kindContribution, e))
	}
	return held
}

// liveOffers returns the newest sound offer of each member that is not silent.
func (j judge) liveOffers() (held []*message) {
	if !j.needsCohort() {
		return nil
	}
	for member := range j.peers {
		var newest *message
		for _, msg := range j.current().from(kindOffer, member) {
			if msg.shares != nil && (newest == nil || msg.body.(*offer).Serial > newest.body.(*offer).Serial) {
				newest = msg
			}
		}
		if newest != nil && !j.Silent(member) {
			held = append(held, newest)
		}
	}
	if !j.couldSeat(held) {
		return nil
	}
	return held
}

// listed is nil for fewer than MinSites.
func (j judge) listed(held []*message) (entries []entry) {
	if len(held) < j.config.MinSites {
		return nil
	}
	for _, msg := range held {
		entries = append(entries, entry{Member: msg.author, Message: msg.id})
	}
	return entries
}

func (j judge) Fresh() agree.Value {
	r := &record{Previous: j.head.Previous}
	if !j.head.Unapplied {
		r.Start = new(j.head.Attested)
	}
	if j.due != nil && j.mayCarry(j.due.Motion) {
		r.Motion = j.due
	} else if r.Roster = j.roster(); j.due == nil {
		// With a motion due, the next height has no cohort and so is free to carry it.
		r.Cohort = j.listed(j.liveOffers())
	}
	if j.config.Sliced && r.Roster != nil {
		if r.Sums = j.settledSums(r.Roster); r.Sums == nil {
			r.Roster = nil
		}
	}
	hash := r.hash()
	j.current().records[hash] = r
	return hash
}

func (j judge) Received(value agree.Value) bool {
	r := j.current().records[value]
	if r == nil || j.head.Unapplied { // a member that left the last height unapplied can check no more, and leaves the rest to Sound
		return r != nil && r.Previous == j.head.Previous
	}
	// What a quorum has prevoted is past dispute: someone may be locked on it.
	return j.follows(r) && j.wellFormed(r) && j.holdsAll(r) && (len(r.Roster) == 0 || j.hides(j.named(r.Roster))) &&
		(len(r.Sums) == 0 || j.agreement.Backed(value) || slices.Equal(r.Sums, j.settledSums(r.Roster)))
}

func (j judge) Sound(value agree.Value) bool {
	r := j.current().records[value]
	return j.follows(r) && j.wellFormed(r) &&
		!slices.ContainsFunc(r.Cohort, func(e entry) bool { return j.current().find(kindOffer, e).shares == nil })
}

func (j judge) Fair(value agree.Value) bool {
	includes := func(entries []entry, held []*message, enough func([]*message) bool) bool {
		overdue := slices.DeleteFunc(held, func(msg *message) bool { return j.now.Sub(msg.arrived) < j.patience() })
		if len(entries) == 0 {
			return !enough(overdue)
		}
		return !slices.ContainsFunc(overdue, func(msg *message) bool {
			return !slices.ContainsFunc(entries, func(e entry) bool { return e.Member == msg.author })
		})
	}
	r := j.current().records[value]
	counted := includes(r.Roster, j.contributions(), j.hides) || len(r.Roster) == 0 && j.sumsOverdue()
	switch {
	case r.Motion != nil:
		return true
	case j.due != nil && len(r.Cohort) == 0:
		return counted
	case j.due != nil && j.now.Sub(j.dueSince) >= j.patience():
		return false
	}
	return counted && includes(r.Cohort, j.liveOffers(), func(offers []*message) bool { return len(offers) >= j.config.MinSites })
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
	if len(r.Sums) != min(len(r.Roster), 1)*m.slicing.count() {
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
	for slice, digest := range r.Sums {
		if len(b.vectors[digest]) != m.slicing.size(slice) {
			return false
		}
	}
	return !slices.ContainsFunc(r.Cohort, func(e entry) bool { return b.find(kindOffer, e) == nil })
}
