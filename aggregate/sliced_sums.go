package aggregate

import (
	"encoding/binary"
	"maps"
	"math/big"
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

// aggregators returns the members that should now sum a slice. The next in the ring stands in for one that
// is silent, withholds or has summed wrongly, and one more joins each time that the wait has doubled.
func (s *sliced) aggregators(now time.Time, of sumOf) (members []int) {
	wanted := aggregatorsPerSlice
	if !s.since.IsZero() {
		wanted += bits.Len64(uint64(now.Sub(s.rosterSince) / s.m.config.DropoutAfter))
	}
	wrong := s.wrongAbout(of)
	for i := 0; i < len(s.ring) && len(members) < wanted; i++ {
		if member := s.ring[(of.slice+i)%len(s.ring)]; !s.m.silent(now, member) && !s.withholds(now, member) && !slices.Contains(wrong, member) {
			members = append(members, member)
		}
	}
	return members
}

// wrongAbout returns who has signed another sum than this member found by adding the pieces itself.
func (s *sliced) wrongAbout(of sumOf) (members []int) {
	right, known := s.computed[of]
	for _, msg := range s.m.current().sums[of] {
		if known && msg.body.(*sliceSum).Digest != right {
			members = append(members, msg.author)
		}
	}
	return members
}

func (s *sliced) badAggregators() []string {
	names := map[string]bool{}
	for of := range s.computed {
		for _, member := range s.wrongAbout(of) {
			names[s.m.members[member].Name] = true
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
// added up itself, or one that two of the slice's aggregators have signed and nobody disputes.
func (s *sliced) settled(now time.Time, of sumOf) (digest Hash, ok bool) {
	b := s.m.current()
	if digest, ok = s.computed[of]; !ok {
		signers := slices.DeleteFunc(s.aggregators(now, of), func(member int) bool { return !b.hasSummed(member, of) })
		if len(signers) < aggregatorsPerSlice || b.disputed(of) {
			return digest, false
		}
		digest = b.sums[of][0].body.(*sliceSum).Digest
	}
	return digest, len(b.vectors[digest]) == s.size(of.slice)
}

func (s *sliced) sums(now time.Time, roster []entry) (digests []Hash, settled bool) {
	hash := rosterHash(roster)
	for slice := range s.count() {
		digest, ok := s.settled(now, sumOf{hash, slice})
		if !ok {
			return nil, false
		}
		digests = append(digests, digest)
	}
	return digests, digests != nil
}

func (s *sliced) pending(now time.Time) bool {
	if s.count() == 0 || s.overdue(now) {
		return false
	}
	roster := s.m.roster(now)
	if roster == nil {
		return false
	}
	_, settled := s.sums(now, roster)
	return !settled
}

// overdue lets a round be void, since Byzantine members could hold its sums up for ever. It leaves
// time to put a withholder out first.
func (s *sliced) overdue(now time.Time) bool {
	return !s.since.IsZero() && now.Sub(s.since) >= s.m.config.RoundTimeout+4*s.m.config.DropoutAfter
}

// sumSlices does this member's share of the summing, over the roster as it sees it. Members
// come to see the same one, and the sums of any other are wasted but give nothing away.
func (s *sliced) sumSlices(now time.Time) error {
	if s.count() == 0 || !s.m.gathered(now) || !s.hearsQuorum(now) {
		s.since, s.lacks, s.requests = time.Time{}, nil, nil
		return nil
	}
	s.trackRequests(now)
	roster := s.m.roster(now)
	if hash := rosterHash(roster); hash != s.roster || s.since.IsZero() {
		s.roster, s.rosterSince = hash, now
	}
	if s.since.IsZero() {
		s.since = now
	}
	var lacks []lack
	for slice := 0; slice < s.count() && roster != nil; slice++ {
		missing, err := s.sumSlice(now, s.m.named(roster), sumOf{s.roster, slice})
		if err != nil {
			return err
		}
		if missing == nil || now.Sub(s.rosterSince) < s.m.moment() { // the pieces may be on their way
			continue
		}
		lacks = append(lacks, *missing)
		if !slices.ContainsFunc(s.lacks, func(l lack) bool { return l.Slice == slice }) {
			s.m.nextStatus, s.m.effects.Wake = time.Time{}, now
		}
	}
	s.lacks = s.insist(now, lacks)
	return nil
}

func (s *sliced) hearsQuorum(now time.Time) bool {
	heard := 0
	for member := range s.m.members {
		if !s.m.silent(now, member) {
			heard++
		}
	}
	return heard >= s.m.quorum()
}

// sumSlice adds up a slice if this member is one of its aggregators, or if the sum is disputed. The first
// of them publishes the sum, and the others only its hash.
func (s *sliced) sumSlice(now time.Time, roster []*message, of sumOf) (missing *lack, err error) {
	b, computed := s.m.current(), s.computed
	own := sliceSum{Roster: of.roster, Slice: of.slice}
	var vector []byte
	if _, known := computed[of]; !known {
		if _, settled := s.settled(now, of); settled || !b.disputed(of) && !slices.Contains(s.aggregators(now, of), s.m.self) {
			return nil, nil
		}
		if vector, missing = s.addUp(roster, of.slice); missing != nil {
			return missing, nil
		}
		computed[of] = sliceHash(vector)
	}
	own.Digest = computed[of]
	turn, late := slices.Index(s.aggregators(now, of), s.m.self), now.Sub(s.rosterSince) >= s.m.config.DropoutAfter
	switch {
	case turn < 0:
		return nil, nil
	case b.vectors[own.Digest] == nil && (turn == 0 || late):
		if own.Vector = vector; vector == nil {
			own.Vector, _ = s.addUp(roster, of.slice) // it has done so before, and keeps the pieces
		}
	case b.hasSummed(s.m.self, of):
		return nil, nil
	}
	_, err = s.m.send(now, kindSum, 0, own)
	return nil, err
}

// awaited holds the aggregators that owe a sum, and the members whose pieces they say they lack.
// Either of the two may be at fault.
func (s *sliced) awaited(now time.Time) map[int]bool {
	awaited, roster := map[int]bool{}, rosterHash(s.m.roster(now))
	for slice := range s.count() {
		of := sumOf{roster, slice}
		if _, ok := s.settled(now, of); ok {
			continue
		}
		for _, aggregator := range s.aggregators(now, of) {
			lacks := s.lacksOf(now, aggregator)
			i := slices.IndexFunc(lacks, func(l lack) bool { return l.Slice == slice })
			for member := range s.m.members {
				if i >= 0 && lacks[i].from(member) || member == aggregator && !s.m.current().hasSummed(aggregator, of) {
					awaited[member] = true
				}
			}
		}
	}
	return awaited
}

// addUp sums one slice of some contributions, or else says whose pieces it lacks.
func (s *sliced) addUp(roster []*message, slice int) (vector []byte, missing *lack) {
	var pieces [][]byte
	var absent big.Int
	for _, msg := range roster {
		held := s.pieceOf(msg, slice)
		if pieces = append(pieces, held); held == nil {
			absent.SetBit(&absent, msg.author, 1)
		}
	}
	if absent.Sign() != 0 {
		return nil, &lack{Slice: slice, Members: absent.Bytes()}
	}
	total := make([]uint64, s.size(slice)/8)
	for _, held := range pieces {
		addWords(total, held)
	}
	vector, _ = binary.Append(nil, binary.LittleEndian, total) // uint64 has a fixed size
	return vector, nil
}
