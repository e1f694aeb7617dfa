package gossip

import (
	"crypto/sha256"
	"io"
	"slices"
	"time"
)

const (
	askedAtOnce = 2                    // neighbours, in turn, so that the cost does not grow with their number
	nudgeDelay  = 5 * time.Millisecond // for the nudger to archive; triples until it passes a second
	restAfter   = 2 * time.Second      // before a neighbour that failed is asked again

	unfloodedGrace = time.Second      // between a message entering its author's archive and Publish
	patience       = 2 * time.Second  // with a silent flood or pull
	busyPatience   = 10 * time.Second // with an author that is sending other things
	bulkPatience   = 5 * time.Minute  // with an author that is in the middle of a large message
	claimLimit     = time.Minute      // with a pull that keeps moving
	claimQuantum   = 32 << 10         // the bytes that count as moving
)

// Want sets the heights, inclusive, that this node takes and repairs: at most 16, and none if
// from is above to. Flooded messages of other heights are dropped unbuffered.
func (n *Network) Want(from, to uint64) {
	w := window{From: from}
	if from <= to {
		w.Count = uint8(min(to-from, maxWindow-1)) + 1
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	if w == n.window {
		return
	}
	first := n.window.Count == 0
	n.window = w
	n.askSome(func(m *member) bool { return first || m.reached >= from && m.reached > 0 })
}

func (n *Network) scheduleRepair() {
	for n.sleep(n.config.RepairEvery, nil) {
		n.mu.Lock()
		n.ledger.settle(time.Now())
		n.expirePartials(time.Now())
		n.askSome(func(*member) bool { return true })
		n.mu.Unlock()
	}
}

// askSome starts repair with the eligible neighbours that have waited longest for their turn. A
// busy one goes again when it is done, but uses up no turn: it may be frozen. The caller holds n.mu.
func (n *Network) askSome(eligible func(*member) bool) {
	var asked []*member
	n.rotation = slices.DeleteFunc(n.rotation, func(m *member) bool {
		if len(asked) == askedAtOnce || !m.isNeighbour() || !eligible(m) {
			return false
		}
		busy := m.asking.Load()
		m.ask.raise()
		if !busy {
			asked = append(asked, m)
		}
		return !busy
	})
	n.rotation = append(n.rotation, asked...)
}

// A repairer fetches from one neighbour, so that a frozen or lying one holds up no other.
type repairer struct {
	*Network
	from      *member
	unflooded map[ID]time.Time // when each message of unknown origin was first listed
}

func (n *Network) repairFrom(m *member) {
	r := repairer{Network: n, from: m}
	timer := time.NewTimer(forever)
	defer timer.Stop()
	for retry := forever; ; {
		select {
		case <-n.ctx.Done():
			return
		case <-m.nudged:
			if retry > nudgeDelay {
				retry = nudgeDelay
				timer.Reset(retry)
			}
			continue
		case <-m.ask:
		case <-timer.C:
			if retry < time.Second/3 {
				retry *= 3
			} else {
				retry = forever
			}
			timer.Reset(retry)
		}

		m.asking.Store(true)
		if r.exchange() != nil && n.ctx.Err() == nil {
			n.meter.count(dropRepairFailed)
			n.mu.Lock()
			n.askSome(func(other *member) bool { return other != m })
			n.mu.Unlock()
			n.sleep(restAfter, nil)
		}
		m.asking.Store(false)
		if len(r.unflooded) > 0 && retry == forever {
			retry = unfloodedGrace
			timer.Reset(retry)
		}
	}
}

// exchange asks what the neighbour holds, and pulls a batch of what is missing and not on its way.
func (r *repairer) exchange() error {
	r.mu.Lock()
	w, linked := r.window, r.from.isNeighbour()
	r.mu.Unlock()
	if w.Count == 0 || !linked {
		r.unflooded = nil
		return nil
	}
	l, err := r.query(w)
	if err != nil {
		return err
	}
	if l.entries, err = r.unarchived(l.entries, w); err != nil {
		return err
	}
	c := &claim{}
	chosen := r.choose(l, c)
	if len(chosen) == 0 {
		return nil
	}
	defer r.release(chosen, c)
	if err := r.pull(chosen, c); err != nil {
		return err
	}
	r.from.ask.raise() // there may be more
	return nil
}

func (r *repairer) archived(height uint64) ([]ID, error) {
	ids, err := r.config.Archive.MessageIDs(height)
	if err != nil {
		r.meter.count(dropArchiveFailed)
	}
	return ids, err
}

func (r *repairer) query(w window) (l listing, err error) {
	summaries := make([]summary, w.Count)
	for i := range summaries {
		height := w.From + uint64(i)
		ids, err := r.archived(height)
		if err != nil {
			return l, err
		}
		summaries[i] = summarise(height, ids)
	}
	err = r.request(frame{kindQuery, pack(summaries)}, func(reply io.Reader) error {
		f, err := readFrame(reply, maxListing, kindListing)
		if err == nil {
			l, err = decodeListing(f.body)
		}
		return err
	})
	return l, err
}

func (r *repairer) request(f frame, read func(io.Reader) error) error {
	s, err := r.open(r.from, "repair")
	if err != nil {
		return err
	}
	if err = f.writeTo(patient{s}); err == nil {
		err = read(patient{s})
	}
	r.finish(s, err)
	return err
}

// unarchived reads the archive anew, since it may have grown while the neighbour answered.
func (r *repairer) unarchived(entries []entry, w window) (missing []entry, _ error) {
	read, held := map[uint64]bool{}, map[ID]bool{}
	for _, e := range entries {
		if height := e.Ref.Height; w.has(height) && !read[height] {
			read[height] = true
			ids, err := r.archived(height)
			if err != nil {
				return nil, err
			}
			for _, id := range ids {
				held[id] = true
			}
		}
		if read[e.Ref.Height] && !held[e.Ref.ID] {
			missing = append(missing, e)
		}
	}
	return missing, nil
}

// choose claims the entries that should be pulled now.
func (r *repairer) choose(l listing, c *claim) (chosen []entry) {
	r.mu.Lock()
	defer r.mu.Unlock()
	now := time.Now()
	c.until = now.Add(patience)
	if l.window.From > 0 {
		r.from.reached = max(r.from.reached, l.window.From-1)
	}
	room := min(maxPulled, r.ledger.room(r.from.tag, now))
	unflooded := map[ID]time.Time{}
	for _, e := range l.entries {
		id := e.Ref.ID
		if !r.window.has(e.Ref.Height) || r.ledger.delivered(id, now) || r.ledger.claimed(id, now) || r.onItsWay(e, now) {
			continue
		}
		// At a height that the lister is working on, it may be about to publish this.
		if e.Origin == 0 && l.window.has(e.Ref.Height) && !r.ledger.missed(id) {
			first, ok := r.unflooded[id]
			if !ok {
				first = now
			}
			if unflooded[id] = first; now.Sub(first) < unfloodedGrace {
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
func (n *Network) onItsWay(e entry, now time.Time) bool {
	author, age := n.byTag[e.Origin], e.age()
	if author == nil || !author.isNeighbour() || n.ledger.missed(e.Ref.ID) || age > bulkPatience {
		return false
	}
	sending := author.heardWithin(patience, now)
	switch {
	case sending && author.partial != nil && author.partial.ID == e.Ref.ID:
		return true
	case age > now.Sub(author.linked):
		return false // it was flooded before the link came up
	}
	return age < patience || sending && (age < busyPatience || author.partial != nil)
}

func (e entry) age() time.Duration { return time.Duration(e.Age) * time.Millisecond }

func (r *repairer) pull(entries []entry, c *claim) error {
	refs := make([]ref, len(entries))
	for i, e := range entries {
		refs[i] = e.Ref
	}
	return r.request(frame{kindPull, pack(refs)}, func(reply io.Reader) error {
		reply = &renewer{Reader: reply, n: r.Network, claim: c, limit: time.Now().Add(claimLimit)}
		var absent error
		for _, e := range entries {
			f, err := readFrame(reply, r.config.MaxMessage, kindMessage)
			switch {
			case err != nil:
				return err
			case len(f.body) == 0:
				absent = io.ErrUnexpectedEOF
				continue
			case sha256.Sum256(f.body) != e.Ref.ID:
				return dropWrongHash
			}
			if !r.awaitRoom(c) {
				return dropInboxFull
			}
			r.mu.Lock()
			r.from.reached = max(r.from.reached, e.Ref.Height)
			r.meter.count(r.deliver(e, f.body, r.from))
			r.mu.Unlock()
		}
		return absent
	})
}

// awaitRoom holds a pulled message until the inbox can take it, rather than fetch it twice.
func (r *repairer) awaitRoom(c *claim) bool {
	for {
		r.mu.Lock()
		now := time.Now()
		full := r.ledger.room(r.from.tag, now) == 0
		if full {
			c.until = now.Add(patience)
		}
		r.mu.Unlock()
		if !full || !r.sleep(20*time.Millisecond, nil) {
			return !full
		}
	}
}

func (r *repairer) release(entries []entry, c *claim) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, e := range entries {
		if r.ledger.claims[e.Ref.ID] == c {
			delete(r.ledger.claims, e.Ref.ID)
		}
	}
}

// A renewer keeps a claim alive while the bytes come at a fair rate.
type renewer struct {
	io.Reader
	n     *Network
	claim *claim
	limit time.Time
	read  int
}

func (r *renewer) Read(b []byte) (int, error) {
	size, err := r.Reader.Read(b)
	if r.read += size; r.read >= claimQuantum && time.Now().Before(r.limit) {
		r.read = 0
		r.n.mu.Lock()
		r.claim.until = time.Now().Add(patience)
		r.n.mu.Unlock()
	}
	return size, err
}
