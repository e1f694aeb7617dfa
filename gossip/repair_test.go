package gossip

import (
	"crypto/sha256"
	"math"
	"sync/atomic"
	"testing"
	"time"
)

func TestMessagesNeverPublishedAreRepaired(t *testing.T) {
	t.Parallel()
	sites := openSites(t, 3)
	mesh(t, sites...)
	small, large := sites[0].keep(message(1, 0, 10)), sites[1].keep(message(3, 1, 3<<20))
	unwanted := sites[0].keep(message(4, 2, 10))
	sites[2].await(t, small, large)
	if sites[2].count(unwanted) > 0 {
		t.Error("a message outside the window was repaired")
	}
}

func TestALateJoinerCatchesUpWithoutTheTimer(t *testing.T) {
	t.Parallel()
	const heights, each, size = 60, 10, 5000
	sites := openSites(t, 3, noTimer)
	late := sites[2]
	for _, s := range sites[:2] {
		s.Want(heights-1, heights+2)
		for i := range heights * each {
			s.keep(message(uint64(i/each), i, size))
		}
	}
	mesh(t, sites...)
	for h := range uint64(heights) {
		late.Want(h, h)
		eventually(t, "a height", func() bool { return late.held(h) == each })
	}
	if got, due := late.Traffic().Received, int64(heights*each*size); got > due*13/10 {
		t.Errorf("received %d bytes for %d of messages", got, due)
	}
}

func TestAHeightDroppedAsEarlyComesWhenWanted(t *testing.T) {
	t.Parallel()
	sites := openSites(t, 2, noTimer)
	mesh(t, sites...)
	early := sites[0].publish(message(9, 0, 300<<10))
	sites[1].awaitDrop(t, dropUnwanted)
	if sites[1].count(early) > 0 {
		t.Error("a message outside the window was delivered")
	}
	sites[1].Want(6, 9)
	sites[1].await(t, early)
}

func TestABadNeighbourDoesNotBlockRepair(t *testing.T) {
	thaw := make(chan struct{})
	for name, serve := range map[string]func([]byte) []byte{
		"frozen":      func(m []byte) []byte { <-thaw; return m },
		"lying":       func(m []byte) []byte { return append([]byte{1}, m...) },
		"withholding": func([]byte) []byte { return nil },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			sites := openSites(t, 3)
			if name == "frozen" {
				defer close(thaw)
			}
			victim, bad, good := sites[0], sites[1], sites[2]
			var asked atomic.Bool
			bad.set(func() { bad.serve = func(m []byte) []byte { asked.Store(true); return serve(m) } })
			m := bad.keep(good.keep(message(1, 0, 1000)))
			bad.Want(8, 9)
			good.Want(8, 9)
			victim.dial(t, bad)
			eventually(t, "the bad neighbour to be asked", asked.Load)
			victim.dial(t, good)
			victim.await(t, m)
			if name == "lying" {
				victim.awaitDrop(t, dropWrongHash)
			}
			if got := victim.held(1); got != 1 {
				t.Errorf("%d messages were delivered", got)
			}
		})
	}
}

func TestAFullInboxLosesNothing(t *testing.T) {
	t.Parallel()
	const count = 3 * inboxShare
	flooder, quiet, slow := openSite(t, 0, 3), openSite(t, 1, 3), openUnread(t, 2, 3)
	slow.dial(t, flooder)
	slow.dial(t, quiet)
	flooder.awaitNeighbours(t, 1)
	quiet.awaitNeighbours(t, 1)
	for i := range count {
		flooder.publish(message(1, i, 100))
	}
	eventually(t, "the flooder's share to fill", func() bool { return len(slow.Inbox()) == inboxShare })
	quiet.publish(message(1, count, 100))
	eventually(t, "another member's message", func() bool { return len(slow.Inbox()) == inboxShare+1 })
	go slow.read()
	eventually(t, "the rest", func() bool { return slow.held(1) == count+1 })
}

func TestARefusedMessageComesAgainAfterAPause(t *testing.T) {
	t.Parallel()
	sites := openSites(t, 2)
	mesh(t, sites...)
	picky := sites[1]
	picky.set(func() { picky.refusing = true })
	start := time.Now()
	m := sites[0].publish(message(1, 0, 100<<10))
	eventually(t, "the second offer", func() bool { return picky.count(m) == 2 })
	if waited := time.Since(start); waited < reofferAfter {
		t.Errorf("offered again after %v", waited)
	}
	if got := picky.Traffic().Received; got > 3*int64(len(m)) {
		t.Errorf("received %d bytes for two offers of %d", got, len(m))
	}
}

func TestTheLedgerSpacesOutOffers(t *testing.T) {
	l, now, m := newLedger(2, 100), time.Unix(0, 0), []byte("m")
	id := sha256.Sum256(m)
	for _, pause := range []time.Duration{4, 8, 16, 32, 64, 64} {
		if err := l.deliver(id, m, 1, now); err != nil {
			t.Fatal(err)
		}
		if now = now.Add(time.Hour); !l.delivered(id, now) {
			t.Fatal("a message still in the inbox would be fetched again")
		}
		<-l.inbox
		l.settle(now)
		if now = now.Add(pause * time.Second); !l.delivered(id, now.Add(-1)) || l.delivered(id, now) {
			t.Fatalf("the pause is not %d s", pause)
		}
	}
}

func TestRepairWaitsOnlyForWhatAFloodMayBring(t *testing.T) {
	const second = time.Second
	now, wanted, other := time.Now(), ID{1}, ID{2}
	for name, c := range map[string]struct {
		age, linked, silent, slack time.Duration
		partial                    ID
		backlog                    int64
		missed, want               bool
	}{
		"fresh":                  {age: second, linked: time.Hour, silent: time.Hour, want: true},
		"dropped here":           {age: second, linked: time.Hour, missed: true},
		"author is no neighbour": {age: second},
		"older than the link":    {age: second, linked: second / 2},
		"author silent":          {age: 3 * second, linked: time.Hour, silent: 3 * second},
		"everything is slow":     {age: 3 * second, linked: time.Hour, silent: 3 * second, slack: 2 * second, want: true},
		"awaiting its check":     {age: time.Minute, linked: time.Hour, silent: time.Minute, backlog: 1, want: true},
		"author busy":            {age: 3 * second, linked: time.Hour, want: true},
		"author busy too long":   {age: 11 * second, linked: time.Hour},
		"behind a large message": {age: time.Minute, linked: time.Hour, partial: other, want: true},
		"arriving slowly":        {age: time.Minute, linked: second, partial: wanted, want: true},
		"stalled half way":       {age: time.Minute, linked: time.Hour, silent: 3 * second, partial: wanted},
		"trickled for ever":      {age: 6 * time.Minute, linked: time.Hour, partial: wanted},
	} {
		author := &member{tag: 7}
		author.backlog.Store(c.backlog)
		author.heard.Store(new(now.Add(-c.silent)))
		if c.linked > 0 {
			author.linked = now.Add(-c.linked)
		}
		if c.partial != (ID{}) {
			author.partial = &partial{ref: ref{ID: c.partial}}
		}
		n := &Network{byTag: map[tag]*member{author.tag: author}, ledger: newLedger(2, 100)}
		n.ledger.history(wanted).missed = c.missed
		if got := n.onItsWay(entry{ref{ID: wanted}, author.tag, uint32(c.age.Milliseconds())}, now, c.slack); got != c.want {
			t.Errorf("%s: on its way = %v", name, got)
		}
	}
}

func TestEqualArchivesListNothing(t *testing.T) {
	t.Parallel()
	sites := openSites(t, 2, noTimer)
	for i := range 100 {
		sites[0].keep(sites[1].keep(message(1, i, 50)))
	}
	mesh(t, sites...)
	r := repairer{Network: sites[0].Network, from: sites[0].byTag[tagOf(publicOf(1))]}
	if l, err := r.query(window{0, 4}); err != nil || len(l.entries) != 0 {
		t.Errorf("equal archives: %d entries, %v", len(l.entries), err)
	}
	sites[1].keep(message(2, 0, 50))
	if l, err := r.query(window{0, 4}); err != nil || len(l.entries) != 1 {
		t.Errorf("one height differs: %d entries, %v", len(l.entries), err)
	}
}

func TestWantBoundsItsWindow(t *testing.T) {
	for _, c := range []struct {
		from, to uint64
		count    uint8
	}{{3, 3, 1}, {3, 6, 4}, {4, 3, 0}, {0, math.MaxUint64, maxWindow}, {math.MaxUint64, math.MaxUint64, 1}} {
		n := &Network{}
		if n.Want(c.from, c.to); n.window != (window{c.from, c.count}) {
			t.Errorf("Want(%d, %d) gave %+v", c.from, c.to, n.window)
		}
	}
}
