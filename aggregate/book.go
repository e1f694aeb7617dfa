package aggregate

import (
	"slices"
	"time"

	"consilium/aggregate/mask"
)

// message is an accepted message, decoded.
type message struct {
	header
	id        Hash
	author    int
	body      any
	signature signature
	arrived   time.Time
	shares    *[2]mask.Share // of an offer: this member's own, if they are sound
	root      Hash           // of a piece: where its path leads
}

// slot is a place for which an honest member writes one message.
type slot struct {
	kind   kind
	author int
	view   uint16
}

// book holds the accepted messages of one height.
type book struct {
	messages []*message // in order of arrival
	byID     map[Hash]*message
	slots    map[slot][]*message
	records  map[Hash]*record
	decided  *reveal // the first that arrived; its certificate has been checked
	sums     map[sumOf][]*message
	vectors  map[Hash][]byte // of the sums, by digest
}

func newBook() *book {
	return &book{
		byID: map[Hash]*message{}, slots: map[slot][]*message{}, records: map[Hash]*record{},
		sums: map[sumOf][]*message{}, vectors: map[Hash][]byte{},
	}
}

func (b *book) add(msg *message) {
	b.messages = append(b.messages, msg)
	b.byID[msg.id] = msg
	s := slot{msg.Kind, msg.author, msg.View}
	b.slots[s] = append(b.slots[s], msg)
	switch body := msg.body.(type) {
	case *proposal:
		b.records[body.Record.hash()] = &body.Record
	case *reveal:
		b.records[body.Record.hash()] = &body.Record
		if b.decided == nil {
			b.decided = body
		}
	case *sliceSum:
		of := sumOf{body.Roster, body.Slice}
		if b.sums[of] = append(b.sums[of], msg); len(body.Vector) > 0 {
			b.vectors[body.Digest] = body.Vector
		}
	}
}

func (b *book) from(k kind, author int) []*message { return b.slots[slot{kind: k, author: author}] }

// find returns the message that an entry names, if it is held and of that kind.
func (b *book) find(k kind, e entry) *message {
	if msg := b.byID[e.Message]; msg != nil && msg.Kind == k && msg.author == e.Member {
		return msg
	}
	return nil
}

// hasRoom bounds what a liar can make us hold, given the view that this member
// has reached. Past a slot's room it takes only what the decision may hang on:
// one vote for each proposed record, and the messages that a record names.
func (b *book) hasRoom(msg *message, view int, config *Config) bool {
	held := b.slots[slot{msg.Kind, msg.author, msg.View}]
	room := 2 // both halves of an equivocation, since others may have seen either
	switch msg.Kind {
	case kindOffer:
		room = 8 // one for each restart
	case kindPiece, kindSum:
		if room = slicedRoom * len(config.Members); vectorBytes(held) >= vectorsRoom*config.MaxMessage() {
			room = 0
		}
	}
	if len(held) < room {
		return true
	}
	if v, ok := msg.body.(*vote); ok {
		return b.records[v.Record] != nil && !slices.ContainsFunc(held, func(other *message) bool { return *other.body.(*vote) == *v })
	}
	names := func(r *record) bool {
		if s, ok := msg.body.(*sliceSum); ok {
			return len(s.Vector) > 0 && b.vectors[s.Digest] == nil && slices.Contains(r.Sums, s.Digest)
		}
		named := entry{Member: msg.author, Message: msg.id}
		return slices.Contains(r.Roster, named) || slices.Contains(r.Cohort, named)
	}
	return b.decided != nil && names(&b.decided.Record) || slices.ContainsFunc(b.messages, func(other *message) bool {
		p, ok := other.body.(*proposal)
		return ok && int(other.View) <= view && names(&p.Record)
	})
}

func vectorBytes(messages []*message) (total int) {
	for _, msg := range messages {
		switch body := msg.body.(type) {
		case *piece:
			total += len(body.Vector)
		case *sliceSum:
			total += len(body.Vector)
		}
	}
	return total
}
