package aggregate

import (
	"math/big"
	"slices"
	"time"
)

// A delivery is one piece for one member.
type delivery struct{ slice, to int }

func (s *sliced) own(slice int) []byte {
	from, to := s.bounds(slice)
	return s.vector[from:to]
}

func (s *sliced) piece(slice int, flooded bool) piece {
	return piece{Slice: slice, Vector: s.own(slice), Path: s.tree.path(slice), Flooded: flooded}
}

// attach sends each slice to its aggregators, and gives the contribution only the root that binds them all.
func (s *sliced) attach(now time.Time, own *contribution, vector []byte) {
	s.vector = vector
	leaves := make([]Hash, s.count())
	for slice := range leaves {
		leaves[slice] = sliceHash(s.own(slice))
	}
	s.tree = newMerkleTree(leaves)
	for slice := range leaves {
		s.sendPiece(slice, s.aggregators(now, sumOf{slice: slice})...)
	}
	own.Root = s.tree.root()
}

func (s *sliced) sendPiece(slice int, to ...int) {
	raw := s.m.seal(s.m.identity.Signing, s.m.header(kindPiece, s.m.key, s.m.head.Height, 0), s.piece(slice, false))
	for _, member := range to {
		if member != s.m.self {
			s.m.effects.Direct = append(s.m.effects.Direct, DirectMessage{s.m.members[member].Signing, s.m.head.Height, raw, delivery{slice, member}})
		}
	}
}

// undelivered has a piece that was asked for go to all at once.
func (s *sliced) undelivered(p DirectMessage) {
	if _, asked := s.resent[p.delivery]; asked && p.Height == s.m.head.Height {
		s.resent[p.delivery] = time.Time{}
	}
}

// supplyPieces answers the members whose statuses say that they lack a piece of this site's.
// If that does not reach them the piece goes to all, and repair carries it as it does any
// message. A site that has lost its vector withdraws its contribution.
func (s *sliced) supplyPieces(now time.Time) error {
	b := s.m.current()
	if s.vector == nil {
		if s.count() == 0 || len(b.from(kindContribution, s.m.self)) == 0 || len(b.from(kindAbstention, s.m.self)) > 0 {
			return nil
		}
		return s.m.sendAbstention(now, Restarted)
	}
	for member, p := range s.m.peers {
		if p.lacksAt != s.m.head.Height {
			continue
		}
		for _, l := range p.lacks {
			resent, asked := s.resent[delivery{l.Slice, member}]
			if l.Slice >= s.count() || s.flooded[l.Slice] || !l.from(s.m.self) || !asked && !s.mayAsk(now, member, l.Slice) {
				continue
			}
			if !asked {
				s.resent[delivery{l.Slice, member}] = now
				s.sendPiece(l.Slice, member)
			} else if p.stamped.Sub(resent) >= s.m.patience() {
				s.flooded[l.Slice] = true
				if _, err := s.m.send(now, kindPiece, 0, s.piece(l.Slice, true)); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

// mayAsk keeps a Byzantine member from having every piece sent to all: a member needs only the slices that it sums, or that are disputed.
func (s *sliced) mayAsk(now time.Time, member, slice int) bool {
	of := sumOf{s.roster, slice}
	return s.m.current().disputed(of) || slices.Contains(s.aggregators(now, of), member)
}

func (l lack) from(member int) bool { return new(big.Int).SetBytes(l.Members).Bit(member) == 1 }

// pieceOf returns one slice of a contribution, or nil if it is not held.
func (s *sliced) pieceOf(of *message, slice int) []byte {
	root := of.body.(*contribution).Root
	if s.vector != nil && of.author == s.m.self && root == s.tree.root() {
		return s.own(slice)
	}
	for _, msg := range s.m.current().from(kindPiece, of.author) {
		if s.binds(of, msg, slice) {
			return msg.body.(*piece).Vector
		}
	}
	return nil
}

// binds reports whether a piece is a contribution's for a slice. With paths of two lengths, one root could bind two vectors to it.
func (s *sliced) binds(of, msg *message, slice int) bool {
	p := msg.body.(*piece)
	return p.Slice == slice && msg.root == of.body.(*contribution).Root && len(p.Path) == treeDepth(s.count()) && len(p.Vector) == s.size(slice)
}

func (s *sliced) available(now time.Time, member int) bool {
	return s.canSupply(now, member) && !s.withholds(now, member)
}

// canSupply reports whether a site can be asked for its pieces.
func (s *sliced) canSupply(now time.Time, member int) bool {
	return len(s.m.current().from(kindAbstention, member)) == 0 && !s.m.silent(now, member)
}
