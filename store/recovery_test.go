package store

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/dgraph-io/badger/v4"
)

// killed returns the folder that a kill would leave of a complete store, after three heights and a vote.
func killed(t *testing.T) string {
	s := openIn(t, t.TempDir())
	for height, size := range []int{10, 1000, leastBlob} {
		c := finishing(uint64(height), size)
		c.Step.Complete = true
		check(t, s.Commit(c))
	}
	check(t, s.Commit(Change{Messages: []Message{messageAt(3)}}))
	left := filepath.Join(t.TempDir(), "store")
	check(t, os.CopyFS(left, os.DirFS(s.dir)))
	return left
}

// flip changes a bit where text first occurs, in the one file that matches.
func flip(t *testing.T, dir, pattern, text string) {
	path := must(filepath.Glob(filepath.Join(dir, pattern)))[0]
	contents := must(os.ReadFile(path))
	contents[bytes.Index(contents, []byte(text))] ^= 1
	check(t, os.WriteFile(path, contents, 0o600))
}

func TestKillAloneLosesNothing(t *testing.T) {
	s := openIn(t, killed(t))
	if saved := must(s.Load()); !saved.Complete || must(s.Lost()) || len(saved.Messages) != 2 {
		t.Errorf("the store holds %+v", saved)
	}
}

func TestFlippedBitInTheLogIsNoticed(t *testing.T) {
	for _, message := range []string{"message at 3", "message at 1", "message at 0"} {
		dir := killed(t)
		flip(t, dir, "*"+writeAheadLog, message)
		check(t, openIn(t, dir).Close()) // as 'status' would, before the node starts
		s := openIn(t, dir)
		if saved := must(s.Load()); saved.Complete || !must(s.Lost()) {
			t.Errorf("with %q lost, the store holds %+v", message, saved)
		}
		check(t, s.Commit(Change{Step: &Step{Height: 9, Head: []byte{9}, Complete: true}}))
		check(t, s.Close())
		s = openIn(t, dir)
		if saved := must(s.Load()); !saved.Complete || must(s.Lost()) {
			t.Errorf("once it has caught up, the store holds %+v", saved)
		}
	}
}

func TestKilledStoreWithNoSoundWitnessIsNotComplete(t *testing.T) {
	dir := killed(t)
	flip(t, dir, witnessFile, "\x00")
	s := openIn(t, dir)
	if saved := must(s.Load()); saved.Complete || must(s.Lost()) || len(saved.Messages) != 2 {
		t.Errorf("the store holds %+v", saved)
	}
}

func TestDamagedBlobIsNamed(t *testing.T) {
	dir := killed(t)
	flip(t, dir, "*"+blobExtension, "\x02")
	s := openIn(t, dir)
	_, flipped := s.Checkpoint([32]byte{2})
	check(t, os.Remove(filepath.Join(dir, filesOf(dir, blobExtension)[0].Name())))
	if _, missing := s.Checkpoint([32]byte{2}); !errors.Is(flipped, ErrDamaged) || !errors.Is(missing, ErrDamaged) {
		t.Errorf("a flipped bit gives %v, and a missing file %v", flipped, missing)
	}
}

func TestFullDiskCanBeRead(t *testing.T) {
	stopped := killed(t)
	var want bytes.Buffer
	s := openIn(t, stopped)
	check(t, errors.Join(s.Dump(&want), s.Close()))
	scratch := t.TempDir()
	for _, dir := range []string{stopped, killed(t)} {
		t.Setenv("TMPDIR", scratch)
		leaveFree(t, dir, 0)
		before := len(must(os.ReadDir(dir)))
		_, opening := Open(dir, federation)
		s := must(Inspect(dir, federation))
		var got bytes.Buffer
		check(t, s.Dump(&got))
		committing := s.Commit(finishing(3, 1))
		check(t, s.Close())
		for _, err := range []error{opening, committing} {
			if err == nil || !strings.Contains(err.Error(), "is full") {
				t.Errorf("writing gives %v", err)
			}
		}
		if !bytes.Equal(got.Bytes(), want.Bytes()) || len(must(os.ReadDir(dir))) != before || len(must(os.ReadDir(scratch))) > 0 {
			t.Errorf("dumped %d bytes of %d, and left %v and %v", got.Len(), want.Len(), must(os.ReadDir(dir)), must(os.ReadDir(scratch)))
		}
		if _, err := Inspect(dir, [32]byte{2}); err == nil || !strings.Contains(err.Error(), "another charter") {
			t.Errorf("another federation gets %v", err)
		}
	}
}

// Format 1 kept large values in Badger's log, whose files were as large as a checkpoint could be.
func TestFormat1WithLargeValuesGoesOn(t *testing.T) {
	dir, state := t.TempDir(), bytes.Repeat([]byte{7}, 3*logFile)
	db := must(badger.Open(badgerOptions(dir).WithLogger(nil).WithValueLogFileSize(4 * logFile)))
	check(t, db.Update(func(txn *badger.Txn) error {
		return errors.Join(
			txn.Set([]byte{keyFormat}, []byte{1}), txn.Set([]byte{keyFederation}, federation[:]), txn.Set([]byte{keyComplete}, []byte{1}),
			txn.Set(checkpointKey([32]byte{7}), state), txn.Set(hashKey(keyMessage, 0, [32]byte{}), make([]byte, 4*logFile)))
	}))
	check(t, db.Close())
	s := openIn(t, dir)
	old, c := filesOf(dir, valueLog)[0].Name(), finishing(5, logFile)
	c.Step.KeepMessagesFrom = 5
	check(t, s.Commit(c))
	if !bytes.Equal(must(s.Checkpoint([32]byte{7})), state) || !must(s.Load()).Complete || must(s.get([]byte{keyFormat}))[0] != format {
		t.Error("the checkpoint, the mark of completeness or the new format is missing")
	}
	if filesOf(dir, valueLog)[0].Name() == old {
		t.Error("the old log was not collected")
	}
}

func TestWindowsIsNotDurable(t *testing.T) {
	if err := CheckDurable("windows"); err == nil || !strings.Contains(err.Error(), "not synced") || CheckDurable("linux") != nil || CheckDurable("darwin") != nil {
		t.Errorf("Windows gives %v", err)
	}
}
