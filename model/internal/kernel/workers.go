package kernel

import (
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/cpu"
)

// linger is how long a goroutine polls before it gives up its core. Loops follow each
// other within microseconds, and waking a sleeping thread costs about this much.
const linger = 200 * time.Microsecond

// A workerPool shares the iterations of a loop between its caller and short-lived helpers.
// The caller never waits for a helper to start, so on busy cores it works alone.
type workerPool struct {
	mu      sync.RWMutex // helpers read-lock it while they work on loop
	loop    loop
	workers []*worker // the caller is the first

	done, posted atomic.Int64
}

// A worker starts on the same part of every loop, and so finds the last layer's results in its own core's cache.
type worker struct {
	share  atomic.Uint64 // the iterations that it has left: the first, and in the high half the end
	memory []float32
	awake  atomic.Bool
	help   func() // bound once, so that starting it allocates nothing
	_      cpu.CacheLinePad
}

// scratch is memory for one task. The contents are unspecified.
func (w *worker) scratch(n int) []float32 { return Resize(&w.memory, n) }

type loop struct {
	threads int
	of, do  any
	caller  interface {
		call(of, do any, w *worker, i int)
	}
}

// typed restores the types of a loop's receiver and method.
type typed[T any] struct{}

func (typed[T]) call(of, do any, w *worker, i int) {
	if plain, ok := do.(func(*T, int)); ok {
		plain(of.(*T), i)
	} else {
		do.(func(*T, *worker, int))(of.(*T), w, i)
	}
}

// Each calls do(of, i) for every i below n, in any order, on the engine's threads.
// Given a method expression it allocates nothing. Calls must not nest.
func Each[T any](e *Engine, n int, of *T, do func(*T, int)) {
	e.pool.run(n, loop{min(e.Threads, n), of, do, typed[T]{}})
}

// eachWith is Each for tasks that need scratch memory.
func eachWith[T any](e *Engine, n int, of *T, do func(*T, *worker, int)) {
	e.pool.run(n, loop{min(e.Threads, n), of, do, typed[T]{}})
}

func (p *workerPool) hire(threads int) {
	for len(p.workers) < threads {
		w, number := &worker{}, len(p.workers)
		w.help = func() { p.help(w, number) }
		p.workers = append(p.workers, w)
	}
}

func (p *workerPool) run(n int, l loop) {
	if l.threads <= 1 {
		for i := range n {
			l.caller.call(l.of, l.do, p.workers[0], i)
		}
		return
	}
	p.mu.Lock()
	p.hire(l.threads)
	for i, w := range p.workers[:l.threads] {
		w.share.Store(uint64(ceilDiv(i*n, l.threads)) | uint64(ceilDiv((i+1)*n, l.threads))<<32)
	}
	p.loop = l
	p.done.Store(0)
	p.mu.Unlock()
	p.posted.Add(1)
	for _, w := range p.workers[1:l.threads] {
		if w.awake.CompareAndSwap(false, true) {
			go w.help()
		}
	}
	p.work(0)
	for start := time.Now(); p.done.Load() < int64(n) && polling(start); {
	}
	p.mu.Lock() // waits for any helper that is still at work
	p.loop = loop{}
	p.mu.Unlock()
}

// work does a worker's own share from the front, and then what is left of the others' from the back.
func (p *workerPool) work(number int) {
	l := p.loop
	if number >= l.threads {
		return
	}
	var done int64
	for other := range l.threads {
		share := &p.workers[(number+other)%l.threads].share
		for left := share.Load(); uint32(left) < uint32(left>>32); left = share.Load() {
			i, rest := uint32(left), left+1
			if other > 0 {
				i, rest = uint32(left>>32)-1, left-1<<32
			}
			if share.CompareAndSwap(left, rest) {
				l.caller.call(l.of, l.do, p.workers[number], int(i))
				done++
			}
		}
	}
	p.done.Add(done)
}

func (p *workerPool) help(w *worker, number int) {
	defer w.awake.Store(false)
	var seen int64
	for start := time.Now(); ; runtime.Gosched() {
		if posted := p.posted.Load(); posted != seen && p.mu.TryRLock() {
			seen = posted
			p.work(number)
			p.mu.RUnlock()
			start = time.Now()
		} else if !polling(start) {
			return
		}
	}
}

// polling reports whether a wait that began at start may go on. A clock that
// stands still, as a simulated one does, ends the wait.
func polling(start time.Time) bool {
	waited := time.Since(start)
	return waited > 0 && waited < linger
}

// clearFloats are cleared by one task.
const clearFloats = 1 << 15

// Clear zeroes values on the engine's threads.
func (e *Engine) Clear(values []float32) {
	e.clearing = values
	Each(e, ceilDiv(len(values), clearFloats), e, func(e *Engine, i int) {
		clear(e.clearing[i*clearFloats : min((i+1)*clearFloats, len(e.clearing))])
	})
	e.clearing = nil
}
