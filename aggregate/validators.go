package aggregate

import (
	"crypto/ecdh"
	"crypto/ed25519"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"slices"

	"consilium/aggregate/internal/agree"
	"consilium/aggregate/internal/mask"
)

// scheme is the public-key work. It lets the fault simulator spend its time on
// the protocol, not on curves.
type scheme interface {
	sign(key ed25519.PrivateKey, text []byte) signature
	verify(key Key, text []byte, sig signature) bool
	deal(label []byte, members []*ecdh.PublicKey, quorum int) (mask.Offer, *mask.Secret, error)
	unseal(o mask.Offer, label []byte, member int, key *ecdh.PrivateKey) ([2]mask.Share, error)
}

type curves struct{}

func (curves) sign(key ed25519.PrivateKey, text []byte) signature {
	return signature(ed25519.Sign(key, text))
}

func (curves) verify(key Key, text []byte, sig signature) bool {
	return ed25519.Verify(key[:], text, sig[:])
}

func (curves) deal(label []byte, members []*ecdh.PublicKey, quorum int) (mask.Offer, *mask.Secret, error) {
	return mask.Deal(label, members, quorum)
}

func (curves) unseal(o mask.Offer, label []byte, member int, key *ecdh.PrivateKey) ([2]mask.Share, error) {
	return o.Open(label, member, key)
}

// validatorSet is the members between two motions, and checks what they sign.
type validatorSet struct {
	scheme
	federation Hash
	members    []Member
	passed     int // motions so far
	protocol   uint8
}

func newValidatorSet(federation Hash, members []Member, passed int, s scheme) validatorSet {
	if s == nil {
		s = curves{}
	}
	return validatorSet{s, federation, members, passed, Protocol}
}

// Quorum is how many of so many members decide.
func Quorum(members int) int { return agree.Quorum(members) }

func (c validatorSet) quorum() int { return Quorum(len(c.members)) }

// memberWith is −1 for a key that is no member's.
func (c validatorSet) memberWith(key Key) int {
	return slices.IndexFunc(c.members, func(m Member) bool { return m.Signing == key })
}

func (c validatorSet) header(k kind, author Key, height uint64, view int) header {
	return header{c.protocol, k, c.federation, author, height, uint16(view)}
}

// The two labels keep these signatures apart from each other, and from
// libp2p's, which use the same key.
func messageText(unsigned []byte) []byte {
	digest := sha256.Sum256(unsigned)
	return slices.Concat([]byte("consilium message "), digest[:])
}

// motionText names the count of motions passed, so a signature cannot be replayed.
func (c validatorSet) motionText(motion Motion) []byte {
	return slices.Concat([]byte("consilium motion "), c.federation[:], binary.BigEndian.AppendUint64(nil, uint64(c.passed)), encode(motion))
}

func (c validatorSet) seal(key ed25519.PrivateKey, h header, body any) []byte {
	raw := unsigned(h, body)
	sig := c.sign(key, messageText(raw))
	return append(raw, sig[:]...)
}

// open checks a message's signature, then decodes its body.
func (c validatorSet) open(h header, raw []byte) (body any, sig signature, err error) {
	end := len(raw) - len(sig)
	if sig = signature(raw[end:]); !c.verify(h.Author, messageText(raw[:end]), sig) {
		return nil, sig, errors.New("bad signature")
	}
	body, err = decodeBody(h.Kind, raw[binary.Size(h):end])
	return body, sig, err
}

// endorsed reports whether a quorum has signed, each member its own text.
func (c validatorSet) endorsed(signers []endorsement, text func(Key) []byte) bool {
	previous := -1
	for _, signer := range signers {
		if signer.Member <= previous || signer.Member >= len(c.members) {
			return false
		}
		previous = signer.Member
		if key := c.members[signer.Member].Signing; !c.verify(key, text(key), signer.Signature) {
			return false
		}
	}
	return len(signers) >= c.quorum()
}

func (c validatorSet) certifies(cert certificate, height uint64, record Hash) bool {
	return c.endorsed(cert.Signers, func(key Key) []byte {
		return messageText(unsigned(c.header(kindPrecommit, key, height, int(cert.View)), vote{record}))
	})
}

func (c validatorSet) carries(m *carriedMotion) bool {
	text := c.motionText(m.Motion)
	return c.endorsed(m.Signers, func(Key) []byte { return text })
}
