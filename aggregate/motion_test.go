package aggregate

import (
	"slices"
	"strings"
	"testing"
)

// carry has these sites sign a motion, and runs until it has passed.
func (w *world) carry(motion Motion, signers ...int) {
	w.t.Helper()
	w.step()
	before := len(w.sites[signers[0]].disk.head.Motions)
	for _, number := range signers {
		w.sites[number].sign(motion)
	}
	w.runUntil(passed(before + 1))
}

func (w *world) lastRoster() []string {
	entries := w.sites[0].chain().Entries
	return entries[len(entries)-2].Roster // the last record only attests
}

func TestPauseAndResume(t *testing.T) {
	w := newWorld(t, 4, 5)
	w.runUntil(atHeight(2))
	w.carry(Motion{Kind: Pause}, 0, 1, 2)
	s := w.sites[3]
	height := s.disk.head.Height
	w.runFor(2 * roundTimeout)
	if phase := s.machine.Status(s.clock()).Phase; s.disk.head.Height != height || phase != "paused" {
		t.Fatalf("went from height %d to %d, in phase %q", height, s.disk.head.Height, phase)
	}
	w.carry(Motion{Kind: Resume}, 1, 2, 3)
	w.runUntil(done)
	if e := s.chain().Entries[height]; e.Motion.Kind != Resume || !slices.Equal(e.Signers, []string{"site-1", "site-2", "site-3"}) || s.disk.head.Round != 5 {
		t.Fatalf("%v, signed by %v; ended at round %d", e.Motion, e.Signers, s.disk.head.Round)
	}
}

func TestExtendAndSetAfterTheEnd(t *testing.T) {
	w := newWorld(t, 3, 1)
	w.runUntil(done)
	set := Motion{Kind: Set, Setting: "train.lr=0.01"}
	w.carry(set, 0, 1, 2)
	if head := w.sites[0].disk.head; head.Motions[0] != set || head.Stage != Done {
		t.Fatalf("the head is %+v", head)
	}
	w.carry(Motion{Kind: Extend, Number: 2}, 0, 1, 2)
	w.runUntil(done)
	if round := w.sites[0].disk.head.Round; round != 3 {
		t.Fatalf("ended at round %d, want 3", round)
	}
}

func TestRollbackRestoresWeightsAndClearsResiduals(t *testing.T) {
	w := newWorld(t, 4, 5)
	w.runUntil(atHeight(2))
	s := w.sites[0]
	hash, state := s.disk.head.State, s.state()
	w.runUntil(atHeight(4))
	w.carry(Motion{Kind: Rollback, Number: 1, State: hash, Pause: true}, 0, 1, 2)
	for _, s := range w.sites {
		if got := s.state(); got.Round != 1 || !slices.Equal(got.Weights, state.Weights) || s.disk.residual != nil || !s.disk.head.Paused {
			t.Fatalf("%s holds %v, residual %v", s.member.Name, got, s.disk.residual)
		}
	}
	w.carry(Motion{Kind: Resume}, 0, 1, 2)
	w.runUntil(done)
}

func TestRollbackKeepsTheBestModelIfThatLeadsToItsTarget(t *testing.T) {
	for target, want := range map[int]int{1: 0, 2: 2, 4: 2} {
		w := newWorld(t, 4, 5)
		w.train = scoring(func(work *Work) int64 { return map[bool]int64{true: 90, false: 80}[work.Round == 2] }, steady(0))
		w.runUntil(func(s *site) bool { return s.disk.head.Round == target })
		state := w.sites[0].disk.head.State
		w.runUntil(done)
		best := w.sites[0].disk.head.BestState
		w.carry(Motion{Kind: Rollback, Number: target, State: state, Pause: true}, 0, 1, 2)
		if head := w.sites[0].disk.head; head.BestRound != want || (head.BestState == best) != (want > 0) {
			t.Errorf("after a rollback to %d the best round is %d, want %d", target, head.BestRound, want)
		}
	}
}

func TestWithNoValidationScoresTheNewestModelIsBestAfterARollbackToo(t *testing.T) {
	w := newWorld(t, 3, 2)
	w.sites[0].lack(OnValidation, true)
	w.runUntil(done)
	w.carry(Motion{Kind: Rollback, Number: 2, State: w.sites[0].disk.head.State}, 0, 1, 2)
	w.carry(Motion{Kind: Extend, Number: 3}, 0, 1, 2)
	if w.runUntil(done); w.sites[0].disk.head.BestRound != 5 {
		t.Errorf("the best round is %d", w.sites[0].disk.head.BestRound)
	}
}

func TestRollbackFreesAHeightWhoseSharesAreWithheld(t *testing.T) {
	w := newWorld(t, 3, 2)
	w.tamper = rewrite(w.sites[2], func(r *reveal) { r.Shares = nil }) // so site 2 alone can apply it
	w.runFor(2 * roundTimeout)
	s := w.sites[0]
	if standing := s.machine.Status(s.clock()); standing.Head.Height != 1 || standing.Phase != "revealing" || w.sites[2].disk.head.Height != 2 {
		t.Fatalf("\n%s", w)
	}
	w.tamper = withoutReveals(1)
	w.carry(Motion{Kind: Rollback, State: StateHash(w.initial)}, 0, 1, 2)
	w.runUntil(done)
	if w.seen["blind steps"] != 2 || s.chain().Entries[1].Scores != nil {
		t.Fatalf("%d sites left the height unapplied, want 2", w.seen["blind steps"])
	}
}

func withoutReveals(height uint64) func(from, to *site, raw []byte) [][]byte {
	return func(_, _ *site, raw []byte) [][]byte {
		if h, _ := parseHeader(raw); (h.Kind == kindReveal || h.Kind == kindShares) && h.Height == height {
			return nil
		}
		return [][]byte{raw}
	}
}

// The others apply the height and attest its scores in their rollback.
func TestOneBlindSiteFollowsARollback(t *testing.T) {
	w := newWorld(t, 4, 3)
	unapplied := w.sites[3]
	w.tamper = func(from, to *site, raw []byte) [][]byte {
		if to == unapplied {
			return withoutReveals(1)(from, to, raw)
		}
		return [][]byte{raw}
	}
	w.runUntil(func(s *site) bool { return s == unapplied || s.disk.head.Height == 2 })
	unapplied.last += roundTimeout // so that it does not land instead
	w.carry(Motion{Kind: Rollback, State: StateHash(w.initial)}, 0, 1, 2)
	w.runUntil(done)
	if e := unapplied.chain().Entries; w.seen["blind steps"] != 1 || e[2].Motion == nil || e[2].Start == nil {
		t.Fatalf("%d blind steps, and then %+v", w.seen["blind steps"], e[2])
	}
}

func TestNewcomerIsAdmittedOnceItHasCaughtUp(t *testing.T) {
	w := newWorld(t, 3, 5)
	newcomer := w.addSite()
	newcomer.turnOff()
	w.runUntil(done)
	for _, s := range w.sites[:3] {
		s.sign(Motion{Kind: Add, Member: newcomer.member})
	}
	w.runFor(roundTimeout)
	s := w.sites[0]
	if peers := s.machine.Status(s.clock()).Peers; len(s.disk.head.Motions) > 0 || len(peers) != 4 || !peers[3].Guest {
		t.Fatalf("motions %v, peers %v", s.disk.head.Motions, peers)
	}
	newcomer.off = false
	w.runUntil(passed(1))
	w.carry(Motion{Kind: Extend, Number: 1}, 1, 2, 3)
	w.runUntil(done)
	if roster := w.lastRoster(); len(roster) != 4 || w.seen["landings"] != 1 {
		t.Fatalf("the last roster is %v, after %d landings", roster, w.seen["landings"])
	}
}

func TestRemove(t *testing.T) {
	w := newWorld(t, 4, 4)
	w.carry(Motion{Kind: Remove, Member: w.sites[1].member}, 0, 2, 3)
	w.runUntil(done)
	if roster := w.lastRoster(); !slices.Equal(roster, []string{"site-0", "site-2", "site-3"}) {
		t.Fatalf("the last roster is %v", roster)
	}
}

func TestReplace(t *testing.T) {
	w := newWorld(t, 4, 8)
	old, successor := w.sites[1], w.addSite()
	w.runUntil(atHeight(2))
	old.turnOff()
	successor.member.Name = old.member.Name
	w.carry(Motion{Kind: Replace, Member: successor.member}, 0, 2, 3)
	w.runUntil(done)
	s := w.sites[0]
	if roster := w.lastRoster(); len(roster) != 4 || roster[1] != "site-1" {
		t.Fatalf("the last roster is %v", roster)
	}
	if s.machine.Receive(s.clock(), old.seal(s.machine.header(kindPrevote, old.member.Signing, s.disk.head.Height, 0), vote{})) == nil {
		t.Fatal("the old key still votes")
	}
}

func TestFewerThanAQuorumPassNothing(t *testing.T) {
	for _, signers := range []int{1, 2} {
		w := newWorld(t, 4, 2)
		w.step()
		for _, s := range w.sites[:signers] {
			s.sign(Motion{Kind: Pause})
			s.sign(Motion{Kind: Pause})
		}
		w.runUntil(done)
		s := w.sites[3]
		if pending := s.machine.Status(s.clock()).Motions; len(s.disk.head.Motions) > 0 || len(pending) != 1 || len(pending[0].Signers) != signers {
			t.Fatalf("passed %v, pending %v", s.disk.head.Motions, pending)
		}
	}
}

func TestMotionCannotBeReplayed(t *testing.T) {
	w := newWorld(t, 4, 1)
	w.runUntil(done)
	w.carry(Motion{Kind: Extend, Number: 1}, 0, 1, 2)
	s := w.sites[3]
	old := stored[proposal](s, s.disk.head.Height-1)[0].Record.Motion
	w.runUntil(done)

	head := s.disk.head
	proposer := w.sites[head.Height%4]
	replay := proposal{record{Previous: head.Previous, Start: &head.Attested, Motion: old}, -1}
	if s.machine.Receive(s.clock(), proposer.seal(s.machine.header(kindProposal, proposer.member.Signing, head.Height, 0), replay)) == nil {
		t.Error("a proposal carried the old signatures")
	}
	for _, signer := range old.Signers {
		from := w.sites[signer.Member]
		body := status{Stamp: 1 << 62, Passed: 1, Signed: []signedMotion{{Motion: old.Motion, Signature: signer.Signature}}}
		if err := s.machine.Receive(s.clock(), from.seal(s.machine.header(kindStatus, from.member.Signing, head.Height, 0), body)); err != nil {
			t.Fatal(err)
		}
	}
	if pending := s.machine.Status(s.clock()).Motions; len(pending) > 0 {
		t.Errorf("old signatures count for %v", pending)
	}
}

func TestLargestStatusGetsThrough(t *testing.T) {
	w := newWorld(t, 3, 1)
	s, other := w.sites[0], w.sites[1]
	s.identity.Addresses = append([]string{"\xff", strings.Repeat("a", maxAddress+1)}, slices.Repeat([]string{strings.Repeat("a", maxAddress)}, 20)...)
	w.step()
	for length := maxMotion - 30; length < maxMotion+30; length++ {
		s.sign(Motion{Kind: Set, Setting: strings.Repeat("a", length)})
	}
	s.sign(Motion{Kind: Set, Setting: "\xff"})
	w.runFor(2 * tick)
	if got := other.machine.Status(other.clock()); len(got.Motions) != maxSigned || len(got.Peers[0].Addresses) != MaxAddresses {
		t.Fatalf("%d motions and %d addresses arrived", len(got.Motions), len(got.Peers[0].Addresses))
	}
}
