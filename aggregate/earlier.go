package aggregate

import "slices"

// Earlier studies have summed the same patients. Their counts by class are the same under any model, so a
// later study's exact sum must differ from each of theirs at no site, or at enough to hide each other.

// MaxEarlier is how many such sums an offer names: the newest.
const MaxEarlier = 32

// An EarlierSum is another study's exact sum, as a site that was in it declares.
type EarlierSum struct {
	_     struct{} `cbor:",toarray"`
	Study [8]byte  // the start of its hash
	Sites uint8
	Same  bool // the site has the patients that it had then
}

// overlapsEarlier reports whether an earlier sum has some of these sites' patients as they are,
// and whether it then differs from theirs at too few sites.
func (m *Machine) overlapsEarlier(offers []*message) (overlaps, tooLike bool) {
	unchanged := map[EarlierSum]int{}
	for _, o := range offers {
		for _, e := range o.body.(*offer).HeldOut.Earlier {
			if e.Same {
				unchanged[e]++
			}
		}
	}
	for sum, same := range unchanged {
		// One that has left and one that has joined may be the same site, with new keys or lying.
		differing := max(int(sum.Sites), len(offers)) - same
		tooLike = tooLike || differing != 0 && differing < m.config.MinSites
	}
	return len(unchanged) > 0, tooLike
}

// mayBeFirstExact reports whether a study that has read no exact sum may read one now. Where one of an
// earlier study overlaps, that needs the whole cohort, as the last try could leave out a site.
func (m *Machine) mayBeFirstExact(offers []*message) bool {
	overlaps, tooLike := m.overlapsEarlier(offers)
	return !tooLike && (!overlaps || m.head.Voids < wholeTries)
}

// ExactRoster names the sites of the exact sum that a study has read, if it has read one.
func ExactRoster(head Head, entries []Entry) (roster []string) {
	for height, e := range entries {
		after := head.Summed
		if height+1 < len(entries) && entries[height+1].Start != nil {
			after = entries[height+1].Start.Summed
		}
		// All sums of protocol 1 were exact, so its last stands for them.
		if len(e.Roster) > 0 && e.Start != nil && (e.Start.Summed == Hash{} || e.Start.Summed == noExactSum && after != noExactSum) {
			roster = e.Roster
		}
	}
	return slices.Clone(roster)
}
