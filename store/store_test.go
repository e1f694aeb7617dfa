package store

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/dgraph-io/badger/v4"
)

var federation = [32]byte{1}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func open(t *testing.T, dir string) *Store {
	t.Helper()
	s := must(Open(dir, federation, 0))
	t.Cleanup(func() { _ = s.Close() })
	return s
}

func commit(t *testing.T, s *Store, c Change) {
	t.Helper()
	if err := s.Commit(c); err != nil {
		t.Fatal(err)
	}
}

func messageAt(height uint64) Message {
	body := fmt.Appendf(nil, "message at %d", height)
	return Message{height, sha256.Sum256(body), body}
}

func roundStep(round int, checkpoint []byte) *Step {
	return &Step{
		Height: uint64(round), Record: []byte("record"), Certificate: []byte("certificate"), Head: []byte{byte(round)},
		Round: &Round{Number: round, Height: uint64(round), Roster: []string{"a", "b", "c"}, TrainLoss: 0.5}, Checkpoint: checkpoint,
	}
}

func TestReopenedStoreHoldsWhatWasCommitted(t *testing.T) {
	dir := t.TempDir()
	s := open(t, dir)
	if saved := must(s.Load()); !reflect.DeepEqual(saved, Saved{}) {
		t.Fatalf("a new store holds %+v", saved)
	}
	scores := Scores{Round: 1, Counts: []int64{3, 0, 1, 4}, Loss: 77, Explanation: Explanation{Count: 8, Faithfulness: -5}}
	step := roundStep(2, []byte("second"))
	step.Scores, step.TakePending = []Scores{scores}, true
	commit(t, s, Change{Messages: []Message{messageAt(1)}, Step: roundStep(1, []byte("first"))})
	commit(t, s, Change{Messages: []Message{messageAt(2)}, Pending: []float32{1, 2}})
	commit(t, s, Change{Step: step})
	commit(t, s, Change{Messages: []Message{messageAt(3)}, Pending: []float32{3, 4}})
	if err := s.Close(); err != nil {
		t.Fatal(err)
	}

	s = open(t, dir)
	want := Saved{
		Head: []byte{2}, Checkpoint: []byte("second"), Residual: []float32{1, 2}, Pending: []float32{3, 4},
		Messages: [][]byte{messageAt(2).Bytes, messageAt(3).Bytes},
	}
	if saved := must(s.Load()); !reflect.DeepEqual(saved, want) {
		t.Errorf("loaded %+v, want %+v", saved, want)
	}
	if got := must(s.Scores(1, false)); !reflect.DeepEqual(got, &scores) {
		t.Errorf("scores are %+v", got)
	}
	if got := must(s.Scores(1, true)); got != nil {
		t.Errorf("test scores appeared: %+v", got)
	}
	if round := must(s.Round(2)); !reflect.DeepEqual(round, *step.Round) {
		t.Errorf("round 2 is %+v", round)
	}
	for letter, want := range map[byte]string{keyRecord: "record", keyCertificate: "certificate"} {
		if got := must(s.get(key(letter, 2))); string(got) != want {
			t.Errorf("the %s is %q", want, got)
		}
	}
}

func TestUncountedSiteKeepsItsOldResidual(t *testing.T) {
	s := open(t, t.TempDir())
	commit(t, s, Change{Pending: []float32{1}, Step: &Step{Height: 1, TakePending: true}})
	commit(t, s, Change{Pending: []float32{2}})
	commit(t, s, Change{Step: &Step{Height: 2}})
	if saved := must(s.Load()); !slices.Equal(saved.Residual, []float32{1}) || saved.Pending != nil {
		t.Errorf("residual %v, pending %v", saved.Residual, saved.Pending)
	}
}

func TestFailedChangeLeavesNothing(t *testing.T) {
	s := open(t, t.TempDir())
	err := s.Commit(Change{Messages: []Message{messageAt(1)}, Step: roundStep(1, make([]byte, minLogFile+1))})
	if saved := must(s.Load()); err == nil || !reflect.DeepEqual(saved, Saved{}) {
		t.Errorf("error %v, and the store holds %+v", err, saved)
	}
}

func TestHistoryIsBounded(t *testing.T) {
	dir := t.TempDir()
	s := open(t, dir)
	const rounds, best, size = 100, 3, 1 << 20
	for round := 1; round <= rounds; round++ {
		step := roundStep(round, bytes.Repeat([]byte{byte(round)}, size))
		step.BestRound, step.KeepMessagesFrom = min(round-1, best), uint64(max(0, round-2))
		commit(t, s, Change{Messages: []Message{messageAt(step.Height)}, Step: step})
	}

	var checkpoints, heights []int
	for round := 1; round <= rounds; round++ {
		if state, err := s.Checkpoint(round); err == nil && bytes.Count(state, []byte{byte(round)}) == size {
			checkpoints = append(checkpoints, round)
		}
		for _, id := range must(s.MessageIDs(uint64(round))) {
			if bytes.Equal(must(s.Message(uint64(round), id)), messageAt(uint64(round)).Bytes) {
				heights = append(heights, round)
			}
		}
	}
	if !slices.Equal(checkpoints, []int{best, 97, 98, 99, 100}) || !slices.Equal(heights, []int{98, 99, 100}) {
		t.Errorf("kept checkpoints %v and messages of heights %v", checkpoints, heights)
	}

	if err := s.Close(); err != nil {
		t.Fatal(err)
	}
	var onDisk int64
	if err := filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, err error) error {
		onDisk += must(entry.Info()).Size()
		return err
	}); err != nil || onDisk > 5*minLogFile {
		t.Errorf("%d MiB were written and %d MiB remain (%v)", rounds*size>>20, onDisk>>20, err)
	}
}

func TestOpenRefuses(t *testing.T) {
	dir := t.TempDir()
	refused := func(federation [32]byte, want string) {
		t.Helper()
		if _, err := Open(dir, federation, 0); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	s := open(t, dir)
	refused(federation, "no other node uses it")
	_ = s.Close()
	refused([32]byte{2}, "belongs to another charter")

	s = open(t, dir)
	if err := s.db.Update(func(txn *badger.Txn) error { return txn.Set([]byte{keyFormat}, []byte{format + 1}) }); err != nil {
		t.Fatal(err)
	}
	_ = s.Close()
	refused(federation, "has format 2")
}
