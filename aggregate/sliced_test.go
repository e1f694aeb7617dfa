package aggregate

import (
	"crypto/sha256"
	"slices"
	"strings"
	"testing"
	"time"

	"consilium/aggregate/codec"
)

func slicedAt(s *site) *sliced { return s.machine.summing.(*sliced) }

func newSlicedWorld(t testing.TB, members, rounds int) *world {
	w := newWorld(t, members, rounds)
	w.config.Sliced = true
	return w
}

// honestState is where a federation ends that takes every contribution whole.
func honestState(t testing.TB, members, rounds int) Hash {
	w := newWorld(t, members, rounds)
	w.runUntil(done)
	return w.sites[0].disk.head.State
}

func (w *world) wantEnd(state Hash) {
	w.t.Helper()
	w.runUntil(done)
	if got := w.sites[0].disk.head.State; got != state || w.seen["void rounds"] > 0 {
		w.t.Errorf("the run ends on %x after %d void rounds, want %x", got, w.seen["void rounds"], state)
	}
}

func TestSlicesGiveTheSameModel(t *testing.T) {
	for _, members := range []int{3, 4, 7, maxTestSites} {
		newSlicedWorld(t, members, 3).wantEnd(honestState(t, members, 3))
	}
}

func TestVectorsReceivedDoNotGrowWithTheSites(t *testing.T) {
	const weights, rounds = 1 << 16, 2
	for _, members := range []int{4, maxTestSites} {
		w := newSlicedWorld(t, members, rounds)
		w.config.Tensors, w.config.Density = []codec.Tensor{{Len: weights}}, 1
		w.tamper = onceEach()
		w.runUntil(done)
		for _, s := range w.sites {
			got := float64(s.received[kindContribution]+s.received[kindPiece]+s.received[kindSum]) / (rounds * 4 * weights)
			if got < 2 || got > 3 {
				t.Errorf("%s of %d receives %.2f updates a round", s.member.Name, members, got)
			}
		}
	}
}

// onceEach keeps repair from fetching a message that is on its way, as the real network does.
func onceEach() func(from, to *site, raw []byte) [][]byte {
	type arrival struct {
		to *site
		id Hash
	}
	seen := map[arrival]bool{}
	return func(from, to *site, raw []byte) [][]byte {
		a := arrival{to, sha256.Sum256(raw)}
		if seen[a] || !from.reaches(to) {
			return nil
		}
		seen[a] = true
		return [][]byte{raw}
	}
}

func TestWrongAggregatorIsNamedAndChangesNothing(t *testing.T) {
	for _, members := range []int{4, 7} {
		w := newSlicedWorld(t, members, 2)
		s := w.sites[2]
		s.liar = &liar{site: s, missums: 1, sumsOnly: true}
		w.wantEnd(honestState(t, members, 2))
		if named := w.steps[1].BadAggregators; !slices.Equal(named, []string{"site-2"}) {
			t.Errorf("among %d, the first round names %v", members, named)
		}
	}
}

// Both aggregators of one slice die, with their contributions out and nothing summed.
func TestDeadAggregatorsAreReplaced(t *testing.T) {
	w := newSlicedWorld(t, 7, 1)
	for _, s := range w.sites {
		s.slowness = roundTimeout
	}
	w.runUntil(atHeight(1))
	order := slicedAt(w.sites[0]).ring
	contribute := func(numbers []int) {
		for _, number := range numbers {
			w.sites[number].workDone = w.now
		}
		w.runFor(2 * tick)
	}
	contribute(order[:2])
	w.sites[order[0]].turnOff()
	w.sites[order[1]].turnOff()
	died, living := w.now, w.sites[order[2]]
	contribute(order[2:])
	w.runFor(2 * tick)
	if got := living.machine.Status(living.clock()); got.Phase != "summing" || len(got.Awaited) != 2 {
		t.Errorf("the phase is %q, awaiting %v", got.Phase, got.Awaited)
	}
	w.runUntil(atHeight(2))
	if roster := living.chain().Entries[1].Roster; len(roster) != 5 || w.steps[1].Void != "" || w.now-died > 2*dropoutAfter {
		t.Errorf("the roster is %v after %v; void: %q", roster, w.now-died, w.steps[1].Void)
	}
}

func TestAggregatorThatLivesAndGivesNoSumIsReplaced(t *testing.T) {
	w := newSlicedWorld(t, 5, 1)
	w.tamper = func(_, _ *site, raw []byte) [][]byte {
		if h, _ := parseHeader(raw); h.Kind == kindSum && h.Author == w.sites[3].member.Signing {
			return nil
		}
		return [][]byte{raw}
	}
	w.wantEnd(honestState(t, 5, 1))
}

func TestPiecesReachAggregatorsThatAreNoNeighbours(t *testing.T) {
	w := newSlicedWorld(t, 5, 1)
	w.config.DropoutAfter = time.Minute
	w.config.RoundTimeout = time.Hour
	w.unlinked = func(from, to *site) bool { return from.number != 0 && to.number != 0 }
	w.wantEnd(honestState(t, 5, 1))
	if patience := w.sites[0].machine.patience(); w.now > patience {
		t.Errorf("the run took %v, so it waited for pieces that were known to be lost", w.now)
	}
}

func TestTheRunGoesOnWithoutASiteThatKeepsAPieceBack(t *testing.T) {
	w := newSlicedWorld(t, 5, 2)
	w.config.RoundTimeout = time.Hour
	w.sites[1].liar = &liar{site: w.sites[1], reformed: true, withholds: true}
	w.runFor(2 * dropoutAfter)
	if got := w.sites[0].machine.Status(w.sites[0].clock()); got.Phase != "summing" || !slices.Contains(got.Awaited, "site-1") {
		t.Errorf("the phase is %q, awaiting %v", got.Phase, got.Awaited)
	}
	w.runUntil(atHeight(3))
	for height := range uint64(2) {
		step, roster := w.steps[height+1], w.sites[0].chain().Entries[height+1].Roster
		if step.Void != "" || len(roster) != 4 || !slices.Equal(step.Withholders, []string{"site-1"}) {
			t.Errorf("round %d has the roster %v and names %v; void: %q", height+1, roster, step.Withholders, step.Void)
		}
	}
	if w.now > 8*dropoutAfter {
		t.Errorf("two rounds took %v", w.now)
	}
	w.runUntil(done)
}

func TestAnAggregatorCannotPutASiteOutByClaimingToLackItsPiece(t *testing.T) {
	w := newSlicedWorld(t, 5, 1)
	w.runUntil(atHeight(1))
	order := slicedAt(w.sites[0]).ring
	asker := w.sites[order[0]]
	claim := rewrite(asker, func(s *status) { s.Lacks = []lack{{Slice: 0, Members: []byte{1 << order[2]}}} })
	w.tamper = func(from, to *site, raw []byte) [][]byte {
		if kindOf(raw) == kindSum && w.now < 3*dropoutAfter { // so that the claim stands long enough
			return nil
		}
		return claim(from, to, raw)
	}
	w.wantEnd(honestState(t, 5, 1))
}

func TestARequestThatIsNotRepeatedPutsNoSiteOut(t *testing.T) {
	w := newSlicedWorld(t, 5, 1)
	w.runUntil(atHeight(1))
	s := w.sites[0]
	asker := 1
	s.machine.peers[asker].lacks, s.machine.peers[asker].lacksAt = []lack{{Members: []byte{1 << 2}}}, 1
	later := s.clock().Add(dropoutAfter)
	s.machine.peers[asker].heard = later // by any other message
	if got := slicedAt(s).lacksOf(later, asker); got != nil {
		t.Errorf("its old status still asks for %v", got)
	}
}

func TestOnlyASlicesAggregatorsMayAskForItsPieces(t *testing.T) {
	w := newSlicedWorld(t, 7, 1)
	w.runUntil(atHeight(1))
	s := w.sites[0]
	order := slicedAt(s).ring
	for place, member := range order {
		if got := slicedAt(s).mayAsk(s.clock(), member, 0); got != (place < aggregatorsPerSlice) {
			t.Errorf("the member in place %d may ask for slice 0: %t", place, got)
		}
	}
}

func TestMerkleTreeBindsEachSliceToItsPlace(t *testing.T) {
	for count := 1; count <= 17; count++ {
		var leaves []Hash
		for i := range count {
			leaves = append(leaves, sliceHash([]byte{byte(i)}))
		}
		tree := newMerkleTree(leaves)
		for held := range count {
			for claimed := range count {
				p := piece{Slice: claimed, Vector: []byte{byte(held)}, Path: tree.path(held)}
				if fits := p.root() == tree.root(); fits != (held == claimed) {
					t.Errorf("slice %d of %d fits at %d: %t", held, count, claimed, fits)
				}
			}
		}
	}
}

func TestBadSlicesAreDroppedByName(t *testing.T) {
	l := listenIn(newSlicedWorld(t, 4, 1))
	for _, c := range []struct {
		want string
		kind kind
		body any
	}{
		{"unknown kind", kindShares + 1, vote{}},
		{"malformed contribution", kindContribution, contribution{Vector: make([]byte, 8)}},
		{"malformed piece", kindPiece, piece{Slice: -1}},
		{"malformed piece", kindPiece, piece{Slice: 4}},
		{"malformed piece", kindPiece, piece{Path: make([]Hash, 3)}},
		{"too large", kindPiece, piece{Vector: make([]byte, l.config.MaxMessage())}},
		{"malformed sum", kindSum, sliceSum{Slice: 4}},
		{"malformed sum", kindSum, sliceSum{Vector: make([]byte, 8)}},
		{"malformed proposal", kindProposal, proposal{record{Sums: make([]Hash, 5)}, -1}},
		{"malformed status", kindStatus, status{Lacks: []lack{{Slice: -1}}}},
	} {
		if err := l.hear(l.lie(c.kind, 1, 0, c.body)); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %v, want %q", err, c.want)
		}
	}
}

func TestFloodOfSlicesIsHeldInBoundedMemory(t *testing.T) {
	for _, size := range []int{8, 16 << 10} {
		l := listenIn(newSlicedWorld(t, 4, 1))
		for i := range 300 {
			vector := append(make([]byte, size-2), byte(i), byte(i>>8))
			_ = l.hear(l.lie(kindPiece, 1, 0, piece{Vector: vector}))
			_ = l.hear(l.lie(kindSum, 1, 0, sliceSum{Digest: sliceHash(vector), Vector: vector}))
		}
		for _, k := range []kind{kindPiece, kindSum} {
			held := l.machine.current().from(k, 1)
			if len(held) == 0 || len(held) > 4*slicedRoom || vectorBytes(held) > vectorsRoom*l.config.MaxMessage() {
				t.Errorf("%d messages of kind %d are held, with %d bytes", len(held), k, vectorBytes(held))
			}
		}
	}
}

func FuzzReceiveSlices(f *testing.F) {
	f.Add(uint8(kindPiece), uint8(0), encode(piece{Vector: make([]byte, 32), Path: make([]Hash, 2)}))
	f.Add(uint8(kindStatus), uint8(0), encode(status{Stamp: 1 << 62, Lacks: []lack{{Slice: 3, Members: []byte{255}}}}))
	fuzzReceive(f, newSlicedWorld)
}
