package kernel

import (
	"runtime"
	"sync"
	"sync/atomic"
	"time"
)

// linger is how long a goroutine polls before it gives up its core. Loops follow each
// other within microseconds, and waking a sleeping thread costs about this much.
const linger = 50 * time.Microsecond

// A workerPool shares the iterations of a loop between its caller and short-lived helpers.
// The caller never waits for a helper to start, so on busy cores it works alone.
type workerPool struct {
	mu   sync.RWMutex // helpers read-lock it while they work on loop
	loop loop

	next, done, posted atomic.Int64
	helpers            atomic.Int64
	helper             func() // help, bound once so that starting it allocates nothing
}

type loop struct {
	n      int
	of, do any
	caller interface{ call(of, do any, i int) }
}

// typed restores the types of a loop's receiver and method.
type typed[T any] struct{}

func (typed[T]) call(of, do any, i int) { do.(func(*T, int))(of.(*T), i) }

// Each calls do(of, i) for every i below n, in any order, on the engine's threads.
// Given a method expression it allocates nothing. Calls must not nest.
func Each[T any](e *Engine, n int, of *T, do func(*T, int)) {
	if e.Threads <= 1 || n <= 1 {
		for i := range n {
			do(of, i)
		}
		return
	}
	e.workers.run(loop{n, of, do, typed[T]{}}, min(e.Threads, n)-1)
}

func (p *workerPool) run(l loop, helpers int) {
	p.mu.Lock()
	p.loop = l
	p.next.Store(0)
	p.done.Store(0)
	p.mu.Unlock()
	p.posted.Add(1)
	for p.helpers.Load() < int64(helpers) {
		p.helpers.Add(1)
		go p.helper()
	}
	p.work()
	for start := time.Now(); p.done.Load() < int64(l.n) && polling(start); {
	}
	p.mu.Lock() // waits for any helper that is still at work
	p.loop = loop{}
	p.mu.Unlock()
}

func (p *workerPool) work() {
	var done int64
	for l := p.loop; l.n > 0; done++ {
		i := int(p.next.Add(1)) - 1
		if i >= l.n {
			break
		}
		l.caller.call(l.of, l.do, i)
	}
	p.done.Add(done)
}

func (p *workerPool) help() {
	defer p.helpers.Add(-1)
	var seen int64
	for start := time.Now(); ; runtime.Gosched() {
		if posted := p.posted.Load(); posted != seen && p.mu.TryRLock() {
			seen = posted
			p.work()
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
