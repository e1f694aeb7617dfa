package model

import (
	"fmt"
	"math"
	"runtime"

	"github.com/KimMachineGun/automemlimit/memlimit"
	"github.com/dustin/go-humanize"
)

// Copies of the weights, by measurement: a site also holds the shared model, its residuals, and what it encodes and stores.
const trainerCopies, siteCopies = 3, 11

// CheckMemory refuses a batch whose training would not fit in this machine, or in its container.
// sites is how many nodes share the process, and zero for training with no federation.
func (s Spec) CheckMemory(batch, sites int) error {
	have, _ := memlimit.ApplyFallback(memlimit.FromCgroup, memlimit.FromSystem)() // zero if it is unknown
	return s.fitsIn(have, batch, sites)
}

func (s Spec) fitsIn(have uint64, batch, sites int) error {
	w, err := s.workspace()
	if err != nil {
		return err
	}
	var weights, working float64
	for _, p := range w.net.Params() {
		weights += 4 * float64(p.Len)
		working += 8 * float64(p.Len) // the gradient, and a packed copy
		if len(p.Dims) == 4 && p.Dims[1] == 3 {
			working += 12 * float64(p.Len) // Winograd's transform is four times as large
		}
	}
	const scratch = 1.2 // the kernels' own memory
	workspaces := float64(min(max(sites, 1), runtime.GOMAXPROCS(0)))
	fixed := weights*float64(max(trainerCopies, siteCopies*sites)) + workspaces*working
	perImage := workspaces * scratch * 4 * float64(w.net.Floats(true)+2*s.Size*s.Size*s.Channels)
	need := fixed + perImage*float64(batch)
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
