package aggregate

import (
	"slices"
	"time"
)

// closed reports whether a record may be proposed.
func (m *Machine) closed(now time.Time) bool {
	return m.gathered(now) && (m.rollbackDue() || !m.summing.pending(now))
}

// gathered reports whether there is something to decide, and no offer or contribution left to wait for.
func (m *Machine) gathered(now time.Time) bool {
	idle := len(m.cohort.offers) == 0
	switch {
	case m.rollbackDue(): // it discards the round, so it need not wait for it
		return true
	case m.head.Unapplied:
		return false
	case m.head.Stage == Attesting, idle && m.due != nil:
		return true
	case !m.needsCohort():
		return false
	}
	waited := now.Sub(m.entered)
	if waited < m.voidPause(now) {
		return false
	}
	for member := range m.members {
		if waited < m.config.RoundTimeout && m.awaits(now, member) {
			return false
		}
	}
	return !idle || len(m.liveOffers(now)) >= m.config.MinSites
}

// voidPause doubles with each void round, so that a federation that cannot train does not fill
// its disks with records. It ends when this round has a roster, or the next one may have.
func (m *Machine) voidPause(now time.Time) time.Duration {
	voids := m.head.Voids
	if voids < 2 || len(m.cohort.offers) == 0 || m.hides(m.contributions(now)) {
		return 0
	}
	if m.mended || slices.ContainsFunc(m.peers, func(p peer) bool { return p.mended && p.height == m.head.Height }) {
		voids = 2
	}
	return min(m.config.RoundTimeout, m.moment()<<min(voids-2, 16))
}

// awaits reports whether a live member still owes this height a message.
func (m *Machine) awaits(now time.Time, member int) bool {
	p, seated := m.peers[member], m.cohort.place(member) >= 0
	// A member far behind is not waited for: it will offer when it has caught up.
	willOffer := m.offers(&p) && (seated || member == m.self || p.stamp == 0 || p.height+1 >= m.head.Height)
	var named uint32
	for _, sent := range m.current().from(kindAbstention, member) {
		named = max(named, sent.body.(*abstention).Serial)
	}
	owes := seated && !m.answered(member) || willOffer && m.nextSerial(member) <= named
	return owes && !m.silent(now, member)
}

// countable reports whether a held contribution fits this round.
func (m *Machine) countable(msg *message) bool {
	c, place := msg.body.(*contribution), m.cohort.place(msg.author)
	return place >= 0 && c.Context == m.head.context() && m.summing.fits(c) && m.mayDeclare(place, c.Lots) && m.mayState(place, c.Statement)
}

// contributions returns those that should count. Members must come to see the same
// ones, so a site that has signed two counts with neither.
func (m *Machine) contributions(now time.Time) (held []*message) {
	for _, o := range m.cohort.offers {
		sent := m.current().from(kindContribution, o.author)
		if len(sent) == 1 && m.countable(sent[0]) && m.summing.available(now, o.author) {
			held = append(held, sent[0])
		}
	}
	return held
}

// roster is nil if the contributions would not hide each other.
func (m *Machine) roster(now time.Time) []entry {
	if held := m.contributions(now); m.hides(held) {
		return m.listed(held)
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
func (m *Machine) liveOffers(now time.Time) (held []*message) {
	if !m.needsCohort() {
		return nil
	}
	for member := range m.peers {
		var newest *message
		for _, msg := range m.current().from(kindOffer, member) {
			if msg.shares != nil && (newest == nil || msg.body.(*offer).Serial > newest.body.(*offer).Serial) {
				newest = msg
			}
		}
		if newest != nil && !m.silent(now, member) {
			held = append(held, newest)
		}
	}
	if !m.couldSeat(held) || !m.head.Publishing && len(summable(held)) < len(held) && len(summable(held)) < m.config.MinSites {
		return nil
	}
	return held
}

// listed is nil for fewer than MinSites.
func (m *Machine) listed(held []*message) (entries []entry) {
	if len(held) < m.config.MinSites {
		return nil
	}
	for _, msg := range held {
		entries = append(entries, entry{Member: msg.author, Message: msg.id})
	}
	return entries
}
