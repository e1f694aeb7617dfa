package agenda

import (
	"bytes"
	"cmp"
	"crypto/ed25519"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"consilium/aggregate"
	"consilium/node/charter"
)

const (
	// MaxText bounds a proposal's charter. That of the largest federation, with the longest list of terms, fits.
	MaxText = 256 << 10
	// MaxEntry bounds an encoded entry.
	MaxEntry = MaxText + 2*charter.MaxMembers*128
)

// An Entry is a proposal and the answers to it that a site has heard.
type Entry struct {
	Text    []byte   `cbor:"1,keyasint"` // the charter, in TOML
	Answers []Answer `cbor:"2,keyasint"` // in order

	Charter *charter.Charter `cbor:"-"`
	Hash    aggregate.Hash   `cbor:"-"`
}

// An Answer is signed by a member. One that has accepted may yet decline, and never the reverse.
type Answer struct {
	Member    aggregate.Key               `cbor:"1,keyasint"`
	Accepts   bool                        `cbor:"2,keyasint"`
	Signature [ed25519.SignatureSize]byte `cbor:"3,keyasint"`
}

func answerText(study aggregate.Hash, accepts bool) []byte {
	return fmt.Appendf(nil, "consilium answer 1 %x %t", study, accepts)
}

func compareAnswers(a, b Answer) int {
	return cmp.Or(bytes.Compare(a.Member[:], b.Member[:]), strings.Compare(fmt.Sprint(a.Accepts), fmt.Sprint(b.Accepts)))
}

// NewEntry has no answer yet.
func NewEntry(c *charter.Charter) (Entry, error) {
	text, err := toml.Marshal(c)
	if err != nil {
		return Entry{}, err
	}
	return Parse(text)
}

// Parse reads a proposal's charter. Its settings are yet to be checked.
func Parse(text []byte) (e Entry, err error) {
	if len(text) > MaxText {
		return e, fmt.Errorf("the proposal has %d bytes, and the most is %d; give fewer or shorter classes and terms", len(text), MaxText)
	}
	c, err := charter.Decode(bytes.NewReader(text), func(*charter.Charter) error { return nil })
	switch {
	case err != nil:
		return e, err
	case c.Proposal == nil:
		return e, errors.New("the charter is no proposal; make one with 'consilium study propose'")
	case len(c.Contacts)+len(c.Vouched) > 0 || slices.ContainsFunc(c.Members, func(m charter.Member) bool { return len(m.Addresses) > 0 }):
		return e, errors.New("a proposal names no address, as its hash would not cover that")
	}
	return Entry{Text: text, Charter: c, Hash: c.Hash()}, nil
}

// Name is the study's.
func (e Entry) Name() string { return e.Charter.StudyName() }

// Signed returns the entry with one more answer.
func (e Entry) Signed(key ed25519.PrivateKey, accepts bool) Entry {
	a := Answer{Member: aggregate.Key(key.Public().(ed25519.PublicKey)), Accepts: accepts}
	copy(a.Signature[:], ed25519.Sign(key, answerText(e.Hash, accepts)))
	return e.with(a)
}

func (e Entry) with(answers ...Answer) Entry {
	e.Answers = slices.Clone(e.Answers)
	for _, a := range answers {
		if i, held := slices.BinarySearchFunc(e.Answers, a, compareAnswers); !held {
			e.Answers = slices.Insert(e.Answers, i, a)
		}
	}
	return e
}

// Has reports whether a member has given this answer, whatever it has said since.
func (e Entry) Has(member aggregate.Key, accepts bool) bool {
	_, held := slices.BinarySearchFunc(e.Answers, Answer{Member: member, Accepts: accepts}, compareAnswers)
	return held
}

// Tally names the members by their last word.
func (e Entry) Tally() (accepted, declined, awaited []string) {
	for _, m := range e.Charter.Members {
		switch {
		case e.Has(m.SigningKey, false):
			declined = append(declined, m.Name)
		case e.Has(m.SigningKey, true):
			accepted = append(accepted, m.Name)
		default:
			awaited = append(awaited, m.Name)
		}
	}
	return accepted, declined, awaited
}

// IsAmong reports whether the study is proposed among exactly these members. It lapses when they change.
func (e Entry) IsAmong(members []aggregate.Member) bool {
	return Circle(e.Charter.Keyring()) == Circle(members)
}

// Circle names a set of members.
func Circle(members []aggregate.Member) aggregate.Hash {
	digest := sha256.New()
	for _, m := range slices.SortedFunc(slices.Values(members), func(a, b aggregate.Member) int { return strings.Compare(a.Name, b.Name) }) {
		fmt.Fprintf(digest, "%q %x %x", m.Name, m.Signing, m.Sealing)
	}
	return aggregate.Hash(digest.Sum(nil))
}

// verify checks the answers that an entry has come with, which are in any order.
func (e Entry) verify(answers []Answer) error {
	if len(answers) > 2*len(e.Charter.Members) {
		return errors.New("it has more answers than its members could give")
	}
	for _, a := range answers {
		member := slices.ContainsFunc(e.Charter.Members, func(m charter.Member) bool { return m.SigningKey == a.Member })
		if !member || !ed25519.Verify(a.Member[:], answerText(e.Hash, a.Accepts), a.Signature[:]) {
			return errors.New("one of its answers is not signed by a member")
		}
	}
	return nil
}

func (e Entry) signedByProposer() bool {
	return slices.ContainsFunc(e.Charter.Members, func(m charter.Member) bool { return m.Name == e.Charter.Proposal.By && e.Has(m.SigningKey, true) })
}

// A Summary tells whether two sites have heard the same of a study.
type Summary struct {
	Study   aggregate.Hash `cbor:"1,keyasint"`
	Answers [8]byte        `cbor:"2,keyasint"`
}

// Summary leaves out the signatures, of which a member could make many for one answer.
func (e Entry) Summary() Summary {
	digest := sha256.New()
	for _, a := range e.Answers {
		fmt.Fprintln(digest, a.Member, a.Accepts)
	}
	return Summary{e.Hash, [8]byte(digest.Sum(nil))}
}
