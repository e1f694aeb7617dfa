package aggregate

import (
	"bytes"
	"crypto/ed25519"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"math"

	"github.com/fxamacker/cbor/v2"

	"consilium/aggregate/internal/mask"
)

// Protocol is the version of the messages and of the rules that give them meaning.
const Protocol = 2

// Hash is a SHA-256 hash.
type Hash = [32]byte

// Key is a public key.
type Key = [32]byte

type kind uint8

const (
	kindStatus kind = iota + 1
	kindOffer
	kindContribution
	kindAbstention
	kindProposal
	kindPrevote
	kindPrecommit
	kindReveal
	// The rest exist only under Config.Sliced.
	kindPiece
	kindSum
	kindShares
)

// A message is this header in big-endian order, a body in deterministic CBOR,
// and the author's signature.
type header struct {
	Protocol   uint8
	Kind       kind
	Federation Hash
	Author     Key
	Height     uint64
	View       uint16 // of a proposal or a vote, otherwise zero
}

type signature = [ed25519.SignatureSize]byte

type status struct {
	Stamp     int64          `cbor:"1,keyasint"` // rises with every status, so a replay shows
	Weight    uint32         `cbor:"2,keyasint"` // as in an offer; zero for a site with no data
	Round     int            `cbor:"3,keyasint"`
	Addresses []string       `cbor:"4,keyasint"`
	Passed    int            `cbor:"5,keyasint"` // the count of motions that Signed follows
	Signed    []signedMotion `cbor:"6,keyasint"`
	Lacks     []lack         `cbor:"7,keyasint,omitempty"`
	Started   int64          `cbor:"8,keyasint"`            // tells two machines with one key apart
	Mended    bool           `cbor:"9,keyasint,omitempty"`  // since it abstained at this height
	Apart     bool           `cbor:"10,keyasint,omitempty"` // as in an offer
}

// lack asks some members for their pieces of a slice, at the status's height.
type lack struct {
	_       struct{} `cbor:",toarray"`
	Slice   int
	Members []byte // a big-endian number, with a bit for each
}

type signedMotion struct {
	_         struct{} `cbor:",toarray"`
	Motion    Motion
	Signature signature
}

// offer is good for one cohort only: the one that its height's record names.
type offer struct {
	Serial  uint32     `cbor:"1,keyasint"` // a site that restarts offers again, with a higher one
	Weight  uint32     `cbor:"2,keyasint"`
	Mask    mask.Offer `cbor:"3,keyasint"`
	HeldOut HeldOut    `cbor:"4,keyasint,omitzero"`
}

type contribution struct {
	Context Hash     `cbor:"1,keyasint"`           // what the pads were derived under
	Vector  []byte   `cbor:"2,keyasint"`           // masked 64-bit words, little-endian
	Root    Hash     `cbor:"3,keyasint,omitzero"`  // of a Merkle tree over the slices, in place of Vector
	Lots    []uint32 `cbor:"4,keyasint,omitempty"` // of cases, in each evaluation; none under privacy
	// Statement is unmasked, and only in the height that publishes.
	Statement []byte `cbor:"5,keyasint,omitempty"`
}

// piece is one slice of its author's masked vector.
type piece struct {
	Slice  int    `cbor:"1,keyasint"`
	Vector []byte `cbor:"2,keyasint"`
	Path   []Hash `cbor:"3,keyasint"` // to the contribution's root
	// Flooded is set on a piece that is sent to all, and so stored and repaired.
	Flooded bool `cbor:"4,keyasint"`
}

// sliceSum is one slice of a roster's contributions, added up and still masked.
type sliceSum struct {
	Roster Hash   `cbor:"1,keyasint"`
	Slice  int    `cbor:"2,keyasint"`
	Digest Hash   `cbor:"3,keyasint"`
	Vector []byte `cbor:"4,keyasint"` // empty where another aggregator publishes it
}

// bareShares is a reveal without the decision, which a few members publish for all.
type bareShares struct {
	Shares []mask.Share `cbor:"1,keyasint"`
}

// abstention gives a code, never text: an error's words could name a file or a patient.
type abstention struct {
	Reason Reason `cbor:"1,keyasint"`
	// Serial is that of its author's newest offer, which this may overtake. Were an offer from before
	// a restart seated in its place, the restart would cost a second round.
	Serial uint32 `cbor:"2,keyasint,omitempty"`
}

type proposal struct {
	Record    record `cbor:"1,keyasint"`
	ValidView int    `cbor:"2,keyasint"`
}

type vote struct {
	Record Hash `cbor:"1,keyasint"`
}

// reveal carries the decision too, so any one reveal lets a laggard decide.
type reveal struct {
	Record      record       `cbor:"1,keyasint"`
	Certificate certificate  `cbor:"2,keyasint"`
	Shares      []mask.Share `cbor:"3,keyasint"` // by place in the cohort; none for an empty roster
}

// record is what members decide at each height. It holds a roster and a
// cohort, or a motion.
type record struct {
	Previous Hash           `cbor:"1,keyasint"` // the record before, or the federation's hash
	Start    *Attested      `cbor:"2,keyasint"` // nil only in a rollback past a height that could not be applied
	Roster   []entry        `cbor:"3,keyasint"` // the contributions that count
	Cohort   []entry        `cbor:"4,keyasint"` // the offers for the next height
	Motion   *carriedMotion `cbor:"5,keyasint"`
	Sums     []Hash         `cbor:"6,keyasint,omitempty"` // of the roster's sum, slice by slice
}

type carriedMotion struct {
	_       struct{} `cbor:",toarray"`
	Motion  Motion
	Signers []endorsement
}

func (r *record) rollsBack() bool { return r.Motion != nil && r.Motion.Motion.Kind == Rollback }

func (r *record) hash() Hash { return labelledHash("consilium record 1", encode(r)) }

// ordered reports whether each list names members in ascending order, none twice.
func (r *record) ordered(members int) bool {
	for _, list := range [][]entry{r.Roster, r.Cohort} {
		previous := -1
		for _, e := range list {
			if e.Member <= previous || e.Member >= members {
				return false
			}
			previous = e.Member
		}
	}
	return true
}

// entry names a member's message. Lists of them ascend by member.
type entry struct {
	_       struct{} `cbor:",toarray"`
	Member  int
	Message Hash
}

// certificate is a quorum's precommits for one record in one view.
type certificate struct {
	View    uint16        `cbor:"1,keyasint"`
	Signers []endorsement `cbor:"2,keyasint"`
}

type endorsement struct {
	_         struct{} `cbor:",toarray"`
	Member    int
	Signature signature
}

func newBody(k kind) any {
	switch k {
	case kindStatus:
		return new(status)
	case kindOffer:
		return new(offer)
	case kindContribution:
		return new(contribution)
	case kindAbstention:
		return new(abstention)
	case kindProposal:
		return new(proposal)
	case kindPrevote, kindPrecommit:
		return new(vote)
	case kindReveal:
		return new(reveal)
	case kindPiece:
		return new(piece)
	case kindSum:
		return new(sliceSum)
	case kindShares:
		return new(bareShares)
	}
	return nil
}

// The options are constant and valid, so making the modes cannot fail.
var (
	encoding, _ = func() cbor.EncOptions {
		options := cbor.CoreDetEncOptions()
		options.NilContainers = cbor.NilContainerAsEmpty
		return options
	}().UserBufferEncMode()
	wireDecoding, _  = cbor.DecOptions{MaxArrayElements: 1024}.DecMode()
	storeDecoding, _ = cbor.DecOptions{MaxArrayElements: math.MaxInt32}.DecMode()
)

func encode(value any) []byte {
	encoded, _ := encoding.Marshal(value) // only unsupported types fail, and ours are fixed
	return encoded
}

func labelledHash(label string, parts ...[]byte) Hash {
	h := sha256.New()
	h.Write([]byte(label))
	for _, part := range parts {
		h.Write(part)
	}
	return Hash(h.Sum(nil))
}

func unsigned(h header, body any) []byte {
	head, _ := binary.Append(nil, binary.BigEndian, h) // header has a fixed size
	return append(head, encode(body)...)
}

// parseHeader reads what is needed to refuse a message before any costly work.
func parseHeader(raw []byte) (header, error) {
	var h header
	if len(raw) > 0 && raw[0] != Protocol {
		return h, errors.New("message of another protocol version")
	}
	if n, err := binary.Decode(raw, binary.BigEndian, &h); err != nil || len(raw) < n+len(signature{}) {
		return h, errors.New("truncated message")
	}
	if h.View != 0 && (h.Kind < kindProposal || h.Kind > kindPrecommit) {
		return h, errors.New("a view on a message that has none")
	}
	return h, nil
}

func decodeBody(k kind, encoded []byte) (any, error) {
	body := newBody(k)
	if body == nil {
		return nil, errors.New("unknown kind of message")
	}
	return body, decodeExactly(encoded, body)
}

// decodeExactly accepts only one encoding of a value, so that a hash or a
// signature can be recomputed from its meaning.
func decodeExactly(encoded []byte, value any) error {
	if err := wireDecoding.Unmarshal(encoded, value); err != nil {
		return errors.New("malformed message")
	}
	if !bytes.Equal(encode(value), encoded) {
		return errors.New("message is not in its one encoding")
	}
	return nil
}
