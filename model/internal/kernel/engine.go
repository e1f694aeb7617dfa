// Package kernel holds the arithmetic that training spends its time in. Every routine
// exists in portable Go, which is the judge, and in AVX2, AVX-512 or NEON assembly.
// The assembly takes whole vectors of channels, and the portable code takes the rest.
//
// Images are channels-last. No result depends on the number of threads. A slice too
// short for its shape is the caller's bug, and panics in Go before any assembly runs.
package kernel

//go:generate go run -C gen . -dir ..

import (
	"fmt"
	"strings"
	"sync"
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
	// Threads is the most goroutines that work at once. It may change between calls.
	Threads int

	isa      *isa
	workers  workerPool
	blocked  blocked // the large product in progress
	clearing []float32
	scratch  [4][]float32 // lent to one convolution call at a time

	mu    sync.Mutex
	spare [][]float32 // lent to one task at a time
}

// New returns a single-threaded engine for the named kernel; "" is the fastest.
func New(name string) (*Engine, error) {
	for _, s := range supported() {
		if name == "" || name == s.name {
			e := &Engine{Threads: 1, isa: s}
			e.workers.helper = e.workers.help
			return e, nil
		}
	}
	return nil, fmt.Errorf("this CPU has no kernel %q; choose one of %s", name, strings.Join(Names(), ", "))
}

// Name is the name of the engine's kernel.
func (e *Engine) Name() string { return e.isa.name }

// borrow returns memory for one task, to be handed to giveBack. The contents are unspecified.
func (e *Engine) borrow(n int) (buffer []float32) {
	e.mu.Lock()
	if last := len(e.spare) - 1; last >= 0 {
		buffer, e.spare = e.spare[last], e.spare[:last]
	}
	e.mu.Unlock()
	return Resize(&buffer, n)
}

func (e *Engine) giveBack(buffer []float32) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.spare = append(e.spare, buffer)
}

// Allocate returns n zeros, for an array that kernels will go through often.
func Allocate(n int) []float32 {
	values := make([]float32, n)
	askHugePages(values)
	return values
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
