package aggregate

import (
	"errors"
	"time"
)

// whole has every member take every contribution and add them up itself.
type whole struct{ m *Machine }

func (whole) knows(k kind) bool { return k < kindPiece }

func (whole) check(msg *message) error {
	if c, ok := msg.body.(*contribution); ok && c.Root != (Hash{}) {
		return errors.New("malformed contribution")
	}
	return nil
}

func (whole) attach(_ time.Time, own *contribution, vector []byte) { own.Vector = vector }

func (w whole) fits(c *contribution) bool { return len(c.Vector) == 8*w.m.cohort.words }

func (w whole) total(r *record) []uint64 {
	sum := make([]uint64, w.m.cohort.words)
	for _, msg := range w.m.named(r.Roster) {
		addWords(sum, msg.body.(*contribution).Vector)
	}
	return sum
}

// Each member's shares carry the decision.

func (whole) sharesKind() kind                      { return kindReveal }
func (whole) sharesBody(r reveal) any               { return r }
func (whole) publishDecision(time.Time, bool) error { return nil }

// A contribution holds its vector, so there is nothing more to send, to wait for or to withhold.

func (whole) enterHeight()                             {}
func (whole) maxSlices() int                           { return 0 }
func (whole) count() int                               { return 0 }
func (whole) available(time.Time, int) bool            { return true }
func (whole) advance(time.Time) error                  { return nil }
func (whole) missing() []lack                          { return nil }
func (whole) undelivered(DirectMessage)                {}
func (whole) pending(time.Time) bool                   { return false }
func (whole) awaited(time.Time) map[int]bool           { return nil }
func (whole) overdue(time.Time) bool                   { return false }
func (whole) sums(time.Time, []entry) ([]Hash, bool)   { return nil, true }
func (whole) holdsSums(*record) bool                   { return true }
func (whole) whyNoRoster(cause string) string          { return cause }
func (whole) blame(time.Time, []entry) (_, _ []string) { return nil, nil }
