package model

import (
	"fmt"
	"math"
	"runtime"

	"github.com/KimMachineGun/automemlimit/memlimit"
	"github.com/dustin/go-humanize"
)

// Copies of the weights, as BenchmarkSiteCopies in testnet measures them.
const (
	// momentCopies are an optimiser's, of the weights that train.
	momentCopies = 2
	// siteCopies are besides those: the model in training, and what the site encodes and stores.
	siteCopies = 1.5
	// sharedCopies are for all of a process's sites: the shared model, the next, and the best or the one that is exported.
	sharedCopies = 3
	// transitCopies are of each uncompressed update that a site receives: pubsub's chunks, and the message that they make.
	transitCopies = 1.5
)

// A Workload is how a model is trained, as far as memory goes.
type Workload struct {
	Batch int
	// Sites is how many nodes share the process, and zero for training with no federation.
	Sites int
	// Uncompressed is how many updates as large as the trained weights each of them receives in a round.
	Uncompressed int
	// Private is for DP-SGD, and ErrorReset for a codec under which each site starts from weights of its own.
	Private, ErrorReset bool
}

// CheckMemory refuses a workload that would not fit in this machine, or in its container.
func (s Spec) CheckMemory(l Workload) error { return s.fitsIn(memoryLimit(), l) }

// memoryLimit is zero if it is unknown.
func memoryLimit() uint64 {
	have, _ := memlimit.ApplyFallback(memlimit.FromCgroup, memlimit.FromSystem)()
	return have
}

func (s Spec) fitsIn(have uint64, l Workload) error {
	batch, sites, private := l.Batch, l.Sites, l.Private
	w, err := s.workspace()
	if err != nil {
		return err
	}
	var weights, trained, working float64
	for _, p := range w.net.Params() {
		if weights += 4 * float64(p.Len); p.Trained() {
			trained += 4 * float64(p.Len)
		}
		working += 8 * float64(p.Len) // the gradient, and a packed copy
	}
	own, atOnce := momentCopies*trained, batch
	if s.OfCases() {
		own += weights // the gradient of a step's cases
	} else if private {
		atOnce = privatePass(batch, int(trained/4))
	}
	if private {
		working += trained * float64(2+privatePass(batch, int(trained/4))) // the two sums, and each image's gradient
	}
	if l.ErrorReset {
		own += weights
	}
	held := own + weights
	if sites > 0 {
		held = float64(sites)*(own+siteCopies*weights+transitCopies*float64(l.Uncompressed)*trained) + sharedCopies*weights
	}
	const scratch = 1.2 // the kernels' own memory
	workspaces := float64(min(max(sites, 1), runtime.GOMAXPROCS(0)))
	fixed := held + workspaces*working
	perImage := workspaces * scratch * 4 * float64(w.net.Floats(true)+2*s.Size*s.Size*s.Channels)
	need := fixed + perImage*float64(atOnce)
	if have == 0 || need <= float64(have) {
		return nil
	}
	next := "no batch would fit, so choose a smaller model or size, or fewer sites"
	if most := math.Floor((float64(have) - fixed) / perImage); most >= 1 {
		next = fmt.Sprintf("a batch of %.0f would fit", most)
	}
	return fmt.Errorf("%s at %d px with a batch of %d needs about %s of memory, and this machine has %s; %s",
		s.Name, s.Size, batch, humanize.Bytes(uint64(min(need, 1<<62))), humanize.Bytes(have), next)
}
