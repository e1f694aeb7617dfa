package aggregate

import (
	"errors"
	"fmt"
	"time"

	"consilium/aggregate/internal/agree"
	"consilium/aggregate/internal/mask"
)

func (m *Machine) vote(now time.Time) error {
	if m.wary(now) {
		return nil
	}
	messages, wake := m.agreement.Step(now, proposalCheck{m, now})
	if !wake.IsZero() && wake.Before(m.effects.Wake) {
		m.effects.Wake = wake
	}
	for _, msg := range messages {
		var body any = vote{msg.Value}
		if msg.Kind == agree.Proposal {
			body = proposal{*m.current().records[msg.Value], msg.ValidView}
		}
		if _, err := m.send(now, kindProposal+kind(msg.Kind), msg.View, body); err != nil {
			return err
		}
	}
	return nil
}

// decide reveals this member's shares once it holds a certified record. It
// reveals once a height, restarts included, and an offer sits in one height's
// cohort only, so it never gives out both secrets of an offer.
func (m *Machine) decide(now time.Time) error {
	if m.decision != nil {
		return nil
	}
	decision := m.certified()
	if decision == nil {
		return nil
	}
	own := m.current().from(kindReveal, m.self)
	if len(own) > 0 {
		decision = own[0].body.(*reveal)
	}
	r := &decision.Record
	if m.head.Unapplied && !r.rollsBack() {
		return nil // the others did apply the height before; the owner must fetch their state
	}
	if err := m.checkDecision(r); err != nil {
		return err
	}
	m.decision, m.decidedAt = decision, now
	if len(m.current().from(m.summing.sharesKind(), m.self)) > 0 || m.self < 0 {
		return nil
	}
	var shares []mask.Share
	if roster := m.places(r.Roster); len(roster) > 0 {
		shares = make([]mask.Share, len(m.cohort.offers))
		for place, o := range m.cohort.offers {
			if o.shares != nil {
				shares[place] = o.shares[mask.Revealed(place, roster)]
			}
		}
	}
	body := m.summing.sharesBody(reveal{Record: *r, Certificate: decision.Certificate, Shares: shares})
	_, err := m.send(now, m.summing.sharesKind(), 0, body)
	return err
}

func (m *Machine) checkDecision(r *record) error {
	if !m.follows(r) && (!r.rollsBack() || r.Previous != m.head.Previous) {
		return fmt.Errorf("at height %d the federation holds another state than this site does; "+
			"check that every site runs the same release", m.head.Height)
	}
	if !m.wellFormed(r) {
		return errors.New("a quorum signed a record that breaks the rules; stop the federation and find out which members did")
	}
	return nil
}

// certified returns this height's record and its certificate, if both are held.
func (m *Machine) certified() *reveal {
	b := m.current()
	if b.decided != nil {
		return &reveal{Record: b.decided.Record, Certificate: b.decided.Certificate}
	}
	value, view, ok := m.agreement.Decision()
	if !ok || b.records[value] == nil {
		return nil
	}
	c := certificate{View: uint16(view)}
	for member := range m.members {
		for _, msg := range b.slots[slot{kindPrecommit, member, c.View}] {
			if msg.body.(*vote).Record == value {
				c.Signers = append(c.Signers, endorsement{Member: member, Signature: msg.signature})
				break
			}
		}
	}
	return &reveal{Record: *b.records[value], Certificate: c}
}

func (m *Machine) places(roster []entry) (places []int) {
	for _, e := range roster {
		places = append(places, m.cohort.place(e.Member))
	}
	return places
}
