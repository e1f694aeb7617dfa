package aggregate

import (
	"errors"
	"time"
)

// peer is what this member last learned of another.
type peer struct {
	heard  time.Time
	stamp  int64
	height uint64
	idle   bool // it has no data, so no offer will come
}

func (p *peer) hear(now time.Time, height uint64) {
	p.heard, p.height = now, max(p.height, height)
}

func (m *Machine) silent(now time.Time, member int) bool {
	return member != m.self && now.Sub(m.peers[member].heard) >= m.config.DropoutAfter
}

// heartbeat goes on while a site trains, so that slow is not taken for dead.
func (m *Machine) heartbeat() time.Duration { return min(time.Second, m.config.DropoutAfter/5) }

func (m *Machine) announce(now time.Time) {
	if now.Before(m.nextStatus) {
		return
	}
	m.nextStatus = now.Add(m.heartbeat())
	self := &m.peers[m.self]
	self.stamp = max(self.stamp+1, now.UnixNano())
	h := m.header(kindStatus, m.self, m.head.Height, 0)
	m.effects.Status = sign(m.identity.Signing, h, status{Stamp: self.stamp, Trains: !self.idle})
}

func (m *Machine) receiveStatus(now time.Time, h header, author int, raw []byte) error {
	body, _, err := parseBody(h, raw)
	if err != nil || author == m.self {
		return err
	}
	s, p := body.(*status), &m.peers[author]
	// A silent member may come back with its clock, or its store, set back.
	if s.Stamp <= p.stamp && !m.silent(now, author) {
		return errors.New("old status")
	}
	*p = peer{heard: now, stamp: s.Stamp, height: h.Height, idle: !s.Trains}
	return nil
}

// Trailing is the lowest height that any member is known to have reached.
func (m *Machine) Trailing() uint64 {
	lowest := m.head.Height
	for member, p := range m.peers {
		if member != m.self {
			lowest = min(lowest, p.height)
		}
	}
	return lowest
}
