package aggregate

import (
	"crypto/sha256"
	"encoding/binary"
	"testing"
)

// flooder sends one member's largest messages to another, and counts the bytes that are kept of them.
type flooder struct {
	listener
	kept, serial int
}

func (f *flooder) vector() []byte {
	f.serial++
	return binary.BigEndian.AppendUint64(make([]byte, f.config.MaxMessage()-408), uint64(f.serial))
}

func (f *flooder) give(raw []byte) {
	if _ = f.hear(raw); f.machine.current().byID[sha256.Sum256(raw)] != nil {
		f.kept += len(raw)
	}
	if _, err := f.machine.Advance(f.clock()); err != nil {
		f.t.Fatal(err)
	}
}

func (f *flooder) wantBounded(t *testing.T) {
	t.Helper()
	kept := float64(f.kept) / float64(f.config.MaxMessage())
	if t.Logf("%.1f largest messages are kept", kept); kept < 1 || kept > 8 {
		t.Error("want 1 to 8")
	}
}

// Among three, one member can draw the others into any view, and in each of its turns name more of its contributions.
func TestALiarThatWalksTheViewsCostsEightLargestMessagesAtMost(t *testing.T) {
	f := &flooder{listener: listenIn(newWorld(t, 3, 1))}
	for view := 0; view < 900; view += 3 {
		for range 2 {
			raw := f.lie(kindContribution, 1, 0, contribution{Vector: f.vector()})
			r := record{Roster: []entry{{Member: 1, Message: sha256.Sum256(raw)}}}
			f.give(f.lie(kindProposal, 1, view, proposal{r, -1}))
			f.give(f.lie(kindPrevote, 1, view, vote{r.hash()}))
			f.give(raw)
		}
	}
	f.wantBounded(t)
}

func TestALiarThatNamesItsOwnSumsCostsEightLargestMessagesAtMost(t *testing.T) {
	f := &flooder{listener: listenIn(newSlicedWorld(t, 10, 1))}
	for range 2 {
		var r record
		var sums []sliceSum
		for range 10 {
			vector := f.vector()
			sums, r.Sums = append(sums, sliceSum{Digest: sliceHash(vector), Vector: vector}), append(r.Sums, sliceHash(vector))
		}
		f.give(f.lie(kindProposal, 1, 0, proposal{r, -1}))
		for _, sum := range sums {
			f.give(f.lie(kindSum, 1, 0, sum))
			f.give(f.lie(kindPiece, 1, 0, piece{Vector: f.vector(), Flooded: true}))
		}
	}
	f.wantBounded(t)
}
