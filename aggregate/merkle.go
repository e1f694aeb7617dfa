package aggregate

import (
	"math/bits"
	"slices"
)

func sliceHash(vector []byte) Hash { return labelledHash("consilium slice 1", vector) }

// merkleTree holds its hashes by level, from the leaves, which zeros fill up to a power of two.
type merkleTree [][]Hash

func treeDepth(leaves int) int { return bits.Len(uint(leaves - 1)) }

func parent(left, right Hash) Hash { return labelledHash("consilium tree 1", left[:], right[:]) }

func newMerkleTree(leaves []Hash) merkleTree {
	level := make([]Hash, 1<<treeDepth(len(leaves)))
	copy(level, leaves)
	tree := merkleTree{level}
	for len(level) > 1 {
		var above []Hash
		for pair := range slices.Chunk(level, 2) {
			above = append(above, parent(pair[0], pair[1]))
		}
		tree, level = append(tree, above), above
	}
	return tree
}

func (t merkleTree) root() Hash { return t[len(t)-1][0] }

func (t merkleTree) path(leaf int) (siblings []Hash) {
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
