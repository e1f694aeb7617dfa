package aggregate

import (
	"encoding/binary"
	"time"
)

// summing is how a roster's masked vectors come to be added up: whole at every member, or slice by slice.
type summing interface {
	// enterHeight starts afresh, once the cohort is known.
	enterHeight()
	// maxSlices bounds count at any height. Both are zero if vectors are not cut.
	maxSlices() int
	count() int

	// knows reports whether a kind of message may be of use.
	knows(kind) bool
	// check refuses a contribution, a piece or a sum that is malformed at any height.
	check(*message) error

	// attach binds this site's masked vector to its contribution.
	attach(now time.Time, own *contribution, vector []byte)
	// fits reports whether a contribution has this round's length, as far as it shows.
	fits(*contribution) bool
	// available reports whether the vector behind a member's contribution can be had.
	available(now time.Time, member int) bool

	// advance does this member's share of the work, until the height is decided.
	advance(now time.Time) error
	// missing is what this member's status asks the others for.
	missing() []lack
	undelivered(DirectMessage)
	// pending reports whether a round that is gathered still waits for its sums, and awaited for whom.
	pending(now time.Time) bool
	awaited(now time.Time) map[int]bool
	// overdue reports whether the round may be void for want of its sums.
	overdue(now time.Time) bool
	// sums returns what a record with this roster must name, if that is settled.
	sums(now time.Time, roster []entry) (digests []Hash, settled bool)
	holdsSums(*record) bool

	// sharesKind is the kind of message in which members give their shares, and sharesBody its body.
	sharesKind() kind
	sharesBody(reveal) any
	// publishDecision sees to it that no member leaves a height, or waits long in it, without a
	// stored message from which one that lags can take the decision.
	publishDecision(now time.Time, leaving bool) error

	// total is the masked sum of a record's roster. All that the record names must be held.
	total(*record) []uint64
	// whyNoRoster adds any causes of its own to that of an empty roster.
	whyNoRoster(cause string) string
	// blame names the members that hindered the summing.
	blame(now time.Time, roster []entry) (badAggregators, withholders []string)
}

func newSumming(m *Machine) summing {
	if m.config.Sliced {
		return &sliced{m: m}
	}
	return whole{m}
}

func addWords(total []uint64, vector []byte) {
	for i := range len(vector) / 8 {
		total[i] += binary.LittleEndian.Uint64(vector[8*i:])
	}
}
