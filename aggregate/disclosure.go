package aggregate

import (
	"slices"
)

// Held-out sets do not change, so two exact sums over rosters one site apart would give that site's
// scores. These rules say which scores a round may sum, how exactly, and over which rosters.

// A Precision is how a site reports the scores of one set.
type Precision uint8

// The precisions.
const (
	Withheld Precision = iota // all zeros, since too few sites hold such a set to hide each other
	Noised                    // with secret noise, the same each time for the same answer
	Exact
)

// HeldOut is what a site says in advance of its validation and test sets. A site that does not know yet claims both.
type HeldOut struct {
	Lacks [2]bool `cbor:"1,keyasint"` // by OnValidation and OnTest
	// Tag changes with the cases of any set, and says nothing else of them.
	Tag Hash `cbor:"2,keyasint"`
	// Apart says that the site is in no sum, and tests the result on its own. Publishes says that it agrees to publish its part of the test's sum.
	Apart     bool `cbor:"3,keyasint,omitempty"`
	Publishes bool `cbor:"4,keyasint,omitempty"`
	// Earlier lists the exact sums of earlier studies that the site was in. Published says that it made its part of one known.
	Earlier   []EarlierSum `cbor:"5,keyasint,omitempty"`
	Published bool         `cbor:"6,keyasint,omitempty"`
}

// Disclosure is how the sites of a cohort report their scores.
type Disclosure struct {
	Precisions [3]Precision // by set
	// MostCases is the most validation cases that this site may report. One with more scales its scores down.
	MostCases int64
	// NoneExact says that this study has read no exact sum.
	NoneExact bool
}

const (
	// wholeTries is how often a closing step waits for an exact sum over its whole cohort.
	wholeTries = maxStepVoids - 1
	// A site declares its cases in lots, since their exact number would take the noise off it.
	lot = 16
	// A site may report this many lots of validation cases, or half its weight if that is more.
	leastLots = 8
)

// The values of Attested.Summed that name no roster.
var (
	noExactSum  = Hash{1}
	manyRosters = Hash{2} // protocol 1 summed exact scores in every round
)

// private reports whether a privacy budget noises all scores. Sites then declare nothing of their held-out sets.
func (c Config) private() bool { return c.MaxParticipations > 0 }

// summed is Attested.Summed, which the first heads and those of protocol 1 leave zero.
func (h Head) summed() Hash {
	switch {
	case h.Summed != Hash{}:
		return h.Summed
	case h.Height <= 1:
		return noExactSum
	}
	return manyRosters
}

// heldOutHash names some sites, their held-out cases, and which of them publish.
func heldOutHash(offers []*message) Hash {
	var parts [][]byte
	for _, o := range offers {
		held := o.body.(*offer).HeldOut
		if held.Publishes {
			held.Tag = labelledHash("consilium publishes 1", held.Tag[:])
		}
		parts = append(parts, o.Author[:], held.Tag[:])
	}
	return labelledHash("consilium held out 2", parts...)
}

// precisions are by set.
func (m *Machine) precisions(offers []*message) (of [3]Precision) {
	precision, summed := Noised, m.head.summed()
	if m.config.private() {
		return [3]Precision{Noised, Noised, Noised}
	}
	if m.head.Stage == Closing && (summed == noExactSum && m.mayBeFirstExact(offers) || summed == heldOutHash(offers) && m.head.Voids < wholeTries) {
		precision = Exact
	}
	of[OnTraining] = precision // only a site that holds some offers
	for _, set := range []int{OnValidation, OnTest} {
		holders := len(slices.DeleteFunc(slices.Clone(offers), func(o *message) bool { return o.body.(*offer).HeldOut.Lacks[set] }))
		// The void round may have had too few holders, and training must not wait for them.
		doubtful := m.head.Stage == Training && m.head.Voids > 0 && holders < len(offers)
		if holders >= m.config.MinSites && !doubtful {
			of[set] = precision
		}
	}
	return of
}

func (c *cohort) exact() bool {
	return slices.ContainsFunc(c.sets, func(set int) bool { return c.precisions[set] == Exact })
}

// needsWholeCohort reports whether this try at an exact sum is void unless every site of the cohort is in it.
func (m *Machine) needsWholeCohort() bool { return m.cohort.exact() && m.head.Voids < wholeTries }

// mostLots ties a site's say in the gate and in the choice of the best model to its weight.
func (c *cohort) mostLots(place int) uint32 { return max(leastLots, c.weights[place]/(2*lot)) }

// bounded reports whether mostLots holds for some scores. A fit takes all cases, so as to be the pooled one.
func (m *Machine) bounded(evaluation int) bool {
	return m.cohort.sets[evaluation] == OnValidation && !m.fits()
}

func (m *Machine) cases(s Scores) int64 {
	if m.fits() {
		return s.Counts[0]
	}
	return m.config.Cases(s)
}

// declare gives the lots of cases in each evaluation, rounded up.
func (m *Machine) declare(scores []Scores) (lots []uint32) {
	for i := 0; i < len(scores) && !m.config.private(); i++ {
		lots = append(lots, uint32((m.cases(scores[i])+lot-1)/lot))
	}
	return lots
}

// mayDeclare reports whether the site at a place may contribute scores of so many lots.
func (m *Machine) mayDeclare(place int, lots []uint32) bool {
	if m.config.private() {
		return len(lots) == 0
	}
	if len(lots) != len(m.cohort.sets) {
		return false
	}
	for i, count := range lots {
		if count > 0 && m.cohort.precisions[m.cohort.sets[i]] == Withheld || m.bounded(i) && count > m.cohort.mostLots(place) {
			return false
		}
	}
	return true
}

// holders returns the contributions that have cases in an evaluation. Under privacy any may.
func holders(roster []*message, evaluation int) []*message {
	return slices.DeleteFunc(slices.Clone(roster), func(msg *message) bool {
		lots := msg.body.(*contribution).Lots
		return len(lots) > 0 && lots[evaluation] == 0
	})
}

// noised reports whether an evaluation's sum may carry noise. A site that scales its scores down adds some too.
func (m *Machine) noised(roster []*message, evaluation int) bool {
	return m.cohort.precisions[m.cohort.sets[evaluation]] == Noised || m.bounded(evaluation) && slices.ContainsFunc(roster, func(msg *message) bool {
		return msg.body.(*contribution).Lots[evaluation] == m.cohort.mostLots(m.cohort.place(msg.author))
	})
}

// hides reports whether some countable contributions may be summed and read.
func (m *Machine) hides(roster []*message) bool {
	c := &m.cohort
	if len(roster) < m.config.MinSites || c.update != nil && !m.hidesUpdates(roster) {
		return false
	}
	if m.needsWholeCohort() && len(roster) < len(c.offers) {
		return false
	}
	for evaluation := range c.sets {
		if n := len(holders(roster, evaluation)); n > 0 && n < m.config.MinSites {
			return false
		}
	}
	return true
}

// summedAfter notes an exact sum once its record is decided. Shares are then revealed, so it has
// been read even if the round turns out void, or this member cannot apply it.
func (m *Machine) summedAfter(r *record) Hash {
	if len(r.Roster) == 0 || !m.cohort.exact() {
		return m.head.summed()
	}
	var offers []*message
	for _, place := range m.places(r.Roster) {
		offers = append(offers, m.cohort.offers[place])
	}
	return heldOutHash(offers)
}

// credible reports whether summed scores fit the cases that the roster declared.
func (m *Machine) credible(scores []Scores, roster []*message) bool {
	for i := 0; i < len(scores) && !m.config.private(); i++ {
		var largest, total int64
		for _, msg := range roster {
			cases := lot * int64(msg.body.(*contribution).Lots[i])
			largest, total = max(largest, cases), total+cases
		}
		if cases := m.cases(scores[i]); cases <= largest-lot || cases > total || !m.fits() && !m.config.Consistent(scores[i], len(roster)) {
			return false
		}
	}
	return true
}
