package model

import (
	"cmp"
	"iter"
	"math/bits"
	"slices"
	"time"
)

// A Pace ends a round's training by a deadline, and has the next round start with the images that it missed.
type Pace struct {
	// Deadline is zero for none. A round takes one step whatever it is.
	Deadline time.Time

	taken, steps int
	queued       int // steps that count as taken while a device is still at them
	// How often each image was trained on: in the rounds that ended, and with the one in progress.
	visited, visiting []uint32
}

// Steps numbers a round's steps on a set of this size, for as long as the next would end in time.
// A private round stops only after a power of two, so that the update says next to nothing of how long its secret samples took.
func (p *Pace) Steps(steps, images int, private bool) iter.Seq[int] {
	return func(yield func(int) bool) {
		p.taken, p.steps, p.visiting = 0, steps, make([]uint32, images)
		copy(p.visiting, p.visited)
		for started := time.Now(); p.taken < steps && p.goesOn(time.Since(started), private); p.taken++ {
			if !yield(p.taken) {
				return
			}
		}
		p.visited = p.visiting
	}
}

func (p *Pace) goesOn(spent time.Duration, private bool) bool {
	if p.Deadline.IsZero() || p.taken == 0 || private && bits.OnesCount(uint(p.taken)) > 1 {
		return true
	}
	queued := min(p.queued, p.taken-1) // the first is waited for
	ahead := 1 + queued
	if private {
		ahead = min(p.taken, p.steps-p.taken)
	}
	return spent/time.Duration(p.taken-queued)*time.Duration(ahead) < time.Until(p.Deadline)
}

func (p *Pace) late() bool { return !p.Deadline.IsZero() && time.Now().After(p.Deadline) }

// Batch is number b of the batches into which an epoch's shuffled order is cut. The images seen least come first.
func (p *Pace) Batch(order []int, b, batches int) []int {
	if b == 0 {
		slices.SortStableFunc(order, func(i, j int) int { return cmp.Compare(p.visiting[i], p.visiting[j]) })
	}
	batch := order[b*len(order)/batches : (b+1)*len(order)/batches]
	for _, i := range batch {
		p.visiting[i]++
	}
	return batch
}

// Done is the share of its steps that the last round took.
func (p *Pace) Done() float64 { return float64(p.taken) / float64(max(1, p.steps)) }
