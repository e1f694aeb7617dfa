// Package mask hides each site's vector so that only the sum can be read, and
// lets a quorum finish the sum when sites drop out (Bonawitz et al. 2017).
//
// A site adds one pad of its own and one that it shares with each other site of
// the cohort. Shared pads cancel in the sum. The members then rebuild, from
// Shamir shares, the own pad of each site that was counted and the mask key of
// each that was not. Both secrets of one offer would open that site's vector.
package mask

import (
	"crypto/ecdh"
	"crypto/hpke"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
)

// Kind names one of the two secrets behind an offer.
type Kind int

const (
	// Key is the secret behind the pads shared with other sites.
	Key Kind = iota
	// Seed is the secret behind a site's own pad.
	Seed
)

// Offer is the public side of a site's secrets for one round.
type Offer struct {
	_      struct{} `cbor:",toarray"`
	Public [32]byte // the X25519 mask key
	Parts  []Part   // one for each member
}

// Part is what an offer holds for one member.
type Part struct {
	_      struct{}    `cbor:",toarray"`
	Hashes [2][32]byte // of the member's shares, by Kind
	Sealed [sealedLen]byte
}

// sealedLen is an encapsulated X25519 key, two shares and a GCM tag.
const sealedLen = 32 + 2*len(Share{}) + 16

// Secret is the private side of an offer. It lives in memory only and masks
// one vector, so no pad is used twice, even after a restore from backup.
type Secret struct {
	key  *ecdh.PrivateKey
	seed Share
}

// Deal draws fresh secrets and shares them, quorum of len(members). The label
// must name the dealer and the round: it keeps another member from passing the
// sealed shares off as its own, and so having them revealed.
func Deal(label []byte, members []*ecdh.PublicKey, quorum int) (Offer, *Secret, error) {
	if quorum < 1 || quorum > len(members) || len(members) > MaxMembers {
		return Offer{}, nil, fmt.Errorf("cannot share a secret %d of %d", quorum, len(members))
	}
	keySecret, keyShares := split(len(members), quorum)
	seed, seedShares := split(len(members), quorum)
	secret := &Secret{key: maskKey(keySecret), seed: seed}
	offer := Offer{Public: [32]byte(secret.key.PublicKey().Bytes()), Parts: make([]Part, len(members))}
	for i, member := range members {
		recipient, err := hpke.NewDHKEMPublicKey(member)
		if err != nil {
			return Offer{}, nil, fmt.Errorf("member %d's sealing key: %w", i, err)
		}
		sealed, err := hpke.Seal(recipient, hpke.HKDFSHA256(), hpke.AES256GCM(), offer.sealInfo(label),
			slices.Concat(keyShares[i][:], seedShares[i][:]))
		if err != nil {
			return Offer{}, nil, fmt.Errorf("member %d's sealing key: %w", i, err)
		}
		offer.Parts[i] = Part{Hashes: [2][32]byte{keyShares[i].hash(), seedShares[i].hash()}, Sealed: [sealedLen]byte(sealed)}
	}
	return offer, secret, nil
}

func (o Offer) sealInfo(label []byte) []byte {
	return slices.Concat([]byte("consilium shares 1"), o.Public[:], label)
}

// Open returns a member's shares, by Kind, having checked all that this member
// can check of the offer.
func (o Offer) Open(label []byte, member int, key *ecdh.PrivateKey) ([2]Share, error) {
	if _, err := agreeWith(key, o.Public); err != nil {
		return [2]Share{}, err
	}
	recipient, err := hpke.NewDHKEMPrivateKey(key)
	if err != nil {
		return [2]Share{}, err
	}
	plain, err := hpke.Open(recipient, hpke.HKDFSHA256(), hpke.AES256GCM(), o.sealInfo(label), o.Parts[member].Sealed[:])
	if err != nil {
		return [2]Share{}, fmt.Errorf("opening shares: %w", err)
	}
	shares := [2]Share{Share(plain), Share(plain[len(Share{}):])}
	if !o.Matches(Key, member, shares[Key]) || !o.Matches(Seed, member, shares[Seed]) {
		return [2]Share{}, errors.New("a share misses its hash")
	}
	return shares, nil
}

// Matches reports whether share is the one that the offer dealt to member.
func (o Offer) Matches(kind Kind, member int, share Share) bool {
	_, err := share.scalar()
	return err == nil && o.Parts[member].Hashes[kind] == share.hash()
}

func maskKey(secret Share) *ecdh.PrivateKey {
	bytes := sha256.Sum256(slices.Concat([]byte("consilium mask key 1"), secret[:]))
	key, _ := ecdh.X25519().NewPrivateKey(bytes[:]) // fails on length alone
	return key
}

// agreeWith fails for a point of small order, whatever the private key.
func agreeWith(key *ecdh.PrivateKey, public [32]byte) ([]byte, error) {
	peer, err := ecdh.X25519().NewPublicKey(public[:])
	if err != nil {
		return nil, err
	}
	return key.ECDH(peer)
}
