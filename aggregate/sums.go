package aggregate

import (
	"maps"
	"math/bits"
	"slices"
	"time"
)

// aggregatorsPerSlice is how many members must give the same sum before one that has not added it up believes it.
const aggregatorsPerSlice = 2

// sumOf names a sum that has one right value, since a roster binds every piece.
type sumOf struct {
	roster Hash
	slice  int
}

func rosterHash(roster []entry) Hash { return labelledHash("consilium roster 1", encode(roster)) }

// line returns the members that should now sum a slice. The next in turn stands in for one that
// is silent, withholds or has summed wrongly, and one more joins each time that the wait has doubled.
func (j judge) line(of sumOf) (members []int) {
	s, wanted := &j.slicing, aggregatorsPerSlice
	if !s.since.IsZero() {
		wanted += bits.Len64(uint64(j.now.Sub(s.rosterSince) / j.config.DropoutAfter))
	}
	wrong := j.wrongAbout(of)
	for i := 0; i < len(s.aggregators) && len(members) < wanted; i++ {
		if member := s.aggregators[(of.slice+i)%len(s.aggregators)]; !j.Silent(member) && !j.withholds(member) && !slices.Contains(wrong, member) {
			members = append(members, member)
		}
	}
	return members
}

// wrongAbout returns who has signed another sum than this member found by adding the pieces itself.
func (m *Machine) wrongAbout(of sumOf) (members []int) {
	right, known := m.slicing.computed[of]
	for _, msg := range m.current().sums[of] {
		if known && msg.body.(*sliceSum).Digest != right {
			members = append(members, msg.author)
		}
	}
	return members
}

func (m *Machine) badAggregators() []string {
	names := map[string]bool{}
	for of := range m.slicing.computed {
		for _, member := range m.wrongAbout(of) {
			names[m.members[member].Name] = true
		}
	}
	return slices.Sorted(maps.Keys(names))
}

func (b *messageLog) disputed(of sumOf) bool {
	given := b.sums[of]
	return slices.ContainsFunc(given, func(msg *message) bool { return msg.body.(*sliceSum).Digest != given[0].body.(*sliceSum).Digest })
}

func (b *messageLog) hasSummed(member int, of sumOf) bool {
	return slices.ContainsFunc(b.sums[of], func(msg *message) bool { return msg.author == member })
}

// settled returns the hash of a sum that this member holds and believes: one that it has
// added up itself, or one that two of the slice's line have signed and nobody disputes.
func (j judge) settled(of sumOf) (digest Hash, ok bool) {
	b := j.current()
	if digest, ok = j.slicing.computed[of]; !ok {
		signers := slices.DeleteFunc(j.line(of), func(member int) bool { return !b.hasSummed(member, of) })
		if len(signers) < aggregatorsPerSlice || b.disputed(of) {
			return digest, false
		}
		digest = b.sums[of][0].body.(*sliceSum).Digest
	}
	return digest, len(b.vectors[digest]) == j.slicing.size(of.slice)
}

// settledSums is nil unless every slice of the roster is settled.
func (j judge) settledSums(roster []entry) (digests []Hash) {
	hash := rosterHash(roster)
	for slice := range j.slicing.count() {
		digest, ok := j.settled(sumOf{hash, slice})
		if !ok {
			return nil
		}
		digests = append(digests, digest)
	}
	return digests
}

// summing reports whether a closed round still waits for the sums of its slices.
func (j judge) summing() bool {
	if j.slicing.count() == 0 || j.sumsOverdue() {
		return false
	}
	roster := j.roster()
	return roster != nil && j.settledSums(roster) == nil
}

// sumsOverdue lets a round be void, since liars could hold its sums up for ever. It leaves time to put a withholder out first.
func (j judge) sumsOverdue() bool {
	since := j.slicing.since
	return !since.IsZero() && j.now.Sub(since) >= j.config.RoundTimeout+4*j.config.DropoutAfter
}

// sumSlices does this member's share of the summing, over the roster as it sees it. Members
// come to see the same one, and the sums of any other are wasted but give nothing away.
func (m *Machine) sumSlices(now time.Time) error {
	s, j := &m.slicing, judge{m, now}
	if s.count() == 0 || !j.gathered() || !j.hearsQuorum() {
		s.since, s.lacks, s.requests = time.Time{}, nil, nil
		return nil
	}
	j.trackRequests()
	roster := j.roster()
	if hash := rosterHash(roster); hash != s.roster || s.since.IsZero() {
		s.roster, s.rosterSince = hash, now
	}
	if s.since.IsZero() {
		s.since = now
	}
	var lacks []lack
	for slice := 0; slice < s.count() && roster != nil; slice++ {
		missing, err := j.sumSlice(m.named(roster), sumOf{s.roster, slice})
		if err != nil {
			return err
		}
		if missing == nil || now.Sub(s.rosterSince) < m.moment() { // the pieces may be on their way
			continue
		}
		lacks = append(lacks, *missing)
		if !slices.ContainsFunc(s.lacks, func(l lack) bool { return l.Slice == slice }) {
			m.nextStatus, m.effects.Wake = time.Time{}, now
		}
	}
	s.lacks = j.insist(lacks)
	return nil
}

func (j judge) hearsQuorum() bool {
	heard := 0
	for member := range j.members {
		if !j.Silent(member) {
			heard++
		}
	}
	return heard >= j.quorum()
}

// sumSlice adds up a slice if this member is in its line, or if the sum is disputed. The first
// in line publishes the sum, and the others only its hash.
func (j judge) sumSlice(roster []*message, of sumOf) (missing *lack, err error) {
	b, computed := j.current(), j.slicing.computed
	own := sliceSum{Roster: of.roster, Slice: of.slice}
	var vector []byte
	if _, known := computed[of]; !known {
		if _, settled := j.settled(of); settled || !b.disputed(of) && !slices.Contains(j.line(of), j.self) {
			return nil, nil
		}
		if vector, missing = j.addUp(roster, of.slice); missing != nil {
			return missing, nil
		}
		computed[of] = sliceHash(vector)
	}
	own.Digest = computed[of]
	turn, late := slices.Index(j.line(of), j.self), j.now.Sub(j.slicing.rosterSince) >= j.config.DropoutAfter
	switch {
	case turn < 0:
		return nil, nil
	case b.vectors[own.Digest] == nil && (turn == 0 || late):
		if own.Vector = vector; vector == nil {
			own.Vector, _ = j.addUp(roster, of.slice) // it has done so before, and keeps the pieces
		}
	case b.hasSummed(j.self, of):
		return nil, nil
	}
	_, err = j.send(j.now, kindSum, 0, own)
	return nil, err
}

// awaitedAggregators returns a test for the members that the summing waits for: those that owe a
// sum, and those whose pieces they say they lack. Either of the two may be the liar.
func (j judge) awaitedAggregators() func(member int) bool {
	awaited, roster := map[int]bool{}, rosterHash(j.roster())
	for slice := range j.slicing.count() {
		of := sumOf{roster, slice}
		if _, ok := j.settled(of); ok {
			continue
		}
		for _, aggregator := range j.line(of) {
			lacks := j.lacksOf(aggregator)
			i := slices.IndexFunc(lacks, func(l lack) bool { return l.Slice == slice })
			for member := range j.members {
				if i >= 0 && lacks[i].from(member) || member == aggregator && !j.current().hasSummed(aggregator, of) {
					awaited[member] = true
				}
			}
		}
	}
	return func(member int) bool { return awaited[member] }
}
