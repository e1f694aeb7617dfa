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
}

func newBook() *book {
	return &book{byID: map[Hash]*message{}, slots: map[slot][]*message{}, records: map[Hash]*record{}}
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
func (b *book) hasRoom(msg *message, view int) bool {
	held := b.slots[slot{msg.Kind, msg.author, msg.View}]
	room := 2 // both halves of an equivocation, since others may have seen either
	if msg.Kind == kindOffer {
		room = 8 // one for each restart
	}
	if len(held) < room {
		return true
	}
	if v, ok := msg.body.(*vote); ok {
		return b.records[v.Record] != nil && !slices.ContainsFunc(held, func(other *message) bool { return *other.body.(*vote) == *v })
	}
	names := func(r *record) bool {
		named := entry{Member: msg.author, Message: msg.id}
		return slices.Contains(r.Roster, named) || slices.Contains(r.Cohort, named)
	}
	return b.decided != nil && names(&b.decided.Record) || slices.ContainsFunc(b.messages, func(other *message) bool {
		p, ok := other.body.(*proposal)
		return ok && int(other.View) <= view && names(&p.Record)
	})
}
