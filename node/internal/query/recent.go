package query

import (
	"context"
	"maps"
	"slices"

	"consilium/aggregate"
	"consilium/node/admin"
)

// lookBack is how many of the newest rounds a recent history has: as far as checkpoints go.
const lookBack = 8

// forgotten is what a history keeps of the rounds that it no longer holds.
type forgotten struct {
	rounds     int // their number, from round 0 on
	attendance []admin.Attendance
	lastScored int
	spared     map[int]*round
	missed     bool // another was asked for, so the history is of no use
}

// Recent is the history with only its newest rounds, the chosen one and the last scored. It costs the
// same at any height, except after a rollback to a round that it had forgotten.
func (q *Reader) Recent(ctx context.Context) (*History, error) {
	q.reading.Lock()
	defer q.reading.Unlock()
	h, err := q.recent.catchUp(ctx, q.site)
	if err == nil && !h.suffices() {
		q.recent = newHistory(q.home.Founding)
		h, err = q.recent.catchUp(ctx, q.site)
	}
	if err == nil {
		q.recent.forget(h.count()-2*lookBack, h.head.BestRound) // twice, so that the gate may undo a round
	}
	return h, err
}

func (h *History) suffices() bool {
	h.at(h.chosen())
	return !h.gone.missed && h.gone.rounds <= max(0, h.count()-lookBack)
}

// count includes round 0.
func (h *History) count() int { return h.gone.rounds + len(h.rounds) }

// at is a round below count.
func (h *History) at(number int) *round {
	if number >= h.gone.rounds {
		return &h.rounds[number-h.gone.rounds]
	}
	r := h.gone.spared[number]
	if r == nil {
		r, h.gone.missed = new(round), true
	}
	return r
}

// cutAfter drops the rounds that a rollback to this one has undone.
func (h *History) cutAfter(number int) {
	kept := max(0, number) + 1 - h.gone.rounds
	h.rounds, h.gone.missed = h.rounds[:max(1, min(len(h.rounds), kept))], h.gone.missed || kept < 1
}

// forget drops the rounds below a number. It spares the best, as of its own last record and of the head.
func (h *History) forget(below, best int) {
	old, gone := h.rounds[:max(0, min(below-h.gone.rounds, len(h.rounds)-1))], &h.gone
	for _, r := range old {
		if gone.rounds > 0 {
			gone.attendance = r.attend(gone.attendance)
		}
		if h.legible(gone.rounds) {
			gone.lastScored = gone.rounds
		}
		gone.spared[gone.rounds] = &r
		h.rounds, gone.rounds = h.rounds[1:], gone.rounds+1
		maps.DeleteFunc(gone.spared, func(number int, _ *round) bool {
			return number != best && number != h.attested.BestRound && number != gone.lastScored
		})
	}
	h.rounds = slices.Clone(h.rounds) // or their array would keep the others alive
}

// fork returns a copy that can follow more records. What both may append to is clipped.
func (h *History) fork() *History {
	f := *h
	f.rounds, f.gone.spared, f.gone.attendance = slices.Clone(h.rounds), map[int]*round{}, slices.Clone(h.gone.attendance)
	for number, r := range h.gone.spared {
		f.gone.spared[number] = new(*r)
	}
	f.alerts, f.undone, f.formerBest = slices.Clip(h.alerts), slices.Clip(h.undone), slices.Clip(h.formerBest)
	f.last.statements, f.summed, f.apart = slices.Clip(h.last.statements), maps.Clone(h.summed), maps.Clone(h.apart)
	if h.closing != nil {
		f.closing = new(*h.closing)
	}
	return &f
}

func (h *History) legible(number int) bool {
	scores := h.metrics(h.at(number).validation)
	return number > 0 && scores != nil && scores.Legible()
}

// lastScored is the newest round whose validation scores can be read, or nil.
func (h *History) lastScored() *admin.Round {
	number := h.count() - 1
	for number >= h.gone.rounds && !h.legible(number) {
		number--
	}
	if number < h.gone.rounds {
		number = h.gone.lastScored
	}
	if number == 0 {
		return nil
	}
	return new(h.Describe(number))
}

// FormerBest lists the checkpoints that were best before a rollback past a height that could not be applied, which attests none.
func (h *History) FormerBest() []aggregate.Hash { return h.formerBest }
