// Package agenda is the studies that have been proposed, and who has accepted each. It only grows, so sites that swap
// entries in any order come to hold the same. Which study begins next is not its to say: a motion ends the running study's chain with that.
// It does no I/O.
package agenda

import (
	"cmp"
	"crypto/ed25519"
	"errors"
	"fmt"
	"slices"

	"github.com/fxamacker/cbor/v2"

	"consilium/aggregate"
	"consilium/node/charter"
)

const (
	format = 1
	// maxIdle is how many of one member's proposals a site keeps that have not begun.
	maxIdle = 100
)

// An Agenda is a value: a change returns a new one.
type Agenda struct {
	Format  int              `cbor:"1,keyasint"`
	Entries []Entry          `cbor:"2,keyasint"` // in the order of the queue
	Begun   []aggregate.Hash `cbor:"3,keyasint"` // in order, after the study that the site joined
}

// Encode returns the agenda as a site keeps it.
func (a Agenda) Encode() []byte {
	a.Format = format
	encoded, _ := cbor.Marshal(a) // a fixed type cannot fail
	return encoded
}

// Decode reverses Encode.
func Decode(encoded []byte) (a Agenda, err error) {
	err = cbor.Unmarshal(encoded, &a)
	if a.Format > format {
		return Agenda{}, fmt.Errorf("it has format %d, and this program reads format %d; install a newer release", a.Format, format)
	}
	for i := 0; i < len(a.Entries) && err == nil; i++ {
		answers := a.Entries[i].Answers
		if a.Entries[i], err = Parse(a.Entries[i].Text); err == nil {
			a.Entries[i], err = a.Entries[i].with(answers...), a.Entries[i].verify(answers)
		}
	}
	if err == nil && slices.ContainsFunc(a.Begun, func(study aggregate.Hash) bool { return a.index(study) < 0 }) {
		err = errors.New("it lacks a study that has begun")
	}
	if err != nil {
		return Agenda{}, fmt.Errorf("it is damaged (%w); move it away and start the node, which then gets it from the members", err)
	}
	return a, nil
}

func (a Agenda) index(study aggregate.Hash) int {
	return slices.IndexFunc(a.Entries, func(e Entry) bool { return e.Hash == study })
}

// Entry finds a study by its charter's hash.
func (a Agenda) Entry(study aggregate.Hash) (Entry, bool) {
	if i := a.index(study); i >= 0 {
		return a.Entries[i], true
	}
	return Entry{}, false
}

// HasBegun reports whether this site has moved on to a study, now or in the past.
func (a Agenda) HasBegun(study aggregate.Hash) bool { return slices.Contains(a.Begun, study) }

// Named finds a study by its name. Of two proposals that have crossed, it prefers one that has begun or still may.
func (a Agenda) Named(name string) (found Entry, ok bool) {
	for _, e := range a.Entries {
		if _, declined, _ := e.Tally(); charter.SameName(e.Name(), name) && (!ok || a.HasBegun(e.Hash) || declined == nil && !a.HasBegun(found.Hash)) {
			found, ok = e, true
		}
	}
	return found, ok
}

// Among lists the studies that are proposed among some members, as Circle names them.
func (a Agenda) Among(circle aggregate.Hash) []Entry {
	return slices.DeleteFunc(slices.Clone(a.Entries), func(e Entry) bool { return Circle(e.Charter.Keyring()) != circle })
}

// Awaiting lists the studies among these members that no one has declined, and that one of them has yet to answer.
func (a Agenda) Awaiting(members []aggregate.Member, name string) []Entry {
	return slices.DeleteFunc(a.Among(Circle(members)), func(e Entry) bool {
		_, declined, awaited := e.Tally()
		return declined != nil || !slices.Contains(awaited, name)
	})
}

// Queue lists the studies that all of today's members have accepted, and that have yet to begin.
func (a Agenda) Queue(members []aggregate.Member) []Entry {
	return slices.DeleteFunc(a.Among(Circle(members)), func(e Entry) bool {
		accepted, _, _ := e.Tally()
		return len(accepted) < len(members) || a.HasBegun(e.Hash)
	})
}

// With adds an entry, or its answers. It checks nothing.
func (a Agenda) With(e Entry) Agenda {
	a.Entries = slices.Clone(a.Entries)
	if i := a.index(e.Hash); i >= 0 {
		a.Entries[i] = a.Entries[i].with(e.Answers...)
		return a
	}
	a.Entries = append(a.Entries, e)
	slices.SortFunc(a.Entries, func(a, b Entry) int {
		return cmp.Or(cmp.Compare(a.Charter.Proposal.Time, b.Charter.Proposal.Time), slices.Compare(a.Hash[:], b.Hash[:]))
	})
	return a
}

// A Judge is the site that weighs a proposal.
type Judge struct {
	Key     ed25519.PrivateKey
	Joined  *charter.Charter   // the first study that it holds
	Members []aggregate.Member // of today
	Check   charter.Check
}

// ErrNameTaken refuses a second study of one name.
var ErrNameTaken = errors.New("a study has that name already; choose another")

// Admit finds what is wrong with a proposal that is new to the agenda.
func (a Agenda) Admit(e Entry, j Judge) error {
	idle := slices.DeleteFunc(slices.Clone(a.Entries), func(other Entry) bool {
		return other.Charter.Proposal.By != e.Charter.Proposal.By || a.HasBegun(other.Hash) || !other.IsAmong(j.Members)
	})
	switch {
	case e.Charter.Consortium() != j.Joined.Consortium() || !e.IsAmong(j.Members):
		return errors.New("it is not for this consortium's members as they are today; propose it again")
	case e.Charter.Protocol != aggregate.Protocol:
		return fmt.Errorf("it names protocol %d, and this program speaks protocol %d; all members must run one release", e.Charter.Protocol, aggregate.Protocol)
	case !e.signedByProposer():
		return errors.New("no member has signed it as its proposer")
	case len(idle) >= maxIdle:
		return fmt.Errorf("%s has made %d proposals that have not begun, which is the most; have another member propose it", e.Charter.Proposal.By, maxIdle)
	}
	if err := j.Check(e.Charter); err != nil {
		return err
	}
	if _, taken := a.Named(e.Name()); taken || charter.SameName(e.Name(), j.Joined.StudyName()) {
		return ErrNameTaken
	}
	return nil
}

// Encode returns the entry as it travels.
func (e Entry) Encode() []byte {
	encoded, _ := cbor.Marshal(e) // a fixed type cannot fail
	return encoded
}

// Hear takes in an entry from another site, and believes nothing that it cannot check.
// A proposal whose name is taken is declined, so that its proposer learns of it.
func (a Agenda) Hear(encoded []byte, j Judge) (Agenda, error) {
	var heard Entry
	if err := cbor.Unmarshal(encoded, &heard); err != nil {
		return a, errors.New("it is malformed")
	}
	e, err := Parse(heard.Text)
	if err == nil { // comments, which no signature covers, are dropped
		e, err = NewEntry(e.Charter)
	}
	if err == nil {
		err = e.verify(heard.Answers)
	}
	if err != nil {
		return a, err
	}
	if e = e.with(heard.Answers...); a.index(e.Hash) < 0 {
		err = a.Admit(e, j)
	}
	if errors.Is(err, ErrNameTaken) {
		self := aggregate.Key(j.Key.Public().(ed25519.PublicKey))
		// One that it has accepted is its own, from before a restore.
		if err = nil; !e.Has(self, true) && slices.ContainsFunc(j.Members, func(m aggregate.Member) bool { return m.Signing == self }) {
			e = e.Signed(j.Key, false)
		}
	}
	if err != nil {
		return a, err
	}
	return a.With(e), nil
}
