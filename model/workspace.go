package model

import (
	"runtime"
	"slices"
	"sync"
	"weak"

	"consilium/model/internal/kernel"
	"consilium/model/internal/nn"
	"consilium/model/internal/zoo"
)

// A plan is all that a workspace depends on.
type plan struct {
	architecture, kernel string
	size, channels       int
	zoo.Options
}

// A workspace is the memory that a batch needs, many times the size of the weights.
// Models borrow one for a batch at a time.
type workspace struct {
	plan   plan
	engine *kernel.Engine
	net    *nn.Network
	pass   nn.Pass

	images, dLogits, grad, byImage []float32

	packedFor    *Model
	loads, steps uint64 // of that model
}

var (
	// turns admits one batch per core. However many models share the process, only
	// that many workspaces are in use, and they stay in the cache.
	turns = make(chan struct{}, runtime.GOMAXPROCS(0))
	// idle holds the others until the collector wants their memory. A sync.Pool would make one for each core that a goroutine visits.
	idle = struct {
		sync.Mutex
		byPlan map[plan][]weak.Pointer[workspace]
	}{byPlan: map[plan][]weak.Pointer[workspace]{}}
)

func (p plan) newWorkspace() (*workspace, error) {
	engine, err := kernel.New(p.kernel)
	if err != nil {
		return nil, err
	}
	a, err := architecture(p.architecture)
	if err != nil {
		return nil, err
	}
	net, input := nn.New(engine, nn.Shape{H: p.size, W: p.size, C: p.channels})
	a.Build(net, input, p.Options)
	return &workspace{plan: p, engine: engine, net: net}, nil
}

func (s Spec) workspace() (*workspace, error) {
	if err := s.checkWhole(); err != nil {
		return nil, err
	}
	return s.plan("").newWorkspace()
}

// borrow waits for a turn, and returns a workspace ready for a pass over n images with m's weights.
func (m *Model) borrow(n int) *workspace { return m.borrowFor(m.plan, n) }

// borrowFor takes a plan whose tensors are the first of m's.
func (m *Model) borrowFor(p plan, n int) *workspace {
	turns <- struct{}{}
	w := m.takeIdle(p)
	if w == nil {
		w, _ = p.newWorkspace() // it succeeded when m was made
	}
	w.engine.Threads = m.threads
	if m.threads == 0 {
		w.engine.Threads = runtime.GOMAXPROCS(0) / len(turns)
	}
	if loaded := w.packedFor != m || w.loads != m.loads; loaded || w.steps != m.steps {
		w.net.Pack(m.state, loaded)
		w.packedFor, w.loads, w.steps = m, m.loads, m.steps
	}
	w.pass = nn.Pass{State: m.state, N: n}
	kernel.Resize(&w.images, n*m.imageLen())
	return w
}

// takeIdle returns the last workspace of the plan that m used, or else any other, or nil.
func (m *Model) takeIdle(p plan) (found *workspace) {
	idle.Lock()
	defer idle.Unlock()
	for _, pointer := range slices.Backward(idle.byPlan[p]) {
		if w := pointer.Value(); w != nil && (found == nil || w.packedFor == m) {
			if found = w; w.packedFor == m {
				break
			}
		}
	}
	idle.byPlan[p] = slices.DeleteFunc(idle.byPlan[p], func(pointer weak.Pointer[workspace]) bool { return found == nil || pointer == weak.Make(found) })
	return found
}

func (w *workspace) release() {
	idle.Lock()
	idle.byPlan[w.plan] = append(idle.byPlan[w.plan], weak.Make(w))
	idle.Unlock()
	<-turns
}

func (m *Model) imageLen() int { return m.spec.Size * m.spec.Size * m.spec.Channels }
