package node

import (
	"crypto/ed25519"
	"fmt"
	"slices"
	"time"

	"consilium/aggregate"
	"consilium/gossip"
	"consilium/node/charter"
)

// relinkDelay lets the last votes on a motion leave before the network is reopened.
const relinkDelay = 500 * time.Millisecond

// links is who the open network lets in, and where it dials them.
type links struct {
	listen   []string
	admitted []aggregate.Key
	dialled  map[aggregate.Key][]string
	changed  time.Time // when admitted was found out of date
}

// admitted is who may connect: the members, and newcomers whose motion has a
// quorum. A newcomer itself knows today's members only from its invitation.
func (s *site) admitted(head aggregate.Head, peers []aggregate.Peer) (keys []aggregate.Key) {
	for _, p := range peers {
		keys = append(keys, p.Signing)
	}
	if member, _ := s.membership(head); !member {
		keys = append(keys, s.outsiders(head)...)
	}
	return s.withSelf(keys)
}

// outsiders are the contacts that were no members up to this head. They may have been admitted since.
func (s *site) outsiders(head aggregate.Head) (keys []aggregate.Key) {
	members, former := s.roll(head)
	for _, contact := range s.contacts.all() {
		if key := contact.SigningKey; !hasKey(members, key) && !hasKey(former, key) && key != s.self.SigningKey {
			keys = append(keys, key)
		}
	}
	return keys
}

// withSelf leaves out a key that starts as an earlier one does, since the network knows keys by their start.
func (s *site) withSelf(others []aggregate.Key) []aggregate.Key {
	keys := []aggregate.Key{s.self.SigningKey}
	for _, key := range others {
		if !slices.ContainsFunc(keys, func(other aggregate.Key) bool { return [8]byte(other[:]) == [8]byte(key[:]) }) {
			keys = append(keys, key)
		}
	}
	slices.SortFunc(keys, func(a, b aggregate.Key) int { return slices.Compare(a[:], b[:]) })
	return keys
}

func (s *site) networkConfig(admitted []aggregate.Key) gossip.Config {
	config := gossip.Config{Key: s.keys.identity().Signing, Federation: s.federation, MaxMessage: s.roundConfig(s.founding).MaxMessage()}
	for _, key := range admitted {
		config.Members = append(config.Members, ed25519.PublicKey(key[:]))
	}
	for _, m := range s.founding.Members {
		config.Chartered = append(config.Chartered, m.Addresses...)
	}
	return config
}

func (s *site) openNetwork(admitted []aggregate.Key, listen []string) (*gossip.Network, error) {
	config := s.networkConfig(admitted)
	config.Listen, config.Archive, config.Answer = listen, s.store, s.answer
	return gossip.Open(config)
}

// relink keeps the network in step with who is a member and where they say they are.
func (n *Node) relink(standing aggregate.Status) error {
	if err := n.readmit(n.admitted(standing.Head, standing.Peers)); err != nil {
		return err
	}
	n.network.Want(n.machine.Window())
	var heard []charter.Member
	for _, p := range standing.Peers {
		if !p.Heard || slices.Equal(p.Addresses, addressesIn(n.contacts.all(), p.Signing)) || charter.CheckAddresses(p.Addresses) != nil {
			continue
		}
		if dialable := n.network.Dialable(p.Addresses); len(dialable) > 0 {
			heard = append(heard, charter.MemberOf(p.Member, dialable))
		}
	}
	if err := n.contacts.note(heard...); err != nil {
		return fmt.Errorf("noting a member's address: %w; check that the disk has room", err)
	}
	for _, key := range n.links.admitted {
		if addresses := n.addresses(key); !slices.Equal(addresses, n.links.dialled[key]) {
			if err := n.network.Dial(key[:], addresses); err != nil {
				return fmt.Errorf("%s: %w", n.path(contactsFile), err)
			}
			n.links.dialled[key] = addresses
		}
	}
	return nil
}

// readmit reopens the network when the members change. That cuts off a removed
// site for certain, which a gater alone would not.
func (n *Node) readmit(admitted []aggregate.Key) (err error) {
	l := &n.links
	switch {
	case slices.Equal(admitted, l.admitted):
		l.changed = time.Time{}
		return nil
	case n.network == nil:
	case l.changed.IsZero():
		l.changed = time.Now()
		return nil
	case time.Since(l.changed) < relinkDelay:
		return nil
	default:
		l.listen = n.network.Addrs()
		err, traffic := n.network.Close(), n.network.Traffic()
		if err != nil {
			return err
		}
		n.earlier = gossip.Traffic{
			Sent: n.earlier.Sent + traffic.Sent, Received: n.earlier.Received + traffic.Received, Dropped: addCounts(n.earlier.Dropped, traffic.Dropped),
		}
	}
	network, err := n.openNetwork(admitted, l.listen)
	if err != nil {
		return err
	}
	n.network, *l = network, links{listen: l.listen, admitted: admitted, dialled: map[aggregate.Key][]string{}}
	return nil
}

// Card is this site's entry for a charter, with the addresses that it really listens on.
func (n *Node) Card() charter.Member {
	return charter.MemberOf(n.self.Keys(), n.view.Load().network.Addrs())
}

// Meet tells the node where a member is. It must come before Run.
func (n *Node) Meet(members ...charter.Member) error {
	if err := n.contacts.note(members...); err != nil {
		return err
	}
	return n.relink(n.view.Load().Status)
}
