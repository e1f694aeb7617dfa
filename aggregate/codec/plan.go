package codec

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
// A codec without ballots has a support for every tensor that travels.
type Plan []Support

// Support is one large tensor's part of a plan.
type Support struct {
	_      struct{}       `cbor:",toarray"`
	Scales [bands]float32 // the mean update that fills a lane; zero until the band gets a vote
	Blocks []uint32       // ascending
	// Directions are LowRank's: those over the outputs, then as many over the inputs.
	// A state stores them apart, since the length of a support's array is fixed.
	Directions []float32 `cbor:"-"`
}

// part is a tensor's place in the flat state.
type part struct{ offset, length int }

func (p part) of(flat []float32) []float32 { return flat[p.offset : p.offset+p.length] }

// largePart is a tensor of which quota blocks travel each round.
type largePart struct {
	part
	basis
	quota int
}

func (p largePart) blocks() int { return (p.length + blockLen - 1) / blockLen }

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

// vote marks the quota blocks with most energy, and adds up their mean squares
// in each band. An empty block gets no vote.
func (p largePart) vote(coefficients []float32) (ballot []int64, energy [bands]float64) {
	energies := make([]float64, p.blocks())
	for i, c := range coefficients {
		energies[i/blockLen] += float64(c) * float64(c) / blockLen
	}
	ranks := make([]uint32, len(energies))
	for b, e := range energies {
		ranks[b] = math.Float32bits(float32(e)) // non-negative floats order as their bits do
	}
	ballot = make([]int64, len(energies))
	for _, b := range top(ranks, p.quota) {
		if energies[b] > 0 {
			ballot[b] = 1
			energy[p.band(int(b)*blockLen)] += energies[b]
		}
	}
	return ballot, energy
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

// top returns, ascending, the indices of the k highest ranks. Of equals, the later win.
func top(ranks []uint32, k int) []uint32 {
	// The kth highest is found a byte at a time, from the top. equals of that rank are chosen.
	least, equals := uint32(0), k
	for shift := 24; shift >= 0; shift -= 8 {
		var counts [256]int
		for _, rank := range ranks {
			if (rank^least)>>shift>>8 == 0 {
				counts[rank>>shift&0xff]++
			}
		}
		digit := len(counts) - 1
		for ; counts[digit] < equals; digit-- {
			equals -= counts[digit]
		}
		least |= uint32(digit) << shift
	}
	chosen := make([]uint32, k)
	for i, rank := range slices.Backward(ranks) {
		if rank == least {
			equals--
		}
		if rank > least || rank == least && equals >= 0 {
			k--
			chosen[k] = uint32(i)
		}
	}
	return chosen
}

func nextScale(previous float32, meanSquare float64) float32 {
	if meanSquare <= 0 {
		return previous
	}
	return boundScale(previous, float32(scaleSigmas*math.Sqrt(meanSquare)), scaleCeiling)
}

func boundScale(previous, scale, ceiling float32) float32 {
	if previous > 0 {
		scale = max(previous/scaleMaxMove, min(previous*scaleMaxMove, scale))
	}
	return max(scaleFloor, min(ceiling, scale))
}
