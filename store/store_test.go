package store

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/dgraph-io/badger/v4"
	"github.com/shirou/gopsutil/v4/disk"
)

var federation = [32]byte{1}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func openIn(t *testing.T, dir string) *Store {
	s := must(Open(dir, federation))
	t.Cleanup(func() { _ = s.Close() })
	return s
}

// leaveFree makes the disk of dir seem to have so many bytes free.
func leaveFree(t *testing.T, dir string, free uint64) {
	t.Cleanup(func() { diskUsage = disk.Usage })
	diskUsage = func(path string) (*disk.UsageStat, error) {
		if path == dir {
			return &disk.UsageStat{Free: free}, nil
		}
		return disk.Usage(path)
	}
}

func messageAt(height uint64) Message {
	body := fmt.Appendf(nil, "message at %d", height)
	return Message{height, sha256.Sum256(body), body}
}

func linkAt(height uint64) Link {
	return Link{fmt.Appendf(nil, "record %d", height), []byte("certificate"), []byte("scores")}
}

// finishing is the change that finishes a height with a checkpoint of this size.
func finishing(height uint64, size int) Change {
	return Change{
		Messages:   []Message{messageAt(height)},
		Checkpoint: &Checkpoint{[32]byte{byte(height)}, bytes.Repeat([]byte{byte(height)}, size)},
		Step:       &Step{Height: height + 1, Head: []byte{byte(height)}, Links: []Link{linkAt(height)}},
	}
}

func TestStoreHoldsWhatWasCommitted(t *testing.T) {
	dir := t.TempDir()
	s := openIn(t, dir)
	if saved := must(s.Load()); !reflect.DeepEqual(saved, Saved{}) {
		t.Fatalf("a new store holds %+v", saved)
	}
	sent := Disclosure{Time: time.Unix(1e9, 0), Height: 2, Round: 2, Kind: "offer", Bytes: 9, To: []string{"b"}}
	second := finishing(1, 3)
	second.Step.TakePending, second.Step.Complete = true, true
	for _, c := range []Change{
		finishing(0, 3), {Pending: []float32{1, 2}}, second,
		{Messages: []Message{messageAt(2)}, Pending: []float32{3, 4}, Signed: []byte("pause"), Disclosures: []Disclosure{sent}},
	} {
		check(t, s.Commit(c))
	}
	var dump bytes.Buffer
	check(t, s.Dump(&dump))
	check(t, s.Close())
	restored := t.TempDir()
	check(t, Restore(restored, &dump))

	for _, at := range []string{dir, restored} {
		s := openIn(t, at)
		want := Saved{Pending: true, Messages: [][]byte{messageAt(1).Bytes, messageAt(2).Bytes}, Complete: at == dir}
		height, head, err := s.Head()
		check(t, err)
		got := []any{must(s.Load()), residualOf(t, s), height, head, must(s.Link(1)), must(s.Checkpoint([32]byte{1})), must(s.Signed()), must(s.Disclosures())}
		if want := []any{want, []float32{1, 2}, uint64(2), []byte{1}, linkAt(1), []byte{1, 1, 1}, []byte("pause"), []Disclosure{sent}}; !reflect.DeepEqual(got, want) {
			t.Errorf("read %+v\nwant %+v", got, want)
		}
		check(t, s.Commit(Change{Step: &Step{Height: 3, TakePending: true}}))
		if got := residualOf(t, s); !slices.Equal(got, []float32{3, 4}) {
			t.Errorf("the pending residual was %v", got)
		}
	}
}

func TestResidualFollowsTheSteps(t *testing.T) {
	s := openIn(t, t.TempDir())
	for _, c := range []struct {
		step Step
		want []float32
	}{
		{Step{Height: 1, TakePending: true}, []float32{1}},
		{Step{Height: 2}, []float32{1}},
		{Step{Height: 3, TakePending: true}, []float32{3}},
		{Step{Height: 4, ClearResidual: true}, nil},
	} {
		check(t, s.Commit(Change{Pending: []float32{float32(c.step.Height)}}))
		check(t, s.Commit(Change{Step: &c.step}))
		if got, pending := residualOf(t, s), must(s.Load()).Pending; !slices.Equal(got, c.want) || pending {
			t.Errorf("after %+v the residual is %v, and one is pending: %v", c.step, got, pending)
		}
	}
}

func residualOf(t *testing.T, s *Store) (residual []float32) {
	check(t, s.Residual(func(stretch []float32) { residual = append(residual, stretch...) }))
	return residual
}

func TestLargeResidualIsReadInStretchesAndChecked(t *testing.T) {
	s, want := openIn(t, t.TempDir()), make([]float32, leastBlob/4+1)
	for i := range want {
		want[i] = float32(i)
	}
	check(t, s.Commit(Change{Pending: want, Step: &Step{Height: 1, TakePending: true}}))
	if !slices.Equal(residualOf(t, s), want) {
		t.Error("another residual was read")
	}
	check(t, os.WriteFile(filepath.Join(s.dir, filesOf(s.dir, blobExtension)[0].Name()), make([]byte, 4*len(want)), 0o600))
	if _, err := s.Load(); !errors.Is(err, ErrDamaged) || !errors.Is(s.Residual(func([]float32) {}), ErrDamaged) {
		t.Errorf("loading a damaged one gave %v, or reading it did not fail", err)
	}
}

func TestFailedChangeLeavesNothing(t *testing.T) {
	s := openIn(t, t.TempDir())
	leaveFree(t, s.dir, leastSpare+leastBlob) // room for the checkpoint, and not for the residual after it
	c := finishing(0, leastBlob)
	c.Pending = make([]float32, leastBlob)
	err := s.Commit(c)
	if _, head, _ := s.Head(); err == nil || head != nil || must(s.MessageIDs(0)) != nil || filesOf(s.dir, blobExtension) != nil {
		t.Errorf("the error is %v, the head %v, and the blobs %v", err, head, filesOf(s.dir, blobExtension))
	}
}

func TestTheLargestChangeFits(t *testing.T) {
	s, inline := openIn(t, t.TempDir()), make([]byte, 255)
	messages := func(height uint64, count int) (all []Message) {
		for i := range count {
			all = append(all, Message{height, [32]byte{byte(i), byte(i >> 8)}, inline})
		}
		return all
	}
	for height := range uint64(maxDeletions / maxKeys) {
		check(t, s.Commit(Change{Messages: messages(height, maxKeys)}))
	}
	links := slices.Repeat([]Link{{Record: inline[:240]}}, maxKeys)
	check(t, s.Commit(Change{Messages: messages(maxKeys, 200), Step: &Step{Height: maxKeys, Links: links, KeepMessagesFrom: maxKeys}}))
	if old, kept := must(s.MessageIDs(0)), must(s.MessageIDs(maxKeys)); old != nil || len(kept) != 200 {
		t.Errorf("%d old messages are held, and %d new", len(old), len(kept))
	}
}

func TestLongCatchUpFits(t *testing.T) {
	s := openIn(t, t.TempDir())
	step := &Step{Height: 10*maxKeys + 7, Head: []byte{1}}
	for height := range step.Height {
		step.Links = append(step.Links, linkAt(height))
	}
	check(t, s.Commit(Change{Step: step}))
	for height := range step.Height {
		if got := must(s.Link(height)); !reflect.DeepEqual(got, linkAt(height)) {
			t.Fatalf("link %d is %s", height, got.Record)
		}
	}
}

func TestDiskUseIsBounded(t *testing.T) {
	t.Run("in Badger's log", func(t *testing.T) { checkDiskUse(t, leastBlob-1) })
	t.Run("in blobs", func(t *testing.T) { checkDiskUse(t, leastBlob) })
}

func checkDiskUse(t *testing.T, size int) {
	dir := t.TempDir()
	s := openIn(t, dir)
	const heights = 120
	for height := range uint64(heights) {
		c := finishing(height, size)
		c.Step.Pinned, c.Step.KeepMessagesFrom = [][32]byte{{3}}, max(height, 2)-2
		check(t, s.Commit(c))
	}
	var checkpoints, messages []int
	for height := range heights {
		if bytes.Count(must(s.Checkpoint([32]byte{byte(height)})), []byte{byte(height)}) == size {
			checkpoints = append(checkpoints, height)
		}
		for _, id := range must(s.MessageIDs(uint64(height))) {
			if bytes.Equal(must(s.Message(uint64(height), id)), messageAt(uint64(height)).Bytes) {
				messages = append(messages, height)
			}
		}
	}
	if !slices.Equal(checkpoints, []int{3, 112, 113, 114, 115, 116, 117, 118, 119}) || !slices.Equal(messages, []int{117, 118, 119}) {
		t.Errorf("kept the checkpoints %v and the messages of %v", checkpoints, messages)
	}

	check(t, s.Close())
	var onDisk int64
	check(t, filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, err error) error {
		onDisk += must(entry.Info()).Size()
		return err
	}))
	if onDisk > 5*logFile {
		t.Errorf("%d MiB were written and %d MiB remain", heights*size>>20, onDisk>>20)
	}
}

func TestOpensBesideTheEmptyLogsThatAKillLeaves(t *testing.T) {
	dir := t.TempDir()
	s := openIn(t, dir)
	check(t, s.Commit(finishing(0, 1000)))
	check(t, s.Close())
	for _, name := range []string{"00009.mem", "000009.vlog"} {
		check(t, os.WriteFile(filepath.Join(dir, name), nil, 0o600))
	}
	if state := must(openIn(t, dir).Checkpoint([32]byte{0})); len(state) != 1000 {
		t.Errorf("the checkpoint has %d bytes", len(state))
	}
}

func TestRefusals(t *testing.T) {
	refused := func(err error, want string) {
		t.Helper()
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	dir := t.TempDir()
	check(t, openIn(t, dir).Close())
	_, err := Open(dir, [32]byte{2})
	refused(err, "belongs to another charter")
	_, err = room(dir, 1<<62)
	refused(err, "is full")

	s := openIn(t, dir)
	check(t, s.db.Update(func(txn *badger.Txn) error { return txn.Set([]byte{keyFormat}, []byte{format + 1}) }))
	check(t, s.Close())
	_, err = Open(dir, federation)
	refused(err, "has format 3")
}
