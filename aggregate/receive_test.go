package aggregate

import (
	"crypto/sha256"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/fxamacker/cbor/v2"
)

// listener is site 0 of four, at height 1, which it cannot leave for a while.
type listener struct {
	*site
	liar *site // proposes in views 0, 4, 8, …
}

func newListener(t testing.TB) listener { return listenIn(newWorld(t, 4, 1)) }

func listenIn(w *world) listener {
	for _, s := range w.sites {
		s.slowness = roundTimeout
	}
	w.runUntil(atHeight(1))
	return listener{w.sites[0], w.sites[1]}
}

func (l listener) lie(k kind, height uint64, view int, body any) []byte {
	return l.liar.seal(l.machine.header(k, l.liar.member.Signing, height, view), body)
}

func (l listener) hear(raw []byte) error { return l.machine.Receive(l.clock(), raw) }

func TestBadMessagesAreDroppedByName(t *testing.T) {
	l := newListener(t)
	good := l.lie(kindPrevote, 1, 0, vote{})
	changed := func(i int) []byte {
		raw := slices.Clone(good)
		raw[i]++
		return raw
	}
	stranger := l.addSite()
	for _, c := range []struct {
		want string
		raw  []byte
	}{
		{"truncated", nil},
		{"truncated", good[:100]},
		{"another protocol version", changed(0)},
		{"another federation", changed(2)},
		{"bad signature", changed(len(good) - 70)},
		{"no member", stranger.seal(l.machine.header(kindPrevote, stranger.member.Signing, 1, 0), vote{})},
		{"no member", stranger.seal(l.machine.header(kindStatus, stranger.member.Signing, 1, 0), status{Stamp: 1})},
		{"unknown kind", l.lie(kindReveal+1, 1, 0, vote{})},
		{"malformed message", l.lie(kindPrevote, 1, 0, "text")},
		{"one encoding", l.lie(kindPrevote, 1, 0, map[int]any{1: Hash{}, 2: "more"})},
		{"one encoding", l.lie(kindPrevote, 1, 0, map[int]any{1: []byte{1}})},
		{"too large", l.lie(kindContribution, 1, 0, contribution{Vector: make([]byte, l.config.MaxMessage())})},
		{"too large", l.lie(kindPrevote, 1, 0, make([]byte, 4000))},
		{"too large", l.lie(kindStatus, 1, 0, status{Addresses: []string{strings.Repeat("a", maxStatus)}})},
		{"malformed status", l.lie(kindStatus, 1, 0, status{Addresses: make([]string, MaxAddresses+1)})},
		{"old status", l.lie(kindStatus, 1, 0, status{Stamp: 1})},
		{"has none", l.lie(kindAbstention, 1, 1, abstention{})},
		{"too far ahead", l.lie(kindPrevote, 1, viewsAhead+1, vote{})},
		{"malformed offer", l.lie(kindOffer, 1, 0, offer{Weight: 1})},
		{"out of turn", l.lie(kindProposal, 1, 1, proposal{ValidView: -1})},
		{"malformed proposal", l.lie(kindProposal, 1, 0, proposal{ValidView: 0})},
		{"malformed proposal", l.lie(kindProposal, 1, 0, proposal{record{Roster: []entry{{Member: 1}, {Member: 1}}}, -1})},
		{"malformed proposal", l.lie(kindProposal, 1, 0, proposal{record{Cohort: []entry{{Member: 4}}}, -1})},
		{"without a quorum", l.lie(kindProposal, 1, 0, proposal{record{Motion: &carriedMotion{}}, -1})},
		{"valid certificate", l.lie(kindReveal, 1, 0, reveal{})},
		{"valid certificate", l.lie(kindReveal, 1, 0, stored[reveal](l.site, 0)[0])},
	} {
		if err := l.hear(c.raw); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %v, want %q", err, c.want)
		}
	}
	if kept := l.machine.effects.Keep; len(kept) > 0 {
		t.Errorf("%d were kept", len(kept))
	}
}

func TestReplaysAreKeptOnce(t *testing.T) {
	l := newListener(t)
	for range 3 {
		for _, height := range []uint64{0, 1, 2 + heightsAhead, math.MaxUint64} {
			if err := l.hear(l.lie(kindPrevote, height, 0, vote{})); err != nil {
				t.Fatal(err)
			}
		}
	}
	if kept := l.machine.effects.Keep; len(kept) != 1 || kept[0].Height != 1 {
		t.Fatalf("kept %v", kept)
	}
}

// The liar also names each contribution in a proposal, which would make room for it.
func TestFloodIsHeldInBoundedMemory(t *testing.T) {
	l := newListener(t)
	flood := func(from, to int) (held int) {
		for i := from; i < to; i++ {
			height, view, junk := uint64(1+i%5), i/5%50, Hash{byte(i), byte(i >> 8), 1}
			big := l.lie(kindContribution, height, 0, contribution{Context: junk})
			named := record{Roster: []entry{{Member: 1, Message: sha256.Sum256(big)}}}
			for _, raw := range [][]byte{
				l.lie(kindProposal, height, view, proposal{named, -1}), big,
				l.lie(kindPrevote, height, view, vote{junk}), l.lie(kindAbstention, height, 0, abstention{Reason: Reason(i)}),
			} {
				_ = l.hear(raw)
			}
		}
		return len(l.machine.effects.Keep)
	}
	if first, later := flood(0, 1000), flood(1000, 4000); first != later || len(l.machine.logs) > 2+heightsAhead {
		t.Errorf("held %d messages, then %d, in %d books", first, later, len(l.machine.logs))
	}
	if held := len(l.machine.current().from(kindContribution, 1)); held > 4 {
		t.Errorf("held %d contributions of one site at one height", held)
	}
}

// Another member may have locked on the strength of that vote.
func TestLiarCannotCrowdOutItsOwnVoteForAProposal(t *testing.T) {
	l := newListener(t)
	p := proposal{ValidView: -1}
	for _, raw := range [][]byte{
		l.lie(kindPrevote, 1, 0, vote{Hash{1}}), l.lie(kindPrevote, 1, 0, vote{Hash{2}}),
		l.lie(kindProposal, 1, 0, p), l.lie(kindPrevote, 1, 0, vote{p.Record.hash()}),
	} {
		if err := l.hear(raw); err != nil {
			t.Fatal(err)
		}
	}
}

func TestRecordMustAttestTheSameBits(t *testing.T) {
	m := newListener(t).machine
	r := &record{Previous: m.head.Previous, Start: new(m.head.Attested)}
	if !m.follows(r) {
		t.Fatal("the head's own state was refused")
	}
	if r.Start.BestObjective = math.Copysign(0, -1); m.follows(r) {
		t.Fatal("−0 was taken for 0")
	}
}

func TestSiteWithItsClockSetBackNeverLooksSilent(t *testing.T) {
	l := newListener(t)
	l.liar.crash(tick)
	l.liar.skew = -time.Hour
	l.runFor(2 * tick)
	l.liar.sign(Motion{Kind: Pause})
	for end := l.now + 2*dropoutAfter; l.now < end; l.step() {
		if l.machine.Status(l.clock()).Peers[1].Silent {
			t.Fatal("it was taken for dead")
		}
	}
	if len(l.machine.Status(l.clock()).Motions) != 1 {
		t.Fatal("its statuses are still refused")
	}
}

func TestWipedSiteHoldsItsVotesAndThenTakesPart(t *testing.T) {
	for _, claimed := range []uint64{0, math.MaxUint64} {
		w := newWorld(t, 3, 3)
		s, other := w.sites[0], w.sites[1]
		w.runUntil(atHeight(2))
		s.crash(tick)
		s.disk, s.forgetful = w.emptyDisk(), true
		s.disk.incomplete = true
		wiped := w.now
		w.tamper = func(from, _ *site, raw []byte) [][]byte {
			h, body := parse(raw)
			if from == other && h.Kind == kindStatus {
				h.Height = max(h.Height, claimed)
				raw = other.seal(h, body)
			}
			if _, votes := body.(*vote); votes && h.Author == s.member.Signing && h.Height >= 2 && w.now-wiped < dropoutAfter/2 {
				t.Fatalf("it voted %v after losing its store", w.now-wiped)
			}
			return [][]byte{raw}
		}
		w.runUntil(done)
		if s.machine.Status(s.clock()).Incomplete != (claimed > 0) {
			t.Errorf("with a peer that claims height %d, incomplete is %t", claimed, s.disk.incomplete)
		}
	}
}

func FuzzReceive(f *testing.F) { fuzzReceive(f, newWorld) }

// fuzzReceive signs whatever body it is given, so that the checks behind the signature run.
func fuzzReceive(f *testing.F, found func(t testing.TB, members, rounds int) *world) {
	w := found(f, 4, 1)
	w.runUntil(done)
	for _, msg := range w.sites[0].disk.messages[1] {
		if h, body := parse(msg.Bytes); h.Author == w.sites[1].member.Signing {
			f.Add(uint8(h.Kind), uint8(0), encode(body))
		}
	}
	f.Add(uint8(kindStatus), uint8(0), encode(status{Stamp: math.MaxInt64, Signed: []signedMotion{{Motion: Motion{Kind: Add}}}}))
	f.Fuzz(func(t *testing.T, k, view uint8, body []byte) {
		l := listenIn(found(t, 4, 1))
		_ = l.hear(body)
		if l.hear(l.lie(kind(k), 1, int(view), cbor.RawMessage(body))) == nil {
			l.machine.Status(l.clock())
			l.runFor(3 * tick)
		}
	})
}
