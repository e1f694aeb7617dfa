package aggregate

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"maps"
	"math"
	"slices"
)

// CohortSize is how many of some sites train in a round. It may be under the fewest that a sum needs.
func CohortSize(participation float64, sites int) int {
	return int(math.Ceil(float64(participation*float64(sites)) - 1e-9))
}

// choose picks a training round's cohort from the offers that the record before named. Under a
// budget, those who have sat least go first, so that all spend theirs by the end.
func (m *Machine) choose(offers []*message) []*message {
	offers = m.withBudget(offers, m.head.Participations)
	if len(offers) < m.config.MinSites {
		return nil
	}
	lot := func(o *message) []byte { return m.lot("consilium cohort 1", o.Author) }
	slices.SortFunc(offers, func(a, b *message) int {
		return cmp.Or(m.head.Participations[m.nameOf(a)]-m.head.Participations[m.nameOf(b)], bytes.Compare(lot(a), lot(b)))
	})
	offers = offers[:max(m.config.MinSites, CohortSize(cmp.Or(m.config.Participation, 1), len(offers)))]
	slices.SortFunc(offers, func(a, b *message) int { return a.author - b.author })
	return offers
}

// lot ranks members at this height, in an order that none of them can choose.
func (m *Machine) lot(label string, member Key) []byte {
	hash := labelledHash(label, m.federation[:], binary.BigEndian.AppendUint64(nil, m.head.Height), member[:])
	return hash[:]
}

func (m *Machine) nameOf(msg *message) string { return m.members[msg.author].Name }

func (m *Machine) withBudget(offers []*message, participations map[string]int) []*message {
	return slices.DeleteFunc(slices.Clone(offers), func(o *message) bool {
		return m.config.MaxParticipations > 0 && participations[m.nameOf(o)] >= m.config.MaxParticipations
	})
}

// participationsAfter charges this height's cohort, whatever comes of the round, and notes who offers for the next.
func (m *Machine) participationsAfter(r *record) map[string]int {
	if m.config.MaxParticipations == 0 {
		return nil
	}
	participations := map[string]int{}
	maps.Copy(participations, m.head.Participations)
	switch {
	case r.rollsBack():
		// A member that could not apply the height before does not know this cohort, so all are charged.
		for name := range participations {
			if !m.head.Paused && m.head.Stage != Done {
				participations[name] = min(participations[name]+1, m.config.MaxParticipations)
			}
		}
	case m.head.Stage == Training:
		for _, o := range m.cohort.offers {
			participations[m.nameOf(o)]++
		}
	}
	for _, e := range r.Cohort {
		participations[m.members[e.Member].Name] += 0
	}
	return participations
}

// outOfBudget reports whether budgets have run out so far that no round can be held.
func (m *Machine) outOfBudget(participations map[string]int, members []Member) bool {
	var spent, left int
	for _, member := range members {
		if sat, trains := participations[member.Name]; trains && sat < m.config.MaxParticipations {
			left++
		} else if trains {
			spent++
		}
	}
	return spent > 0 && left < m.config.MinSites
}

// couldSeat reports whether these offers are of use to the next height. Naming them otherwise
// would make one empty record after another while a site with budget is away.
func (m *Machine) couldSeat(offers []*message) bool {
	if m.config.MaxParticipations == 0 || m.head.Stage != Training || len(m.cohort.offers) > 0 && m.head.Round+1 >= m.config.Rounds {
		return true
	}
	participations := m.participationsAfter(new(record))
	return m.outOfBudget(participations, m.members) || len(m.withBudget(offers, participations)) >= m.config.MinSites
}
