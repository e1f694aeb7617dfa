package aggregate

import (
	"crypto/ecdh"
	"crypto/ed25519"
	"crypto/sha256"
	"fmt"
	"sync"

	"consilium/aggregate/internal/mask"
)

// testIdentity returns the same keys for a number every time.
func testIdentity(number int) (Identity, Member) {
	if known, ok := identities.Load(number); ok {
		return known.(func() (Identity, Member))()
	}
	seed := sha256.Sum256(fmt.Append(nil, "test site ", number))
	sealing, _ := ecdh.X25519().NewPrivateKey(seed[:])
	id := Identity{Signing: ed25519.NewKeyFromSeed(seed[:]), Sealing: sealing}
	member := Member{Name: fmt.Sprint("site-", number), Signing: Key(id.Signing[32:]), Sealing: Key(sealing.PublicKey().Bytes())}
	identities.Store(number, func() (Identity, Member) { return id, member })
	return id, member
}

var identities sync.Map

// cheap stands a keyed hash in for signatures, and deals real offers once for
// all seeds. Within one world no offer is dealt twice. Nothing that the
// simulator does depends on an offer's bytes, so a seed replays all the same.
type cheap struct{ dealt map[dealKey]int }

type dealKey struct {
	terms Hash // the label, the members and the quorum
	nth   int
}

type deal struct {
	offer  mask.Offer
	secret mask.Secret
}

type sealedKey struct {
	label  string
	public Key
	part   mask.Part
	key    *ecdh.PrivateKey
}

type opened struct {
	shares [2]mask.Share
	err    error
}

var (
	deals  = map[dealKey]deal{}
	unseal = map[sealedKey]opened{}
)

func keyedHash(key, text []byte) (sig signature) {
	var buffer [128]byte
	digest := sha256.Sum256(append(append(buffer[:0], key...), text...))
	copy(sig[:], digest[:])
	return sig
}

func (cheap) sign(key ed25519.PrivateKey, text []byte) signature { return keyedHash(key[32:], text) }

func (cheap) verify(key Key, text []byte, sig signature) bool { return sig == keyedHash(key[:], text) }

func (c cheap) deal(label []byte, members []*ecdh.PublicKey, quorum int) (mask.Offer, *mask.Secret, error) {
	terms := [][]byte{label, {byte(quorum)}}
	for _, member := range members {
		terms = append(terms, member.Bytes())
	}
	first := dealKey{terms: labelledHash("", terms...)}
	key := dealKey{first.terms, c.dealt[first]}
	c.dealt[first]++
	d, ok := deals[key]
	if !ok {
		offer, secret, err := mask.Deal(label, members, quorum)
		if err != nil {
			return offer, nil, err
		}
		d = deal{offer, *secret}
		deals[key] = d
	}
	return d.offer, &d.secret, nil
}

func (cheap) unseal(o mask.Offer, label []byte, member int, key *ecdh.PrivateKey) ([2]mask.Share, error) {
	k := sealedKey{string(label), o.Public, o.Parts[member], key}
	result, ok := unseal[k]
	if !ok {
		result.shares, result.err = o.Open(label, member, key)
		unseal[k] = result
	}
	return result.shares, result.err
}

// watched notes which secret of which offer each share belongs to.
type watched struct {
	scheme
	secrets map[mask.Share]secretOf
}

type secretOf struct {
	offer Key // its public mask key
	kind  mask.Kind
}

func (w watched) unseal(o mask.Offer, label []byte, member int, key *ecdh.PrivateKey) ([2]mask.Share, error) {
	shares, err := w.scheme.unseal(o, label, member, key)
	if err == nil {
		w.secrets[shares[mask.Key]], w.secrets[shares[mask.Seed]] = secretOf{o.Public, mask.Key}, secretOf{o.Public, mask.Seed}
	}
	return shares, err
}
