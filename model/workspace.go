package model

import (
	"runtime"
	"sync"

	"consilium/model/kernel"
	"consilium/model/nn"
)

// A plan is all that a workspace depends on.
type plan struct {
	architecture, kernel    string
	size, channels, classes int
}

// A workspace is the memory that a batch needs, many times the size of the weights.
// Models borrow one for a batch at a time.
type workspace struct {
	plan   plan
	engine *kernel.Engine
	net    *nn.Network
	pass   nn.Pass

	images, dLogits, grad []float32

	packedFor     *Model
	packedVersion uint64
}

var (
	// turns admits one batch per core. However many models share the process, only
	// that many workspaces are in use, and they stay in the cache.
	turns      = make(chan struct{}, runtime.GOMAXPROCS(0))
	workspaces sync.Pool
)

func (m *Model) newWorkspace() (*workspace, error) {
	engine, err := kernel.New(m.plan.kernel)
	if err != nil {
		return nil, err
	}
	net := nn.New(engine, nn.Shape{H: m.spec.Size, W: m.spec.Size, C: m.spec.Channels})
	m.build(net, len(m.spec.Classes))
	return &workspace{plan: m.plan, engine: engine, net: net}, nil
}

// borrow waits for a turn, and returns a workspace ready for a pass over n images with m's weights.
func (m *Model) borrow(n int) *workspace {
	turns <- struct{}{}
	w, _ := workspaces.Get().(*workspace)
	if w == nil || w.plan != m.plan {
		w, _ = m.newWorkspace() // it succeeded when m was made
	}
	w.engine.Threads = m.threads
	if m.threads == 0 {
		w.engine.Threads = runtime.GOMAXPROCS(0) / len(turns)
	}
	if w.packedFor != m || w.packedVersion != m.version {
		w.net.Pack(m.state)
		w.packedFor, w.packedVersion = m, m.version
	}
	w.pass = nn.Pass{State: m.state, N: n}
	kernel.Resize(&w.images, n*m.imageLen())
	return w
}

func (w *workspace) release() {
	workspaces.Put(w)
	<-turns
}

func (m *Model) imageLen() int { return m.spec.Size * m.spec.Size * m.spec.Channels }
