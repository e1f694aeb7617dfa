package aggregate

import (
	"slices"
	"time"
)

// After the last closing step there may be one more height, in which some sites publish their own test results, unmasked.
// It is left out unless a site has agreed to that, or has stood apart from every sum.

// A Statement is what one site published. Its owner gives the body a meaning, and must take any.
type Statement struct {
	Site string `cbor:"1,keyasint"`
	// Apart says that the site stood apart from the sums. It may then have no body.
	Apart bool   `cbor:"2,keyasint,omitempty"`
	Body  []byte `cbor:"3,keyasint,omitempty"`
}

// Statements is nil unless the height published some.
func (e Entry) Statements() []Statement {
	if len(e.Scores) == 0 {
		return nil
	}
	return e.Scores[0].Statements
}

// Summed reports whether a site was in the height's sum.
func (e Entry) Summed(site string) bool {
	return slices.Contains(e.Roster, site) && !e.Publishing()
}

// Publishing reports whether the height was one that publishes.
func (e Entry) Publishing() bool { return e.Start != nil && e.Start.Publishing }

// Publish answers Work that is Publishing. The body is empty for a site that has nothing to say, or may not.
func (m *Machine) Publish(now time.Time, height uint64, body []byte) error {
	return m.contribute(now, height, nil, nil, body)
}

// nearsPublishing reports whether this height's offers may be for the one that publishes. Only then does a site that stands apart offer.
func (m *Machine) nearsPublishing() bool {
	return m.config.MaxStatement > 0 && m.head.Stage == Closing && m.head.Step >= len(m.config.Closing)-1
}

// offers reports whether an offer is due from a member at this height.
func (m *Machine) offers(p *peer) bool {
	if p.apart {
		return m.nearsPublishing()
	}
	return !p.idle
}

func isApart(o *message) bool { return o.body.(*offer).HeldOut.Apart }

// summable leaves out the offers of the sites that stand apart.
func summable(offers []*message) []*message { return slices.DeleteFunc(slices.Clone(offers), isApart) }

// mayPublish reports whether the site at a place may give a statement a body.
func (m *Machine) mayPublish(place int) bool {
	o := m.cohort.offers[place]
	return m.head.Publishing && !m.config.private() && (isApart(o) || slices.Contains(m.head.Publishers, m.nameOf(o)))
}

func (m *Machine) mayState(place int, body []byte) bool {
	return len(body) == 0 || len(body) <= m.config.MaxStatement && m.mayPublish(place)
}

// publishers picks, of the sites in the last step's test sum, those that may publish their part of it. The sum less those parts is
// the rest's, so the rest are none or MinSites. Consent is part of heldOutHash, so every exact sum of a study picks the same.
func (m *Machine) publishers(roster []*message) (names []string) {
	test := slices.Index(m.cohort.sets, OnTest)
	if test < 0 || m.cohort.precisions[OnTest] != Exact {
		return nil
	}
	summed := holders(roster, test)
	heldOut := func(msg *message) HeldOut { return m.cohort.offers[m.cohort.place(msg.author)].body.(*offer).HeldOut }
	all := !slices.ContainsFunc(summed, func(msg *message) bool { return !heldOut(msg).Publishes })
	// A row of an earlier study may be of the same patients, so it counts as published here too.
	hidden := len(slices.DeleteFunc(slices.Clone(summed), func(msg *message) bool { return heldOut(msg).Published }))
	for _, msg := range summed {
		switch held := heldOut(msg); {
		case !held.Publishes:
		case all || held.Published && hidden >= m.config.MinSites:
			names = append(names, m.nameOf(msg))
		case !held.Published && hidden > m.config.MinSites:
			names, hidden = append(names, m.nameOf(msg)), hidden-1
		}
	}
	return names
}

// goOnToPublish follows the sum of the last closing step, if anyone may have something to say.
func (m *Machine) goOnToPublish(step *Step, r *record) {
	after := &step.After
	if !m.nearsPublishing() || m.head.Publishing || step.Void != "" || after.Stage != Attesting {
		return
	}
	publishers := m.publishers(m.named(r.Roster))
	if len(publishers) > 0 || slices.ContainsFunc(r.Cohort, func(e entry) bool { return isApart(m.current().find(kindOffer, e)) }) {
		after.Stage, after.Step, after.Findings = Closing, len(m.config.Closing), m.head.Findings
		after.Publishing, after.Publishers = true, publishers
	}
}

// statements stand for the scores of the height that publishes.
func (m *Machine) statements(roster []*message) []Scores {
	var all Scores
	for _, msg := range roster {
		s := Statement{m.nameOf(msg), isApart(m.cohort.offers[m.cohort.place(msg.author)]), msg.body.(*contribution).Statement}
		if s.Apart || len(s.Body) > 0 {
			all.Statements = append(all.Statements, s)
		}
	}
	return []Scores{all}
}
