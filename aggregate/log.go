package aggregate

import (
	"slices"
	"time"

	"consilium/aggregate/internal/mask"
)

// What one author may make a member hold at a height. With a decided record's vectors, that is under eight largest messages.
const (
	offersRoom  = 8  // one for each restart
	slicedRoom  = 16 // pieces for each member, and as many sums
	vectorsRoom = 2  // largest messages' worth of pieces, and as much of sums
	backedRoom  = 6  // largest messages in all, with those that a quorum has prevoted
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

// messageLog holds the accepted messages of one height.
type messageLog struct {
	messages []*message // in order of arrival
	byID     map[Hash]*message
	slots    map[slot][]*message
	records  map[Hash]*record
	decided  *reveal // the first that arrived; its certificate has been checked
	sums     map[sumOf][]*message
	vectors  map[Hash][]byte // of the sums, by digest
}

func newMessageLog() *messageLog {
	return &messageLog{
		byID: map[Hash]*message{}, slots: map[slot][]*message{}, records: map[Hash]*record{},
		sums: map[sumOf][]*message{}, vectors: map[Hash][]byte{},
	}
}

func (b *messageLog) add(msg *message) {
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

// offers is all that the next height needs of this one.
func (b *messageLog) offers() *messageLog {
	kept := newMessageLog()
	for _, msg := range b.messages {
		if msg.Kind == kindOffer {
			kept.add(msg)
		}
	}
	return kept
}

func (b *messageLog) from(k kind, author int) []*message {
	return b.slots[slot{kind: k, author: author}]
}

// find returns the message that an entry names, if it is held and of that kind.
func (b *messageLog) find(k kind, e entry) *message {
	if msg := b.byID[e.Message]; msg != nil && msg.Kind == k && msg.author == e.Member {
		return msg
	}
	return nil
}

// hasRoom bounds what a Byzantine member can make this member hold at a height. Past a slot's room it
// takes only what the decision may hang on.
func (m *Machine) hasRoom(msg *message, view int) bool {
	b, largest := m.log(msg.Height), m.config.MaxMessage()
	held := b.slots[slot{msg.Kind, msg.author, msg.View}]
	free := len(held) < 2 // both halves of an equivocation, since others may have seen either
	switch msg.Kind {
	case kindOffer:
		free = len(held) < offersRoom
	case kindPiece, kindSum:
		free = len(held) < slicedRoom*len(m.members) && vectorBytes(held)+vectorBytes([]*message{msg}) <= vectorsRoom*largest
	}
	if free {
		return true
	}
	if v, ok := msg.body.(*vote); ok {
		return b.records[v.Record] != nil && !slices.ContainsFunc(held, func(other *message) bool { return *other.body.(*vote) == *v })
	}
	if b.decided != nil && m.names(&b.decided.Record, msg) {
		return true
	}
	vectors := slices.Concat([]*message{msg}, b.from(kindContribution, msg.author), b.from(kindPiece, msg.author), b.from(kindSum, msg.author))
	return slices.ContainsFunc(b.messages, func(other *message) bool {
		p, ok := other.body.(*proposal)
		if !ok || int(other.View) > view || !m.names(&p.Record, msg) {
			return false
		}
		// Anyone can name a vector of its own. A quorum's prevotes show that honest members hold it.
		return msg.Kind == kindOffer || msg.Height == m.head.Height && m.agreement.Backed(p.Record.hash()) && vectorBytes(vectors) <= backedRoom*largest
	})
}

// names reports whether a record needs a message.
func (m *Machine) names(r *record, msg *message) bool {
	if s, ok := msg.body.(*sliceSum); ok {
		return len(s.Vector) > 0 && m.log(msg.Height).vectors[s.Digest] == nil && slices.Contains(r.Sums, s.Digest)
	}
	named := entry{Member: msg.author, Message: msg.id}
	return slices.Contains(r.Roster, named) || slices.Contains(r.Cohort, named)
}

func vectorBytes(messages []*message) (total int) {
	for _, msg := range messages {
		switch body := msg.body.(type) {
		case *contribution:
			total += len(body.Vector)
		case *piece:
			total += len(body.Vector)
		case *sliceSum:
			total += len(body.Vector)
		}
	}
	return total
}
