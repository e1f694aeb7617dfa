package floats

import (
	"bytes"
	"hash/maphash"
	"runtime"
	"slices"
	"sync"
	"unsafe"
	"weak"
)

type element interface{ byte | float32 }

// leastShared is the length below which an array is not worth looking up.
const leastShared = 1 << 16

// A fingerprint finds an array of Ts that is most likely equal.
type fingerprint[T element] struct {
	hash   uint64
	length int
}

var (
	seed = maphash.MakeSeed()
	// shared has a weak pointer to the start of each array, by its fingerprint.
	shared sync.Map
	adding sync.Mutex
)

// Share gives up values for an array with the same bits, which everyone in the process who holds those bits
// may be using. So no one may change it, nor values. The sites of a simulation hold one shared model that way.
func Share[T element](values []T) []T { return share(values, func(own []T) []T { return own }) }

// Snapshot is Share for values that the caller keeps, and may change.
func Snapshot(values []float32) []float32 { return share(values, slices.Clone) }

func share[T element](values []T, keep func([]T) []T) []T {
	if len(values) < leastShared {
		return keep(values)
	}
	key := fingerprint[T]{maphash.Bytes(seed, memory(values)), len(values)}
	adding.Lock()
	defer adding.Unlock()
	if found, ok := shared.Load(key); ok {
		if start := found.(weak.Pointer[T]).Value(); start != nil {
			if held := unsafe.Slice(start, len(values)); bytes.Equal(memory(held), memory(values)) {
				return held
			}
		}
	}
	kept := slices.Clip(keep(values))
	start := weak.Make(&kept[0])
	shared.Store(key, start)
	runtime.AddCleanup(&kept[0], func(start weak.Pointer[T]) { shared.CompareAndDelete(key, start) }, start)
	return kept
}
