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
func (s *sliced) published(contributor, slice int) bool {
	sent := s.m.current().from(kindContribution, contributor)
	return len(sent) > 0 && slices.ContainsFunc(s.m.current().from(kindPiece, contributor), func(msg *message) bool {
		return msg.body.(*piece).Flooded && s.binds(sent[0], msg, slice)
	})
}

// trackRequests notes since when each request has stood. One that was in order stays so, since
// the roster and the aggregators change as soon as it takes effect.
func (s *sliced) trackRequests(now time.Time) {
	standing := map[request]time.Time{}
	for asker := range s.m.members {
		for _, l := range s.lacksOf(now, asker) {
			inOrder := l.Slice < s.count() && s.mayAsk(now, asker, l.Slice)
			for _, o := range s.m.cohort.offers {
				r := request{asker, o.author, l.Slice}
				if !l.from(o.author) || s.published(o.author, l.Slice) {
					continue
				}
				if since, known := s.requests[r]; known {
					standing[r] = since
				} else if inOrder {
					standing[r] = now
				}
			}
		}
	}
	s.requests = standing
}

func (s *sliced) lacksOf(now time.Time, member int) []lack {
	switch p := s.m.peers[member]; {
	case member == s.m.self:
		return s.lacks
	case p.lacksAt == s.m.head.Height && now.Sub(p.stamped) < s.m.config.DropoutAfter: // only a request that is repeated has a piece published
		return p.lacks
	}
	return nil
}

// insist adds this member's old requests to what it lacks. Were it to take a late piece in private, members would differ on the roster.
func (s *sliced) insist(now time.Time, lacks []lack) []lack {
	for r, since := range s.requests {
		if r.asker != s.m.self || now.Sub(since) < s.m.config.DropoutAfter || s.published(r.contributor, r.slice) {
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
func (s *sliced) withholds(now time.Time, contributor int) bool {
	for r, since := range s.requests {
		if r.contributor == contributor && now.Sub(since) >= 2*s.m.config.DropoutAfter {
			return true
		}
	}
	return false
}

// withholders names the live contributors that a roster leaves out for that.
func (s *sliced) withholders(now time.Time, roster []entry) (names []string) {
	for _, o := range s.m.cohort.offers {
		if s.withholds(now, o.author) && s.canSupply(now, o.author) && !slices.ContainsFunc(roster, func(e entry) bool { return e.Member == o.author }) {
			names = append(names, s.m.nameOf(o))
		}
	}
	return names
}
