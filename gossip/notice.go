package gossip

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/libp2p/go-libp2p/core/network"
)

// Notices are small and fleeting. They have a stream of their own to each neighbour, because in
// pubsub they would queue behind the chunks of a large message.
const (
	noticeQueue        = 128
	announcementHeader = 1 + 8
)

// Announce sends up to 64 KiB to every member that can be reached, directly or through others.
// It never blocks, and what is lost is not repaired.
func (n *Network) Announce(message []byte) {
	if err := checkSize(message, min(maxAnnouncement, n.config.MaxMessage)); err != nil {
		n.meter.count(err)
		return
	}
	// The nonce tells a repeated announcement from an echo.
	hops := byte(min(len(n.members), math.MaxUint8))
	body := append(binary.BigEndian.AppendUint64([]byte{hops}, rand.Uint64()), message...)
	id := sha256.Sum256(body[1:])

	n.mu.Lock()
	defer n.mu.Unlock()
	n.announced.Add(id, struct{}{})
	for _, m := range n.members {
		n.notify(m, frame{kindAnnouncement, body})
	}
}

// notify queues a notice if m is a neighbour. The caller holds n.mu.
func (n *Network) notify(m *member, f frame) {
	if !m.isNeighbour() {
		return
	}
	select {
	case m.notices <- f:
	default:
		n.meter.count(dropSendQueue)
	}
}

// tellNeighbours wakes each notice writer, which sends the current list. The caller holds n.mu.
func (n *Network) tellNeighbours() {
	for _, m := range n.members {
		m.retell.raise()
	}
}

// nudge prompts the neighbours that a message's flood cannot reach to ask for it. The caller holds n.mu.
func (n *Network) nudge(e entry, source *member) {
	height, now := e.Ref.Height, time.Now()
	for _, m := range n.members {
		if m == source || m.tag == e.Origin || slices.Contains(m.neighbours, e.Origin) {
			continue
		}
		// One nudge sets off several queries, so it covers a burst.
		if last := &m.lastNudge; last.height != height || now.Sub(last.at) > nudgeDelay {
			last.height, last.at = height, now
			n.notify(m, frame{kindNudge, pack([]uint64{height})})
		}
	}
}

// sendNotices writes to one member. Every stream opens with the list of this node's neighbours.
func (n *Network) sendNotices(m *member) {
	var s network.Stream
	var link time.Time // the one that s was opened on
	var told []tag
	for {
		var frames []frame
		select {
		case <-n.ctx.Done():
			return
		case <-m.retell:
		case f := <-m.notices:
			frames = append(frames, f)
		}
		linked, neighbours := n.links(m)
		if s != nil && !linked.Equal(link) {
			_ = s.Reset()
			s = nil
		}
		if linked.IsZero() {
			continue
		}
		var err error
		if s == nil {
			s, err = n.open(n.ctx, m, "notice")
			link, told = linked, nil
		}
		if !slices.Equal(told, neighbours) {
			frames, told = slices.Insert(frames, 0, frame{kindNeighbours, pack(neighbours)}), neighbours
		}
		for i := 0; i < len(frames) && err == nil; i++ {
			err = frames[i].writeTo(patient{s})
		}
		if err != nil {
			link = time.Time{}
			n.sleep(minRedial, nil)
			m.retell.raise()
		}
	}
}

// links returns when m became a neighbour, and all the neighbours in order.
func (n *Network) links(m *member) (linked time.Time, neighbours []tag) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, other := range n.members {
		if other.isNeighbour() {
			neighbours = append(neighbours, other.tag)
		}
	}
	slices.Sort(neighbours)
	return m.linked, neighbours
}

func (n *Network) readNotices(m *member, s network.Stream) error {
	for {
		f, err := readFrame(s, announcementHeader+maxAnnouncement, kindNeighbours, kindNudge, kindAnnouncement)
		if err != nil {
			return err
		}
		n.meter.count(n.takeNotice(m, f))
	}
}

func (n *Network) takeNotice(from *member, f frame) error {
	if !from.noticed.Allow() {
		return dropFlooding
	}
	if f.kind == kindAnnouncement {
		return n.takeAnnouncement(from, f.body)
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	if f.kind == kindNeighbours {
		var err error
		from.neighbours, err = unpack[tag](f.body, maxAnnouncement/8)
		return err
	}
	heights, err := unpack[uint64](f.body, 1)
	for _, height := range heights {
		if n.window.has(height) {
			from.nudged.raise()
		} else {
			from.reached = max(from.reached, height)
		}
	}
	return err
}

// takeAnnouncement delivers an announcement, and passes it to the neighbours that its sender
// lacks. On a full mesh there are none, so each member receives it once.
func (n *Network) takeAnnouncement(from *member, body []byte) error {
	message := body[min(len(body), announcementHeader):]
	if err := checkSize(message, n.config.MaxMessage); err != nil {
		return err
	}
	id, hops := sha256.Sum256(body[1:]), body[0]

	n.mu.Lock()
	defer n.mu.Unlock()
	if n.announced.Contains(id) {
		return dropDuplicate
	}
	n.announced.Add(id, struct{}{})
	if hops > 1 && from.relayed.Allow() {
		onward := frame{kindAnnouncement, bytes.Clone(body)}
		onward.body[0]--
		for _, m := range n.members {
			if m != from && !slices.Contains(from.neighbours, m.tag) {
				n.notify(m, onward)
			}
		}
	}
	return n.ledger.announce(message, from.tag, time.Now())
}
