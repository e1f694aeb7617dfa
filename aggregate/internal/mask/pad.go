package mask

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
)

// Mask hides, in place, the vector of the site at this place in the cohort, and
// forgets the secret. Pads cancel only among sites that give the same context.
func (s *Secret) Mask(words []uint64, context []byte, cohort []Offer, place int) error {
	key, seed := s.key, s.seed
	if key == nil {
		return errors.New("this offer has masked a vector already")
	}
	*s = Secret{}
	for other, offer := range cohort {
		if other == place {
			continue
		}
		shared, err := agreeWith(key, offer.Public)
		if err != nil {
			return &DealerError{Place: other}
		}
		addPad(words, shared, context, place, other, false)
	}
	addPad(words, seed[:], context, place, place, false)
	return nil
}

// DealerError names the place in the cohort of a site whose offer is unsound.
type DealerError struct{ Place int }

func (e *DealerError) Error() string {
	return fmt.Sprintf("the offer at place %d of the cohort does not fit its own shares", e.Place)
}

// Revealed is the one secret of an offer that members may reveal.
func Revealed(place int, roster []int) Kind {
	if slices.Contains(roster, place) {
		return Seed
	}
	return Key
}

// Unmask removes the pads from the sum of the roster's vectors, in place.
// shares holds, for each place in the cohort, at least quorum matching shares
// of the Revealed secret, by member.
func Unmask(sum []uint64, context []byte, cohort []Offer, roster []int, shares []map[int]Share, quorum int) error {
	for place, offer := range cohort {
		if len(shares[place]) < quorum {
			return fmt.Errorf("place %d has %d shares of the %d needed", place, len(shares[place]), quorum)
		}
		kind := Revealed(place, roster)
		secret, ok := offer.rebuild(kind, shares[place], quorum)
		if !ok {
			return &DealerError{Place: place}
		}
		if kind == Seed {
			addPad(sum, secret[:], context, place, place, true)
			continue
		}
		key := maskKey(secret)
		if [32]byte(key.PublicKey().Bytes()) != offer.Public {
			return &DealerError{Place: place}
		}
		for _, counted := range roster {
			shared, err := agreeWith(key, cohort[counted].Public)
			if err != nil {
				return &DealerError{Place: counted}
			}
			addPad(sum, shared, context, counted, place, true)
		}
	}
	return nil
}

// addPad adds, modulo 2⁶⁴, the pad that the site at place shares with other
// (its own pad if they are the same), or undoes that. Of a pair, the earlier
// place adds and the later subtracts.
func addPad(words []uint64, secret, context []byte, place, other int, undo bool) {
	info := fmt.Sprintf("consilium pad 1 %d %d", min(place, other), max(place, other))
	key, _ := hkdf.Key(sha256.New, secret, context, info, 32) // fails on lengths alone, as does the cipher
	block, _ := aes.NewCipher(key)
	stream := cipher.NewCTR(block, make([]byte, aes.BlockSize))

	sign := uint64(1)
	if (place > other) != undo {
		sign = -sign
	}
	var buffer [4096]byte
	for chunk := range slices.Chunk(words, len(buffer)/8) {
		pad := buffer[:8*len(chunk)]
		clear(pad)
		stream.XORKeyStream(pad, pad)
		for i := range chunk {
			chunk[i] += sign * binary.LittleEndian.Uint64(pad[8*i:])
		}
	}
}
