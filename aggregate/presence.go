package aggregate

import (
	"errors"
	"slices"
	"time"
	"unicode/utf8"
)

const (
	// MaxAddresses is how many addresses a site may announce.
	MaxAddresses = 8
	maxAddress   = 320 // bytes: a longest DNS name in a multiaddr
	// maxStatus holds that many longest addresses, and maxSigned longest motions.
	maxStatus = 8 << 10
)

// peer is what this member last learned of another site.
type peer struct {
	heard     time.Time
	stamp     int64     // zero until a status has come
	stamped   time.Time // when it came
	height    uint64
	round     int
	idle      bool // it has no data, so no offer will come
	apart     bool // but one will, for the height that publishes
	weight    uint32
	mended    bool
	addresses []string
	signed    []signedMotion
	lacks     []lack
	lacksAt   uint64 // a height
	machines  machines
}

// machines tells a key in use at two machines from a restart, after which the first is not heard again.
type machines struct {
	last, other struct{ started, stamp int64 }
	swaps       int
	swapped     time.Time
}

func (m *machines) note(now time.Time, s *status) {
	switch {
	case s.Started == m.last.started:
	case s.Started != m.other.started:
		m.other, m.swaps = m.last, 0
		m.last.started, m.last.stamp = s.Started, 0
	case s.Stamp > m.other.stamp:
		m.last, m.other, m.swaps, m.swapped = m.other, m.last, m.swaps+1, now
	default:
		return
	}
	m.last.stamp = max(m.last.stamp, s.Stamp)
}

// doubled allows for a few statuses that were under way at a restart.
func (m *Machine) doubled(now time.Time, p *peer) bool {
	const leastSwaps = 6
	return p.machines.swaps >= leastSwaps && now.Sub(p.machines.swapped) < m.config.DropoutAfter
}

func (m *Machine) quiet(now time.Time, p *peer) bool {
	return now.Sub(p.heard) >= m.config.DropoutAfter
}

func (m *Machine) overdue(now time.Time, p *peer) bool {
	const missed = 5
	return now.Sub(p.heard) >= missed*m.heartbeat()
}

func (m *Machine) silent(now time.Time, member int) bool {
	return member != m.self && m.quiet(now, &m.peers[member])
}

// moment is how long a member waits for a message that should be on its way.
func (m *Machine) moment() time.Duration { return min(time.Second, m.config.DropoutAfter/5) }

// heartbeat goes on while a site trains, so that slow is not taken for dead. With
// slices it slows as the federation grows, so that a member hears about four statuses a second.
func (m *Machine) heartbeat() time.Duration {
	return max(m.moment(), min(time.Duration(m.summing.maxSlices())*time.Second/4, m.config.DropoutAfter/5))
}

func (m *Machine) announce(now time.Time) {
	if now.Before(m.nextStatus) {
		return
	}
	m.nextStatus, m.stamp = now.Add(m.heartbeat()), max(m.stamp+1, now.UnixNano())
	s := status{
		Stamp: m.stamp, Weight: m.identity.Weight, Round: m.head.Round, Passed: m.passed, Lacks: m.summing.missing(), Started: m.started, Mended: m.mended,
		Apart: m.identity.HeldOut.Apart,
	}
	for _, address := range m.identity.Addresses {
		// One bad address must not cost the whole status, and so make this site look dead.
		if len(s.Addresses) < MaxAddresses && len(address) <= maxAddress && utf8.ValidString(address) {
			s.Addresses = append(s.Addresses, address)
		}
	}
	if m.self >= 0 {
		s.Signed = m.peers[m.self].signed
		m.peers[m.self].machines.note(now, &s)
	}
	m.effects.Status = m.seal(m.identity.Signing, m.header(kindStatus, m.key, m.head.Height, 0), s)
}

func (m *Machine) receiveStatus(now time.Time, h header, raw []byte) error {
	if h.Author == m.key && m.self < 0 {
		return nil
	}
	p, member := m.visitors[h.Author], m.memberWith(h.Author)
	if member >= 0 {
		p = &m.peers[member]
	} else if !slices.ContainsFunc(m.guests(), func(guest Member) bool { return guest.Signing == h.Author }) {
		return errors.New("author is no member")
	}
	body, _, err := m.open(h, raw)
	if err != nil {
		return err
	}
	s := body.(*status)
	if len(s.Addresses) > MaxAddresses || len(s.Signed) > maxSigned ||
		len(s.Lacks) > m.summing.maxSlices() || slices.ContainsFunc(s.Lacks, func(l lack) bool { return !m.isSlice(l.Slice) }) {
		return errors.New("malformed status")
	}
	if p == nil {
		p = new(peer)
		m.visitors[h.Author] = p
	}
	if p.machines.note(now, s); member == m.self && member >= 0 {
		return nil
	}
	// A member may restart with its clock set back, and must be heard before it counts as silent.
	if s.Stamp <= p.stamp && now.Sub(p.stamped) < m.config.DropoutAfter/2 {
		return errors.New("old status")
	}
	var signed []signedMotion
	for _, motion := range s.Signed {
		twice := slices.ContainsFunc(signed, func(other signedMotion) bool { return other.Motion == motion.Motion })
		if member >= 0 && s.Passed == m.passed && !twice &&
			(slices.Contains(p.signed, motion) || m.verify(h.Author, m.motionText(motion.Motion), motion.Signature)) {
			signed = append(signed, motion)
		}
	}
	*p = peer{
		heard: now, stamp: s.Stamp, stamped: now, height: h.Height, round: s.Round, idle: s.Weight == 0, apart: s.Apart, weight: s.Weight, mended: s.Mended,
		addresses: s.Addresses, signed: signed, lacks: s.Lacks, lacksAt: h.Height, machines: p.machines,
	}
	return nil
}

// wary reports whether a member with an incomplete store must still hold its
// votes, until repair has had time to bring back any that it sent before.
func (m *Machine) wary(now time.Time) bool {
	if !m.incomplete {
		return false
	}
	if m.warySince.IsZero() {
		heard, highest := 1, m.head.Height
		for member, p := range m.peers {
			if member != m.self && p.stamp != 0 {
				heard, highest = heard+1, max(highest, p.height)
			}
		}
		if heard < m.quorum() {
			return true
		}
		m.waryUpTo, m.warySince = max(highest, highest+1), now // it may have been a height ahead of them all
	}
	m.incomplete = m.head.Height <= m.waryUpTo
	settle := min(5*time.Second, 2*m.patience())
	return m.incomplete && (now.Sub(m.entered) < settle || now.Sub(m.warySince) < settle)
}
