package aggregate

import (
	"errors"

	"consilium/aggregate/codec"
	"consilium/aggregate/internal/mask"
)

// revealedShares gathers the shares that match their hashes, by place and member.
func (m *Machine) revealedShares(r *record) (shares []map[int]mask.Share, enough bool) {
	roster := m.places(r.Roster)
	if len(roster) == 0 {
		return nil, true
	}
	for place, o := range m.cohort.masks {
		found := map[int]mask.Share{}
		for member := range m.members {
			for _, msg := range m.current().from(m.summing.sharesKind(), member) {
				given := sharesIn(msg)
				if place < len(given) && o.Matches(mask.Revealed(place, roster), member, given[place]) {
					found[member] = given[place]
				}
			}
		}
		if len(found) < m.quorum() {
			return nil, false
		}
		shares = append(shares, found)
	}
	return shares, true
}

func sharesIn(msg *message) []mask.Share {
	if r, ok := msg.body.(*reveal); ok {
		return r.Shares
	}
	return msg.body.(*bareShares).Shares
}

// unmask returns the roster's plain sum without its check word, or why the round is void.
func (m *Machine) unmask(r *record, shares []map[int]mask.Share) (sum []uint64, void string) {
	if len(r.Roster) == 0 {
		void = "too few sites contributed for the sum to hide them"
		if m.needsWholeCohort() {
			void = "the closing scores wait for every site that offered, and one did not contribute"
		}
		return nil, m.summing.whyNoRoster(void)
	}
	sum = m.summing.total(r)
	context := m.head.context()
	err := mask.Unmask(sum, context[:], m.cohort.masks, m.places(r.Roster), shares, m.quorum())
	if dealer, ok := errors.AsType[*mask.DealerError](err); ok {
		return nil, "the offer of " + m.members[m.cohort.offers[dealer.Place].author].Name + " did not fit its own shares"
	}
	sum, check := sum[:len(sum)-1], sum[len(sum)-1]
	if err != nil || check != checksum(sum)+uint64(len(r.Roster)) {
		return nil, "the masks did not cancel"
	}
	return sum, ""
}

func (m *Machine) readScores(sum []uint64, roster []*message) (scores []Scores) {
	rest := sum[len(sum)-len(m.cohort.sets)*m.scoreWords():]
	read := func(lanes codec.Lanes) []int64 {
		values := make([]int64, lanes.Count)
		rest = lanes.Read(rest, func(i int, value int64) { values[i] = value })
		return values
	}
	counts, sums := m.lanes()
	for evaluation := range m.cohort.sets {
		s := Scores{Counts: read(counts), Sums: read(sums), Noised: m.noised(roster, evaluation)}
		for _, msg := range holders(roster, evaluation) {
			s.Sites = append(s.Sites, m.nameOf(msg))
		}
		scores = append(scores, s)
	}
	return scores
}
