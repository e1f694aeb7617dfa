package codec

import (
	"fmt"
	"slices"
	"strings"
)

// Kind is a way of choosing what travels. Charters hold its number, and states
// follow from it bit for bit, so a change to one kind makes a new kind.
type Kind uint8

// The kinds.
const (
	Ballots Kind = iota // blocks that the sites elect
	LowRank             // projections on directions learned from the last sum
	Random              // blocks drawn by lot: the control for the others
)

var kindNames = []string{"ballots", "lowrank", "random"}

func (k Kind) String() string {
	if int(k) >= len(kindNames) {
		return fmt.Sprint(uint8(k))
	}
	return kindNames[k]
}

// MarshalText writes the kind's name.
func (k Kind) MarshalText() ([]byte, error) { return []byte(k.String()), nil }

// UnmarshalText reads a kind's name.
func (k *Kind) UnmarshalText(text []byte) error {
	i := slices.Index(kindNames, string(text))
	if i < 0 {
		return fmt.Errorf("there is no codec %.40q; choose from %s", text, strings.Join(kindNames, ", "))
	}
	*k = Kind(i)
	return nil
}

// Resets reports whether sites train on from their residuals, at this density.
func (k Kind) Resets(density float64) bool { return k.Codec(nil, density, 0).resets() }

// Codec sends the given share of the large tensors each round. At density 1 all kinds are the same, and dense.
func (k Kind) Codec(tensors []Tensor, density float64, seed uint64) Codec {
	if k == Ballots || density >= 1 {
		return newBallots(tensors, density, seed)
	}
	c := &scaled{seed: seed}
	var large []Tensor
	var places []int
	offset := 0
	for _, t := range tensors {
		p := scaledPart{part: part{offset, t.Len}, carrier: list{t.Len}, grade: smallGrade}
		offset += t.Len
		switch {
		case t.Frozen:
			continue
		case t.Statistic:
			p.grade = statisticGrade
		case t.Len > wholeUpTo:
			p.grade, large, places = largeGrade, append(large, t), append(places, len(c.parts))
		}
		c.parts = append(c.parts, p)
	}
	share := shareRanks
	if k == Random {
		share = shareLots
	}
	for i, carrier := range share(large, density) {
		c.parts[places[i]].carrier = carrier
	}
	return c
}
