package aggregate

import (
	"bytes"
	"encoding/binary"
	"math/big"
	"math/bits"
	"slices"
	"time"
)

// slicing is this member's part, at one height, in summing a vector slice by slice.
// It is empty where every member takes every contribution whole.
type slicing struct {
	aggregators []int // slice i's line of aggregators starts at aggregators[i]
	words       int

	// As a contributor. The vector is in memory only, so a site that restarts withdraws.
	vector  []byte
	tree    hashTree
	resent  map[delivery]time.Time
	flooded map[int]bool // by slice

	// As an aggregator.
	computed    map[sumOf]Hash // what this member has added up itself
	lacks       []lack
	requests    map[request]time.Time // that stand, and since when
	roster      Hash
	rosterSince time.Time
	since       time.Time // zero until the round has closed, with a quorum in reach
}

type delivery struct{ slice, to int }

// newSlicing has one slice for each site that offered, in an order that changes with the height.
func (m *Machine) newSlicing() slicing {
	if !m.config.Sliced || len(m.cohort.offers) == 0 {
		return slicing{}
	}
	s := slicing{words: m.cohort.words, resent: map[delivery]time.Time{}, flooded: map[int]bool{}, computed: map[sumOf]Hash{}}
	lots := map[int][]byte{}
	for _, e := range m.head.Cohort {
		s.aggregators, lots[e.Member] = append(s.aggregators, e.Member), m.lot("consilium summers 1", m.members[e.Member].Signing)
	}
	slices.SortFunc(s.aggregators, func(a, b int) int { return bytes.Compare(lots[a], lots[b]) })
	return s
}

func (s *slicing) count() int { return min(len(s.aggregators), s.words) }

// bounds are in bytes.
func (s *slicing) bounds(slice int) (from, to int) {
	edge := func(slice int) int { return 8 * int(int64(slice)*int64(s.words)/int64(s.count())) }
	return edge(slice), edge(slice + 1)
}

func (s *slicing) size(slice int) int {
	from, to := s.bounds(slice)
	return to - from
}

func (s *slicing) own(slice int) []byte {
	from, to := s.bounds(slice)
	return s.vector[from:to]
}

func (s *slicing) piece(slice int, flooded bool) piece {
	return piece{Slice: slice, Vector: s.own(slice), Path: s.tree.path(slice), Flooded: flooded}
}

// scatter sends each slice of this site's masked vector to its aggregators, and returns the root that binds them all.
func (m *Machine) scatter(now time.Time, vector []byte) Hash {
	s := &m.slicing
	s.vector = vector
	leaves := make([]Hash, s.count())
	for slice := range leaves {
		leaves[slice] = sliceHash(s.own(slice))
	}
	s.tree = newHashTree(leaves)
	for slice := range leaves {
		m.sendPiece(slice, judge{m, now}.line(sumOf{slice: slice})...)
	}
	return s.tree.root()
}

func (m *Machine) sendPiece(slice int, to ...int) {
	raw := m.seal(m.identity.Signing, m.header(kindPiece, m.key, m.head.Height, 0), m.slicing.piece(slice, false))
	for _, member := range to {
		if member != m.self {
			m.effects.Direct = append(m.effects.Direct, DirectMessage{m.members[member].Signing, m.head.Height, raw, delivery{slice, member}})
		}
	}
}

// Undelivered tells that a direct message's member is no neighbour. If that member has asked for it, it goes to all.
func (m *Machine) Undelivered(p DirectMessage) {
	if _, asked := m.slicing.resent[p.delivery]; asked && p.Height == m.head.Height {
		m.slicing.resent[p.delivery] = time.Time{}
	}
}

// supplyPieces answers the members whose statuses say that they lack a piece of this site's.
// If that does not reach them the piece goes to all, and repair carries it as it does any
// message. A site that has lost its vector withdraws its contribution.
func (m *Machine) supplyPieces(now time.Time) error {
	s, b := &m.slicing, m.current()
	if s.vector == nil {
		if s.count() == 0 || len(b.from(kindContribution, m.self)) == 0 || len(b.from(kindAbstention, m.self)) > 0 {
			return nil
		}
		_, err := m.send(now, kindAbstention, 0, abstention{Restarted})
		return err
	}
	for member, p := range m.peers {
		if p.lacksAt != m.head.Height {
			continue
		}
		for _, l := range p.lacks {
			resent, asked := s.resent[delivery{l.Slice, member}]
			if l.Slice >= s.count() || s.flooded[l.Slice] || !l.from(m.self) || !asked && !(judge{m, now}).mayAsk(member, l.Slice) {
				continue
			}
			if !asked {
				s.resent[delivery{l.Slice, member}] = now
				m.sendPiece(l.Slice, member)
			} else if p.stamped.Sub(resent) >= m.patience() {
				s.flooded[l.Slice] = true
				if _, err := m.send(now, kindPiece, 0, s.piece(l.Slice, true)); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

// mayAsk keeps a liar from having every piece sent to all: a member needs only the slices that it sums, or that are disputed.
func (j judge) mayAsk(member, slice int) bool {
	of := sumOf{j.slicing.roster, slice}
	return j.current().disputed(of) || slices.Contains(j.line(of), member)
}

func (l lack) from(member int) bool { return new(big.Int).SetBytes(l.Members).Bit(member) == 1 }

// pieceOf returns one slice of a contribution, or nil if it is not held.
func (m *Machine) pieceOf(of *message, slice int) []byte {
	s, root := &m.slicing, of.body.(*contribution).Root
	if s.vector != nil && of.author == m.self && root == s.tree.root() {
		return s.own(slice)
	}
	for _, msg := range m.current().from(kindPiece, of.author) {
		if s.binds(of, msg, slice) {
			return msg.body.(*piece).Vector
		}
	}
	return nil
}

// binds reports whether a piece is a contribution's for a slice. With paths of two lengths, one root could bind two vectors to it.
func (s *slicing) binds(of, msg *message, slice int) bool {
	p := msg.body.(*piece)
	return p.Slice == slice && msg.root == of.body.(*contribution).Root && len(p.Path) == treeDepth(s.count()) && len(p.Vector) == s.size(slice)
}

// addUp sums one slice of some contributions, or else says whose pieces it lacks.
func (m *Machine) addUp(roster []*message, slice int) (vector []byte, missing *lack) {
	var pieces [][]byte
	var absent big.Int
	for _, msg := range roster {
		held := m.pieceOf(msg, slice)
		if pieces = append(pieces, held); held == nil {
			absent.SetBit(&absent, msg.author, 1)
		}
	}
	if absent.Sign() != 0 {
		return nil, &lack{Slice: slice, Members: absent.Bytes()}
	}
	total := make([]uint64, m.slicing.size(slice)/8)
	for _, held := range pieces {
		addWords(total, held)
	}
	vector, _ = binary.Append(nil, binary.LittleEndian, total) // uint64 has a fixed size
	return vector, nil
}

func addWords(total []uint64, vector []byte) {
	for i := range len(vector) / 8 {
		total[i] += binary.LittleEndian.Uint64(vector[8*i:])
	}
}

func sliceHash(vector []byte) Hash { return labelledHash("consilium slice 1", vector) }

// hashTree is a Merkle tree by level, from the leaves, which zeros fill up to a power of two.
type hashTree [][]Hash

func treeDepth(leaves int) int { return bits.Len(uint(leaves - 1)) }

func parent(left, right Hash) Hash { return labelledHash("consilium tree 1", left[:], right[:]) }

func newHashTree(leaves []Hash) hashTree {
	level := make([]Hash, 1<<treeDepth(len(leaves)))
	copy(level, leaves)
	tree := hashTree{level}
	for len(level) > 1 {
		var above []Hash
		for pair := range slices.Chunk(level, 2) {
			above = append(above, parent(pair[0], pair[1]))
		}
		tree, level = append(tree, above), above
	}
	return tree
}

func (t hashTree) root() Hash { return t[len(t)-1][0] }

func (t hashTree) path(leaf int) (siblings []Hash) {
	for depth, level := range t[:len(t)-1] {
		siblings = append(siblings, level[leaf>>depth^1])
	}
	return siblings
}

// root is that of the contribution which a piece belongs to.
func (p *piece) root() Hash {
	hash := sliceHash(p.Vector)
	for depth, sibling := range p.Path {
		if p.Slice>>depth&1 == 0 {
			hash = parent(hash, sibling)
		} else {
			hash = parent(sibling, hash)
		}
	}
	return hash
}
