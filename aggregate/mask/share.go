package mask

import (
	"crypto/rand"
	"crypto/sha256"
	"maps"
	"slices"

	"github.com/cloudflare/circl/group"
	"github.com/cloudflare/circl/math/polynomial"
	"github.com/cloudflare/circl/secretsharing"
)

// Share is a Shamir share: a scalar of ristretto255. Member i holds the value
// of the dealer's polynomial at i+1.
type Share [32]byte

func shareOf(scalar group.Scalar) Share {
	bytes, _ := scalar.MarshalBinary() // a ristretto255 scalar always encodes
	return Share(bytes)
}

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
	var xs, ys []group.Scalar
	for _, member := range used {
		y, err := shares[member].scalar()
		if err != nil {
			return Share{}, false
		}
		xs, ys = append(xs, point(member+1)), append(ys, y)
	}
	dealt := polynomial.NewLagrangePolynomial(xs, ys)
	for member := range o.Parts {
		if !slices.Contains(used, member) && !o.Matches(kind, member, shareOf(dealt.Evaluate(point(member+1)))) {
			return Share{}, false
		}
	}
	return shareOf(dealt.Evaluate(point(0))), true
}
