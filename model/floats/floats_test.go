package floats

import (
	"math"
	"runtime"
	"slices"
	"sync"
	"testing"
	"weak"
)

func TestBytesAreLittleEndianAtAnyAddress(t *testing.T) {
	values, want := []float32{1, -2}, []byte{0, 0, 0x80, 0x3f, 0, 0, 0, 0xc0}
	if got := Bytes(values); !slices.Equal(got, want) {
		t.Errorf("got % x", got)
	}
	for offset := range size {
		buffer := make([]byte, 32)
		copy(buffer[offset:], want)
		if got := From(buffer[offset:][:len(want)+1]); !slices.Equal(got, values) {
			t.Errorf("at offset %d got %v", offset, got)
		}
	}
	if len(Bytes(nil)) != 0 || From(want[:size-1]) != nil {
		t.Error("values came from nothing")
	}
}

func TestFiniteFindsAValueAtAnyPlace(t *testing.T) {
	ordinary := []float32{0, -1, math.MaxFloat32, -math.MaxFloat32, math.SmallestNonzeroFloat32, 2, 3}
	if !Finite(ordinary) || !Finite(nil) {
		t.Error("ordinary values are not finite")
	}
	for _, bad := range []float64{math.NaN(), math.Inf(1), math.Inf(-1)} {
		for i := range ordinary {
			values := slices.Clone(ordinary)
			if values[i] = float32(bad); Finite(values) {
				t.Errorf("%v is finite", values)
			}
		}
	}
}

func large(last float32) []float32 { return append(make([]float32, leastShared), last) }

func TestOnlyTheSameBitsAreShared(t *testing.T) {
	var group sync.WaitGroup
	held := make([][]float32, 4)
	for i := range held {
		group.Go(func() { held[i] = Share(large(0)) })
	}
	group.Wait()
	if slices.ContainsFunc(append(held, Snapshot(large(0))), func(other []float32) bool { return &other[0] != &held[0][0] }) {
		t.Error("equal arrays are held twice")
	}
	if got := Share(large(float32(math.Copysign(0, -1)))); !math.Signbit(float64(got[leastShared])) {
		t.Error("−0 became 0")
	}
}

func TestSnapshotOutlivesAChange(t *testing.T) {
	for _, values := range [][]float32{{1}, large(1)} {
		snapshot := Snapshot(values)
		if clear(values); snapshot[len(values)-1] != 1 {
			t.Errorf("one of %d values changed with them", len(values))
		}
	}
}

func TestSharingKeepsNothingAlive(t *testing.T) {
	start := weak.Make(&Share(large(2))[0])
	if runtime.GC(); start.Value() != nil {
		t.Error("an array that no one holds was kept")
	}
	if got := Share(large(2)); got[leastShared] != 2 {
		t.Errorf("its successor ends in %v", got[leastShared])
	}
}
