package store

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"runtime"
	"slices"
	"testing"

	"github.com/fxamacker/cbor/v2"
)

func TestDumpIsCBORInBothDirections(t *testing.T) {
	var written bytes.Buffer
	var want [][2][]byte
	for i, size := range []int{1, 23, 24, 255, 256, 1 << 16, leastBlob - 1, leastBlob} {
		want = append(want, [2][]byte{checkpointKey([32]byte{byte(i)}), bytes.Repeat([]byte{byte(i)}, size)})
		check(t, cbor.NewEncoder(&written).Encode(want[i]))
	}
	whole, dir := written.Bytes(), t.TempDir()
	check(t, Restore(dir, bytes.NewReader(whole)))
	var dump bytes.Buffer
	check(t, openIn(t, dir).Dump(&dump))
	var got [][2][]byte
	for decoder, pair := cbor.NewDecoder(&dump), [2][]byte{}; decoder.Decode(&pair) == nil; pair = [2][]byte{} {
		if pair[0][0] == keyCheckpoint {
			got = append(got, pair)
		}
	}
	if !slices.EqualFunc(got, want, func(a, b [2][]byte) bool { return bytes.Equal(a[0], b[0]) && bytes.Equal(a[1], b[1]) }) {
		t.Errorf("%d pairs of %d came back, or other ones", len(got), len(want))
	}
	for _, length := range []int{1, 2, 10, 36, 37, len(whole) - leastBlob, len(whole) - 1} {
		if Restore(t.TempDir(), bytes.NewReader(whole[:length])) == nil {
			t.Errorf("a dump cut to %d bytes was restored", length)
		}
	}
}

type zeros struct{}

func (zeros) Read(p []byte) (int, error) { clear(p); return len(p), nil }

// No part of a store's size is bounded by Badger or by memory, since no large value passes through either.
func TestLargeValuesAreStreamed(t *testing.T) {
	allocated := func(size int64) uint64 {
		var before, after runtime.MemStats
		key, dir := checkpointKey([32]byte{}), t.TempDir()
		head := slices.Concat([]byte{cborPair}, bytesHead(int64(len(key))), key, bytesHead(size))
		runtime.ReadMemStats(&before)
		check(t, Restore(dir, io.MultiReader(bytes.NewReader(head), io.LimitReader(zeros{}, size))))
		s := openIn(t, dir)
		check(t, errors.Join(s.Dump(io.Discard), s.Close()))
		runtime.ReadMemStats(&after)
		if blobs := filesOf(dir, blobExtension); len(blobs) != 1 || blobs[0].Size() != size {
			t.Errorf("the blobs are %v", blobs)
		}
		return after.TotalAlloc - before.TotalAlloc
	}
	if small, large := allocated(leastBlob), allocated(64<<20); large > small+16<<20 {
		t.Errorf("a value of 1 MiB took %d MiB, and one of 64 took %d", small>>20, large>>20)
	}
}

// pausing runs a function at its first write.
type pausing struct {
	bytes.Buffer
	first func()
}

func (p *pausing) Write(b []byte) (int, error) {
	if p.Len() == 0 {
		p.first()
	}
	return p.Buffer.Write(b)
}

func TestDumpKeepsTheBlobsThatGoMeanwhile(t *testing.T) {
	s := openIn(t, t.TempDir())
	check(t, errors.Join(s.Commit(finishing(0, leastBlob)), s.Commit(finishing(1, leastBlob))))
	dump := &pausing{first: func() {
		for height := range uint64(3 * recentCheckpoints) {
			check(t, s.Commit(finishing(2+height, leastBlob)))
		}
	}}
	check(t, s.Dump(struct{ io.Writer }{dump}))
	dir := t.TempDir()
	check(t, Restore(dir, dump))
	if state := must(openIn(t, dir).Checkpoint([32]byte{1})); len(state) != leastBlob || must(s.Checkpoint([32]byte{1})) != nil {
		t.Errorf("the restored checkpoint has %d bytes, or the store still holds it", len(state))
	}
}

func FuzzReadPair(f *testing.F) {
	f.Add(must(cbor.Marshal([2][]byte{{keyHead}, make([]byte, 300)})))
	f.Add(slices.Concat([]byte{cborPair}, bytesHead(1), []byte{keyHead}, bytesHead(1), []byte{1}))
	f.Fuzz(func(t *testing.T, dump []byte) {
		r := bufio.NewReader(bytes.NewReader(dump))
		key, size, err := readPair(r)
		value := must(io.ReadAll(io.LimitReader(r, size)))
		if err != nil || key == nil || int64(len(value)) < size {
			return
		}
		var pair [2][]byte
		if _, err := cbor.UnmarshalFirst(dump, &pair); err != nil || !bytes.Equal(pair[0], key) || !bytes.Equal(pair[1], value) {
			t.Errorf("read %q and %q, where the library reads %q (%v)", key, value, pair, err)
		}
	})
}
