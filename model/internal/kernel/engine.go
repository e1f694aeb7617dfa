// Package kernel holds the arithmetic that training spends its time in. Every routine
// exists in portable Go, which is the judge, and in AVX2, AVX-512 or NEON assembly. Large products may use AMX.
// The assembly takes whole vectors of channels, and the portable code takes the rest.
//
// Images are channels-last. No result depends on the number of threads. A slice too
// short for its shape is the caller's bug, and panics in Go before any assembly runs.
package kernel

//go:generate go run -C gen . -dir ..

import (
	"fmt"
	"strings"
)

const (
	floatBytes = 4
	lineFloats = 16 // values in a cache line
)

// isa is the assembly for one instruction set. The portable one has none.
type isa struct {
	name     string
	tiles    []tileSet    // widest first
	formulas []formulaSet // widest first
	amx      *amxFuncs    // if set, it takes the large products

	lanes                             int             // of the routines below; zero if they are absent
	transforms                        []transformFunc // in the order of winogradMatrices
	moments, pool, poolSums, poolBack pixelFunc
	adamW                             func(w, g, m, v *float32, n int, beta1, rest1, beta2, rest2, keep, rate, epsilon, tiny float32)
	transpose                         func(dst, src *float32, blocks, dstRow, srcRow int)
}

// vectorised is how many of n values fill whole vectors.
func (s *isa) vectorised(n int) int {
	if s.lanes == 0 {
		return 0
	}
	return n &^ (s.lanes - 1)
}

func supported() []*isa { return append(accelerated(), &isa{name: "portable"}) }

// Names lists the kernels that this CPU can run, fastest first.
func Names() []string {
	var names []string
	for _, s := range supported() {
		names = append(names, s.name)
	}
	return names
}

// An Engine runs one set of kernels and owns their scratch memory. One goroutine uses it at a time.
type Engine struct {
	// Threads is the most goroutines that work at once, and zero counts as one. It may change between calls.
	Threads int

	isa       *isa
	pool      workerPool
	blocked   blocked // the large product in progress
	clearing  []float32
	slab      []float32
	kept      int
	splitting struct {
		factor
		dst []float32
	}
	scratch [4][]float32 // lent to one convolution call at a time
}

// New returns a single-threaded engine for the named kernel; "" is the fastest.
func New(name string) (*Engine, error) {
	for _, s := range supported() {
		if name == "" || name == s.name {
			e := &Engine{Threads: 1, isa: s}
			e.pool.hire(1)
			return e, nil
		}
	}
	return nil, fmt.Errorf("this CPU has no kernel %q; choose one of %s", name, strings.Join(Names(), ", "))
}

// Name is the name of the engine's kernel.
func (e *Engine) Name() string { return e.isa.name }

// Allocate returns n zeros, for an array that kernels will go through often.
func Allocate(n int) []float32 {
	values := make([]float32, n)
	askHugePages(values)
	return values
}

// keep is Resize for packed weights. It puts those of small layers side by side, where huge pages can hold them.
func (e *Engine) keep(buffer *[]float32, n int) []float32 {
	const largestSlab = 2 << 20
	if size := ceilDiv(n, lineFloats) * lineFloats; cap(*buffer) < n {
		if e.kept += size; len(e.slab) < size {
			e.slab = Allocate(max(size, min(e.kept, largestSlab)))
		}
		*buffer, e.slab = e.slab[:size:size], e.slab[size:]
	}
	return Resize(buffer, n)
}

// Resize sets the length of *buffer to n and returns it, allocating only to grow.
// The contents are unspecified.
func Resize(buffer *[]float32, n int) []float32 {
	if cap(*buffer) < n {
		*buffer = Allocate(n + n/8) // batches differ by an image, and a second array for that would double the peak
	}
	*buffer = (*buffer)[:n]
	return *buffer
}

func ceilDiv(a, b int) int { return (a + b - 1) / b }
