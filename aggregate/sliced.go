package aggregate

import (
	"bytes"
	"errors"
	"slices"
	"time"

	"consilium/aggregate/internal/agree"
)

// sliced cuts each vector into slices, and has a few aggregators add up each, so that no member
// takes every contribution. Its state is that of one height.
type sliced struct {
	m    *Machine
	ring []int // slice i's aggregators are drawn from ring[i] onwards

	// As a contributor. The vector is in memory only, so a site that restarts withdraws.
	vector  []byte
	tree    merkleTree
	resent  map[delivery]time.Time
	flooded map[int]bool // by slice

	// As an aggregator.
	computed    map[sumOf]Hash // what this member has added up itself
	lacks       []lack
	requests    map[request]time.Time // that stand, and since when
	roster      Hash
	rosterSince time.Time
	since       time.Time // zero until the round has closed, with a quorum in reach
}

// enterHeight makes one slice for each site that offered, in an order that changes with the height.
func (s *sliced) enterHeight() {
	m := s.m
	*s = sliced{m: m, resent: map[delivery]time.Time{}, flooded: map[int]bool{}, computed: map[sumOf]Hash{}}
	if len(m.cohort.offers) == 0 {
		return
	}
	lots := map[int][]byte{}
	for _, e := range m.head.Cohort {
		s.ring, lots[e.Member] = append(s.ring, e.Member), m.lot("consilium summers 1", m.members[e.Member].Signing)
	}
	slices.SortFunc(s.ring, func(a, b int) int { return bytes.Compare(lots[a], lots[b]) })
}

func (s *sliced) maxSlices() int { return len(s.m.members) }

func (s *sliced) count() int { return min(len(s.ring), s.m.cohort.words) }

// bounds are in bytes.
func (s *sliced) bounds(slice int) (from, to int) {
	edge := func(slice int) int { return 8 * int(int64(slice)*int64(s.m.cohort.words)/int64(s.count())) }
	return edge(slice), edge(slice + 1)
}

func (s *sliced) size(slice int) int {
	from, to := s.bounds(slice)
	return to - from
}

func (*sliced) knows(kind) bool { return true }

func (s *sliced) check(msg *message) error {
	switch body := msg.body.(type) {
	case *contribution:
		if len(body.Vector) > 0 {
			return errors.New("malformed contribution")
		}
	case *piece:
		if !s.m.isSlice(body.Slice) || len(body.Path) > treeDepth(s.maxSlices()) {
			return errors.New("malformed piece")
		}
		msg.root = body.root()
	case *sliceSum:
		if !s.m.isSlice(body.Slice) || len(body.Vector) > 0 && sliceHash(body.Vector) != body.Digest {
			return errors.New("malformed sum")
		}
	}
	return nil
}

// fits leaves the length to binds, which checks each piece.
func (*sliced) fits(*contribution) bool { return true }

func (s *sliced) advance(now time.Time) error {
	if err := s.supplyPieces(now); err != nil {
		return err
	}
	return s.sumSlices(now)
}

func (s *sliced) missing() []lack {
	if s.m.decision != nil {
		return nil
	}
	return s.lacks
}

func (*sliced) sharesKind() kind { return kindShares }

func (*sliced) sharesBody(r reveal) any { return bareShares{r.Shares} }

// decisionPublishers is how many members publish a decision at once, since the shares travel without it.
const decisionPublishers = 3

func (s *sliced) publishDecision(now time.Time, leaving bool) error {
	m := s.m
	if m.self < 0 || m.current().decided != nil {
		return nil
	}
	n := len(m.members)
	turn := (m.self + n - agree.Proposer(n, m.head.Height, int(m.decision.Certificate.View))) % n
	if turn >= decisionPublishers && !leaving && now.Sub(m.decidedAt) < m.patience() {
		return nil
	}
	_, err := m.send(now, kindReveal, 0, m.decision)
	return err
}

func (s *sliced) holdsSums(r *record) bool {
	for slice, digest := range r.Sums {
		if len(s.m.current().vectors[digest]) != s.size(slice) {
			return false
		}
	}
	return true
}

func (s *sliced) total(r *record) []uint64 {
	sum := make([]uint64, s.m.cohort.words)
	for slice, digest := range r.Sums {
		from, _ := s.bounds(slice)
		addWords(sum[from/8:], s.m.current().vectors[digest])
	}
	return sum
}

func (*sliced) whyNoRoster(cause string) string { return cause + ", or a slice was not summed in time" }

func (s *sliced) blame(now time.Time, roster []entry) (badAggregators, withholders []string) {
	return s.badAggregators(), s.withholders(now, roster)
}
