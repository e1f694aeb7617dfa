package mask

import (
	"crypto/rand"
	"crypto/sha256"
	"maps"
	"slices"
	"sync"

	"github.com/cloudflare/circl/group"
	"github.com/cloudflare/circl/secretsharing"
)

// Share is a Shamir share: a scalar of ristretto255. Member i holds the value
// of the dealer's polynomial at i+1.
type Share [32]byte

func shareOf(scalar group.Scalar) Share {
	bytes, _ := scalar.MarshalBinary() // a ristretto255 scalar always encodes
	return Share(bytes)
}

// scalar takes only the one encoding of a value. With two, a dealer could make
// quorums disagree on whether its shares fit.
func (s Share) scalar() (group.Scalar, error) {
	scalar := group.Ristretto255.NewScalar()
	return scalar, scalar.UnmarshalBinary(s[:])
}

func (s Share) hash() [32]byte {
	return sha256.Sum256(slices.Concat([]byte("consilium share 1"), s[:]))
}

func point(x int) group.Scalar { return group.Ristretto255.NewScalar().SetUint64(uint64(x)) }

func split(members, quorum int) (secret Share, shares []Share) {
	scalar := group.Ristretto255.RandomScalar(rand.Reader)
	for _, share := range secretsharing.New(rand.Reader, uint(quorum-1), scalar).Share(uint(members)) {
		shares = append(shares, shareOf(share.Value))
	}
	return shareOf(scalar), shares
}

// rebuild recovers a secret from at least quorum shares, by member, that match
// the offer. It fails unless every member's hash fits the same polynomial, so
// any quorum reaches the same verdict and the same secret.
func (o Offer) rebuild(kind Kind, shares map[int]Share, quorum int) (secret Share, ok bool) {
	used := slices.Sorted(maps.Keys(shares))[:quorum]
	var ys []group.Scalar
	for _, member := range used {
		y, err := shares[member].scalar()
		if err != nil {
			return Share{}, false
		}
		ys = append(ys, y)
	}
	dealt := interpolate(used, ys)
	for member := range o.Parts {
		if !slices.Contains(used, member) && o.Parts[member].Hashes[kind] != dealt(member+1).hash() {
			return Share{}, false
		}
	}
	return dealt(0), true
}

// MaxMembers is the most members among whom a secret can be shared.
const MaxMembers = 100

var inverses = sync.OnceValue(func() (table [MaxMembers]group.Scalar) {
	for x := 1; x < len(table); x++ {
		table[x] = group.Ristretto255.NewScalar().Inv(point(x))
	}
	return table
})

// interpolate returns the polynomial through the shares ys of some members,
// ascending. Newton's form divides only by differences of members, which are in
// a table; Lagrange's would invert a scalar for every term of every value.
func interpolate(members []int, ys []group.Scalar) func(x int) Share {
	inverse := inverses()
	for order := 1; order < len(ys); order++ {
		for i := len(ys) - 1; i >= order; i-- {
			ys[i].Sub(ys[i], ys[i-1]).Mul(ys[i], inverse[members[i]-members[i-order]])
		}
	}
	return func(x int) Share {
		y, gap := point(0), point(0)
		for i, coefficient := range slices.Backward(ys) {
			y.Mul(y, gap.Sub(point(x), point(members[i]+1))).Add(y, coefficient)
		}
		return shareOf(y)
	}
}
