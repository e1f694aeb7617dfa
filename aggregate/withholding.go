package aggregate

import (
	"math/big"
	"slices"
	"time"
)

// An aggregator that lacks a piece asks its contributor, who in the end publishes it to all. So every
// member can tell who lies: a contributor that has not published it leaves the roster.

// A request is one member's for a contributor's piece of a slice.
type request struct{ asker, contributor, slice int }

// published reports whether a contributor has sent all members its piece of a slice.
func (m *Machine) published(contributor, slice int) bool {
	sent := m.current().from(kindContribution, contributor)
	return len(sent) > 0 && slices.ContainsFunc(m.current().from(kindPiece, contributor), func(msg *message) bool {
		return msg.body.(*piece).Flooded && m.slicing.binds(sent[0], msg, slice)
	})
}

// trackRequests notes since when each request has stood. One that was in order stays so, since
// the roster and the lines change as soon as it takes effect.
func (j judge) trackRequests() {
	standing := map[request]time.Time{}
	for asker := range j.members {
		for _, l := range j.lacksOf(asker) {
			inOrder := l.Slice < j.slicing.count() && j.mayAsk(asker, l.Slice)
			for _, o := range j.cohort.offers {
				r := request{asker, o.author, l.Slice}
				if !l.from(o.author) || j.published(o.author, l.Slice) {
					continue
				}
				if since, known := j.slicing.requests[r]; known {
					standing[r] = since
				} else if inOrder {
					standing[r] = j.now
				}
			}
		}
	}
	j.slicing.requests = standing
}

func (j judge) lacksOf(member int) []lack {
	switch p := j.peers[member]; {
	case member == j.self:
		return j.slicing.lacks
	case p.lacksAt == j.head.Height && j.now.Sub(p.stamped) < j.config.DropoutAfter: // only a request that is repeated has a piece published
		return p.lacks
	}
	return nil
}

// insist adds this member's old requests to what it lacks. Were it to take a late piece in private, members would differ on the roster.
func (j judge) insist(lacks []lack) []lack {
	for r, since := range j.slicing.requests {
		if r.asker != j.self || j.now.Sub(since) < j.config.DropoutAfter || j.published(r.contributor, r.slice) {
			continue
		}
		i := slices.IndexFunc(lacks, func(l lack) bool { return l.Slice == r.slice })
		if i < 0 {
			i, lacks = len(lacks), append(lacks, lack{Slice: r.slice})
		}
		members := new(big.Int).SetBytes(lacks[i].Members)
		lacks[i].Members = members.SetBit(members, r.contributor, 1).Bytes()
	}
	slices.SortFunc(lacks, func(a, b lack) int { return a.Slice - b.Slice })
	return lacks
}

// withholds reports whether a contributor has let a request stand for too long.
func (j judge) withholds(contributor int) bool {
	for r, since := range j.slicing.requests {
		if r.contributor == contributor && j.now.Sub(since) >= 2*j.config.DropoutAfter {
			return true
		}
	}
	return false
}

// withholders names the live contributors that a roster leaves out for that.
func (j judge) withholders(roster []entry) (names []string) {
	for _, o := range j.cohort.offers {
		if j.withholds(o.author) && j.canSupply(o.author) && !slices.ContainsFunc(roster, func(e entry) bool { return e.Member == o.author }) {
			names = append(names, j.nameOf(o))
		}
	}
	return names
}
