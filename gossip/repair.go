package gossip

import (
	"io"
	"slices"
	"time"
)

const (
	askedAtOnce = 2                    // neighbours, in turn, so that the cost does not grow with their number
	nudgeDelay  = 5 * time.Millisecond // for the nudger to archive; each retry waits three times as long
	restAfter   = 2 * time.Second      // before a neighbour that failed is asked again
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
	doubted   time.Time        // until when its claims are kept short
	slack     time.Duration    // added to each wait, because what slows a query also slows a flood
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
			if n.isConnected(m) { // one that merely went away is welcome back at once
				n.sleep(restAfter, nil)
			}
		}
		m.asking.Store(false)
		if len(r.unflooded) > 0 && retry == forever {
			retry = unfloodedGrace
			timer.Reset(retry)
		}
	}
}

// exchange asks what the neighbour holds, and fetches what is missing here.
func (r *repairer) exchange() error {
	r.mu.Lock()
	w, linked := r.window, r.from.isNeighbour()
	r.mu.Unlock()
	if w.Count == 0 || !linked {
		r.unflooded = nil
		return nil
	}
	start := time.Now()
	l, err := r.query(w)
	if err != nil {
		return err
	}
	if l.entries, err = r.unarchived(l.entries, w); err != nil {
		return err
	}
	r.slack = max(slackFactor*time.Since(start), r.slack/2)
	return r.fetch(l)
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
	s, err := r.open(r.ctx, r.from, "repair")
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
