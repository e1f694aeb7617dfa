package topk

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"
)

const (
	blockLen = 16
	// wholeUpTo is the size of the largest tensor that always travels whole.
	wholeUpTo = 1024

	scaleSigmas  = 3
	scaleFloor   = 1e-7
	scaleCeiling = 4
	scaleMaxMove = 4
)

// Plan says which blocks of each large tensor travel in a round. It is part of
// the shared state, and empty until a first round has tallied the ballots.
type Plan []Support

// Support is one large tensor's part of a plan.
type Support struct {
	_      struct{} `cbor:",toarray"`
	Scale  float32  // the mean update that fills a lane; zero until the tensor gets a vote
	Blocks []uint32 // ascending
}

// part is a tensor's place in the flat state.
type part struct{ offset, length int }

func (p part) of(flat []float32) []float32 { return flat[p.offset : p.offset+p.length] }

// largePart is a tensor of which quota blocks travel each round.
type largePart struct {
	part
	quota int
}

func (p largePart) blocks() int { return (p.length + blockLen - 1) / blockLen }

// block is short at the end of a tensor whose length is no multiple of blockLen.
func (p largePart) block(flat []float32, b int) []float32 {
	return p.of(flat)[b*blockLen : min((b+1)*blockLen, p.length)]
}

// shareOut splits density × all blocks equally. The smallest tensors go first,
// so that one which cannot use its share passes the rest on.
func shareOut(parts []largePart, density float64) {
	order, blocks := make([]*largePart, len(parts)), 0
	for i := range parts {
		order[i] = &parts[i]
		blocks += parts[i].blocks()
	}
	slices.SortStableFunc(order, func(a, b *largePart) int { return cmp.Compare(a.length, b.length) })
	left := int(density * float64(blocks))
	for place, p := range order {
		p.quota = max(1, min(p.blocks(), left/(len(order)-place)))
		left -= p.quota
	}
}

// vote marks the quota blocks of the residual with most energy, and returns
// their mean square. An empty block gets no vote.
func (p largePart) vote(residual []float32) (ballot []int64, meanSquare float64) {
	energies := make([]float64, p.blocks())
	ranks := make([]uint32, p.blocks())
	for b := range energies {
		block := p.block(residual, b)
		for _, v := range block {
			energies[b] += float64(v) * float64(v)
		}
		energies[b] /= float64(len(block))
		ranks[b] = math.Float32bits(float32(energies[b])) // non-negative floats order as their bits do
	}
	ballot = make([]int64, p.blocks())
	votes := 0
	for _, b := range top(ranks, p.quota) {
		if energies[b] > 0 {
			ballot[b] = 1
			meanSquare += energies[b]
			votes++
		}
	}
	return ballot, meanSquare / float64(max(1, votes))
}

// elect returns the quota blocks with most votes, drawing lots among equals.
func (p largePart) elect(tally []uint32, lots *rand.PCG) []uint32 {
	const lotBits = 22 // leaves room for MaxSites votes
	ranks := make([]uint32, len(tally))
	for b, votes := range tally {
		ranks[b] = votes<<lotBits | uint32(lots.Uint64()>>(64-lotBits))
	}
	return top(ranks, p.quota)
}

// top returns, ascending, the indices of the k highest ranks.
func top(ranks []uint32, k int) []uint32 {
	keys := make([]uint64, len(ranks))
	for i, rank := range ranks {
		keys[i] = uint64(rank)<<32 | uint64(i)
	}
	slices.Sort(keys)
	chosen := make([]uint32, k)
	for i, key := range keys[len(keys)-k:] {
		chosen[i] = uint32(key)
	}
	slices.Sort(chosen)
	return chosen
}

func nextScale(previous float32, meanSquare float64) float32 {
	if meanSquare <= 0 {
		return previous
	}
	scale := float32(scaleSigmas * math.Sqrt(meanSquare))
	if previous > 0 {
		scale = max(previous/scaleMaxMove, min(previous*scaleMaxMove, scale))
	}
	return max(scaleFloor, min(scaleCeiling, scale))
}
