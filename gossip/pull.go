package gossip

import (
	"crypto/sha256"
	"io"
	"time"
)

// How long repair waits for bytes that may be on their way.
const (
	unfloodedGrace = time.Second      // between a message entering its author's archive and Publish
	patience       = 2 * time.Second  // with a silent flood or pull
	busyPatience   = 10 * time.Second // with an author that is sending other things
	bulkPatience   = 5 * time.Minute  // with an author that is in the middle of a large message
	slackFactor    = 8                // times a query's round trip

	claimLimit   = time.Minute            // with a pull that keeps moving
	claimQuantum = 32 << 10               // the bytes that count as moving
	doubtedClaim = 250 * time.Millisecond // with a neighbour whose pull failed or lapsed
	doubtFor     = 5 * time.Minute
)

// A claim reserves messages for one pull. Network.mu guards until.
type claim struct {
	until time.Time // when other neighbours may be asked instead
	limit time.Time // when progress stops renewing it
}

func (r *repairer) newClaim(now time.Time) *claim {
	if now.Before(r.doubted) {
		return &claim{until: now.Add(doubtedClaim)}
	}
	return &claim{now.Add(patience), now.Add(claimLimit)}
}

// fetch pulls a batch of the listed messages, leaving those that are on their way.
func (r *repairer) fetch(l listing) error {
	c := r.newClaim(time.Now())
	chosen := r.choose(l, c)
	if len(chosen) == 0 {
		return nil
	}
	err := r.pull(chosen, c)
	if overtaken := r.release(chosen, c); overtaken || err != nil {
		r.doubted = time.Now().Add(doubtFor)
	}
	r.from.ask.raise() // there may be more
	return err
}

// choose claims the entries that should be pulled now.
func (r *repairer) choose(l listing, c *claim) (chosen []entry) {
	r.mu.Lock()
	defer r.mu.Unlock()
	now := time.Now()
	if l.window.From > 0 {
		r.from.reached = max(r.from.reached, l.window.From-1)
	}
	room := min(maxPulled, r.ledger.room(r.from.tag, now))
	unflooded := map[ID]time.Time{}
	for _, e := range l.entries {
		id := e.Ref.ID
		if !r.window.has(e.Ref.Height) || r.ledger.delivered(id, now) || r.ledger.claimed(id, now) || r.onItsWay(e, now, r.slack) {
			continue
		}
		// At a height that the lister is working on, it may be about to publish this.
		if e.Origin == 0 && l.window.has(e.Ref.Height) && !r.ledger.missed(id) {
			first, ok := r.unflooded[id]
			if !ok {
				first = now
			}
			if unflooded[id] = first; now.Sub(first) < unfloodedGrace+r.slack {
				continue
			}
		}
		if len(chosen) < room {
			r.ledger.claims[id] = c
			chosen = append(chosen, e)
		}
	}
	r.unflooded = unflooded
	return chosen
}

// onItsWay says whether the flood may still bring a message. The caller holds n.mu.
func (n *Network) onItsWay(e entry, now time.Time, slack time.Duration) bool {
	author, age := n.byTag[e.Origin], e.age()
	if author == nil || !author.isNeighbour() || n.ledger.missed(e.Ref.ID) || age > bulkPatience {
		return false
	}
	backlog := author.backlog.Load() > 0
	sending := backlog || author.heardWithin(patience+slack, now)
	switch {
	case sending && author.partial != nil && author.partial.ID == e.Ref.ID:
		return true
	case age > now.Sub(author.linked):
		return false // it was flooded before the link came up
	}
	return age < patience+slack || sending && (age < busyPatience+slack || backlog || author.partial != nil)
}

func (e entry) age() time.Duration { return time.Duration(e.Age) * time.Millisecond }

func (r *repairer) pull(entries []entry, c *claim) error {
	refs := make([]ref, len(entries))
	for i, e := range entries {
		refs[i] = e.Ref
	}
	return r.request(frame{kindPull, pack(refs)}, func(reply io.Reader) error {
		reply = &renewer{Reader: reply, n: r.Network, claim: c}
		var absent error
		for _, e := range entries {
			f, err := readFrame(reply, r.config.MaxMessage, kindMessage)
			switch {
			case err != nil:
				return err
			case len(f.body) == 0:
				absent = io.ErrUnexpectedEOF
			case sha256.Sum256(f.body) != e.Ref.ID:
				return dropWrongHash
			default:
				for !r.tryDeliver(e, f.body) {
					if !r.sleep(20*time.Millisecond, nil) {
						return r.ctx.Err()
					}
				}
			}
		}
		return absent
	})
}

// tryDeliver returns false while the inbox lacks room: holding a message is cheaper than fetching it twice.
func (r *repairer) tryDeliver(e entry, message []byte) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.ledger.room(r.from.tag, time.Now()) == 0 {
		return false
	}
	// A neighbour that had to supply one height is likely to hold the next.
	r.from.reached = max(r.from.reached, e.Ref.Height+1)
	r.meter.count(r.deliver(e, message, r.from))
	return true
}

// release ends a claim, and says whether it had lapsed and another pull had taken over.
func (r *repairer) release(entries []entry, c *claim) (overtaken bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, e := range entries {
		if r.ledger.claims[e.Ref.ID] == c {
			delete(r.ledger.claims, e.Ref.ID)
		} else if !c.limit.IsZero() {
			overtaken = true
		}
	}
	return overtaken
}

// A renewer keeps a claim alive while the bytes come at a fair rate.
type renewer struct {
	io.Reader
	n     *Network
	claim *claim
	read  int
}

func (r *renewer) Read(b []byte) (int, error) {
	size, err := r.Reader.Read(b)
	if r.read += size; r.read >= claimQuantum && time.Now().Before(r.claim.limit) {
		r.read = 0
		r.n.mu.Lock()
		r.claim.until = time.Now().Add(patience)
		r.n.mu.Unlock()
	}
	return size, err
}
