package aggregate

import (
	"cmp"
	"time"

	"consilium/aggregate/internal/agree"
)

// Status is a copy of what a site knows at one moment.
type Status struct {
	Head Head
	// Phase is one of: ended, joining, catching up, done, no quorum, paused, fetching,
	// revealing, training, scoring, collecting, summing, too few sites, agreeing.
	Phase   string
	Awaited []string // the members that the phase waits for
	Peers   []Peer   // the members in order, then newcomers that may connect
	Motions []Pending
	// Incomplete is Saved.Incomplete, for as long as it matters.
	Incomplete bool
}

// Peer is what a site last said of itself.
type Peer struct {
	Member
	Guest     bool
	Heard     bool // it has sent a status since this Machine was made
	Silent    bool
	Height    uint64
	Round     int
	Trains    bool
	Addresses []string
	// Size is its training set's as it declares it, and Weight what that counts for.
	Size, Weight uint32
	// Overdue says that it has missed several heartbeats. The protocol waits on until it is Silent.
	Overdue bool
	// Doubled says that its key is in use at two machines.
	Doubled bool
}

// Pending is a motion that has signatures and has not passed.
type Pending struct {
	Motion  Motion
	Signers []string
}

// Status describes this site and what it waits for.
func (m *Machine) Status(now time.Time) Status {
	s := Status{Head: m.head, Incomplete: m.incomplete}
	describe := func(member Member, p *peer) Peer {
		return Peer{
			Member: member, Heard: p.stamp != 0, Silent: m.quiet(now, p), Overdue: m.overdue(now, p),
			Height: p.height, Round: p.round, Trains: !p.idle, Addresses: p.addresses, Size: p.weight, Doubled: m.doubled(now, p),
		}
	}
	for i, member := range m.members {
		p := &m.peers[i]
		if i == m.self {
			p = &peer{heard: now, stamp: 1, height: m.head.Height, round: m.head.Round, idle: p.idle, weight: p.weight, addresses: m.identity.Addresses, machines: p.machines}
		}
		s.Peers = append(s.Peers, describe(member, p))
	}
	m.weighPeers(s.Peers)
	for _, member := range m.guests() {
		guest := describe(member, cmp.Or(m.visitors[member.Signing], new(peer)))
		guest.Guest = true
		s.Peers = append(s.Peers, guest)
	}
	for _, c := range m.motions() {
		s.Motions = append(s.Motions, Pending{c.Motion, m.signerNames(c.Signers)})
	}
	s.Phase, s.Awaited = m.phase(now, s.Peers[:len(m.members)])
	return s
}

// weighPeers gives the cohort's own figures for its sites. The others get what they would count for if all trained.
func (m *Machine) weighPeers(peers []Peer) {
	var sizes []uint32
	for _, o := range m.cohort.offers {
		peers[o.author].Size = o.body.(*offer).Weight
	}
	for _, p := range peers {
		if p.Size > 0 {
			sizes = append(sizes, p.Size)
		}
	}
	weights := boundWeights(sizes, m.config.MinSites)
	for member, p := range peers {
		if p.Size > 0 {
			peers[member].Weight, weights = weights[0], weights[1:]
		}
	}
	for place, o := range m.cohort.offers {
		peers[o.author].Weight = m.cohort.weights[place]
	}
}

func (c validatorSet) signerNames(signers []endorsement) (names []string) {
	for _, signer := range signers {
		names = append(names, c.members[signer.Member].Name)
	}
	return names
}

func (m *Machine) phase(now time.Time, peers []Peer) (phase string, waitsFor []string) {
	those := func(test func(member int) bool) (names []string) {
		for member, p := range peers {
			if test(member) {
				names = append(names, p.Name)
			}
		}
		return names
	}
	without := func(k kind, view int) []string {
		return those(func(member int) bool { return len(m.current().slots[slot{k, member, uint16(view)}]) == 0 })
	}
	inReach := m.head.Height + 1
	if m.head.Unapplied {
		inReach = m.head.Height
	}
	ahead := those(func(member int) bool { return !peers[member].Silent && peers[member].Height > inReach })
	absent := those(func(member int) bool { return peers[member].Silent || !peers[member].Heard })
	switch {
	case m.head.Ended():
		return "ended", nil
	case len(ahead) > len(peers)-m.quorum():
		return "catching up", ahead
	case m.self < 0:
		return "joining", absent
	case m.head.Stage == Done && m.due == nil:
		return "done", nil
	case len(peers)-len(absent) < m.quorum():
		return "no quorum", absent
	case m.head.Resting() && m.due == nil:
		return "paused", nil
	case m.decision != nil && !m.holdsAll(&m.decision.Record), m.decision != nil && m.decision.Record.rollsBack(), m.needs != nil:
		return "fetching", nil
	case m.decision != nil:
		return "revealing", without(m.summing.sharesKind(), 0)
	case m.expects(m.head.Height) && m.head.Stage == Closing:
		return "scoring", nil
	case m.expects(m.head.Height):
		return "training", nil
	case m.closed(now) || m.head.Unapplied:
		view := m.agreement.View()
		if proposer := agree.Proposer(len(peers), m.head.Height, view); len(m.current().slots[slot{kindProposal, proposer, uint16(view)}]) == 0 {
			return "agreeing", []string{peers[proposer].Name}
		}
		return "agreeing", without(kindPrecommit, view)
	case m.gathered(now):
		awaited := m.summing.awaited(now)
		return "summing", those(func(member int) bool { return awaited[member] })
	}
	if owing := those(func(member int) bool { return m.awaits(now, member) }); len(owing) > 0 || len(m.cohort.offers) > 0 {
		return "collecting", owing
	}
	return "too few sites", those(func(member int) bool {
		return peers[member].Trains && (peers[member].Silent || len(m.current().from(kindOffer, member)) == 0)
	})
}
