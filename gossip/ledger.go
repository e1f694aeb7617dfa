package gossip

import (
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"
)

const (
	inboxShare   = 256             // places in the inbox for each member
	reofferAfter = 4 * time.Second // doubles with each delivery that is not archived, to 64 s
)

// The ledger owns the inbox and remembers what became of recent messages, so that repair fetches
// nothing twice. Network.mu guards it.
type ledger struct {
	inbox     chan []byte
	queued    []delivery // what was put in the inbox and has not been seen to leave, oldest first
	waiting   map[ID]bool
	loads     map[tag]load
	byteShare int64
	recent    *simplelru.LRU[ID, *history]
	claims    map[ID]*claim
}

type delivery struct {
	id     ID // zero for an announcement
	source tag
	size   int64
}

// A load is what one member has in the inbox.
type load struct {
	count int
	bytes int64
}

// A history is what is known of one message.
type history struct {
	origin tag       // who flooded it
	since  time.Time // when it was first known here, or at the neighbour it came from
	missed bool      // its flood came, and was dropped
	taken  time.Time // when it last left the inbox
	offers int       // how often it has
}

func newLedger(members, maxMessage int) *ledger {
	return &ledger{
		inbox:     make(chan []byte, members*inboxShare),
		waiting:   map[ID]bool{},
		loads:     map[tag]load{},
		byteShare: max(2*int64(maxMessage), 1<<20),
		recent:    newLRU[*history](members),
		claims:    map[ID]*claim{},
	}
}

// newLRU has room for a dozen heights' messages.
func newLRU[V any](members int) *simplelru.LRU[ID, V] {
	lru, _ := simplelru.NewLRU[ID, V](1024+64*members, nil) // fails only for a size below 1
	return lru
}

func (l *ledger) history(id ID) *history {
	h, ok := l.recent.Get(id)
	if !ok {
		h = &history{}
		l.recent.Add(id, h)
	}
	return h
}

// settle notes what the reader has taken from the inbox since the last call.
func (l *ledger) settle(now time.Time) {
	taken := len(l.queued) - len(l.inbox)
	for _, d := range l.queued[:taken] {
		was := l.loads[d.source]
		l.loads[d.source] = load{was.count - 1, was.bytes - d.size}
		if l.waiting[d.id] {
			delete(l.waiting, d.id)
			h := l.history(d.id)
			h.taken = now
			h.offers++
		}
	}
	l.queued = l.queued[taken:]
}

// delivered says whether a message is in the inbox, or left it too recently to be offered again.
func (l *ledger) delivered(id ID, now time.Time) bool {
	l.settle(now)
	h, ok := l.recent.Peek(id)
	return l.waiting[id] || ok && h.offers > 0 && now.Sub(h.taken) < reofferAfter<<min(h.offers-1, 4)
}

// room is how many more messages source may put in the inbox. Its bytes may pass their share by one message.
func (l *ledger) room(source tag, now time.Time) int {
	l.settle(now)
	if l.loads[source].bytes >= l.byteShare {
		return 0
	}
	return inboxShare - l.loads[source].count
}

func (l *ledger) deliver(id ID, message []byte, source tag, now time.Time) error {
	if l.delivered(id, now) {
		return dropDuplicate
	}
	if l.room(source, now) == 0 {
		l.history(id).missed = true
		return dropInboxFull
	}
	l.waiting[id] = true
	l.put(id, message, source)
	return nil
}

// announce leaves half of the source's places to messages.
func (l *ledger) announce(message []byte, source tag, now time.Time) error {
	if l.room(source, now) <= inboxShare/2 {
		return dropInboxFull
	}
	l.put(ID{}, message, source)
	return nil
}

// put cannot block, since the inbox has every member's share of places.
func (l *ledger) put(id ID, message []byte, source tag) {
	was, size := l.loads[source], int64(len(message))
	l.loads[source] = load{was.count + 1, was.bytes + size}
	l.queued = append(l.queued, delivery{id, source, size})
	l.inbox <- message
}

func (l *ledger) missed(id ID) bool {
	h, ok := l.recent.Peek(id)
	return ok && h.missed
}

func (l *ledger) claimed(id ID, now time.Time) bool {
	c := l.claims[id]
	return c != nil && now.Before(c.until)
}

// learn keeps the first account of where a message came from.
func (l *ledger) learn(id ID, origin tag, since time.Time) {
	if h := l.history(id); h.since.IsZero() {
		h.origin, h.since = origin, since
	}
}

func (l *ledger) describe(r ref, now time.Time) entry {
	h, ok := l.recent.Peek(r.ID)
	if !ok || h.since.IsZero() {
		return entry{Ref: r}
	}
	return entry{r, h.origin, uint32(min(now.Sub(h.since).Milliseconds(), maxAge))}
}
