package node

import (
	"crypto/ed25519"
	"fmt"
	"slices"
	"time"

	"consilium/aggregate"
	"consilium/gossip"
	"consilium/node/charter"
	"consilium/node/internal/home"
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
func admitted(s *home.Site, head aggregate.Head, peers []aggregate.Peer) (keys []aggregate.Key) {
	for _, p := range peers {
		keys = append(keys, p.Signing)
	}
	if member, _ := s.Membership(head); !member {
		keys = append(keys, outsiders(s, head)...)
	}
	return withSelf(s, keys)
}

// outsiders are the contacts that were no members up to this head. They may have been admitted since.
func outsiders(s *home.Site, head aggregate.Head) (keys []aggregate.Key) {
	members, former := s.Roll(head)
	for _, contact := range s.Contacts.All() {
		if key := contact.SigningKey; !home.HasKey(members, key) && !home.HasKey(former, key) && key != s.Home.Self.SigningKey {
			keys = append(keys, key)
		}
	}
	return keys
}

// withSelf leaves out a key that starts as an earlier one does, since the network knows keys by their start.
func withSelf(s *home.Site, others []aggregate.Key) []aggregate.Key {
	keys := []aggregate.Key{s.Home.Self.SigningKey}
	for _, key := range others {
		if !slices.ContainsFunc(keys, func(other aggregate.Key) bool { return [8]byte(other[:]) == [8]byte(key[:]) }) {
			keys = append(keys, key)
		}
	}
	slices.SortFunc(keys, func(a, b aggregate.Key) int { return slices.Compare(a[:], b[:]) })
	return keys
}

func networkConfig(s *home.Site, admitted []aggregate.Key) gossip.Config {
	config := gossip.Config{Key: s.Home.Identity().Signing, Federation: s.Federation, MaxMessage: roundConfig(s, s.Home.Founding).MaxMessage()}
	for _, key := range admitted {
		config.Members = append(config.Members, ed25519.PublicKey(key[:]))
	}
	for _, m := range s.Home.Founding.Members {
		config.Chartered = append(config.Chartered, m.Addresses...)
	}
	return config
}

func openNetwork(s *home.Site, admitted []aggregate.Key, listen []string) (*gossip.Network, error) {
	config := networkConfig(s, admitted)
	config.Listen, config.Archive, config.Answer = listen, s.Store, func(q []byte) []byte { return answerQuestion(s, q) }
	return gossip.Open(config)
}

// relink keeps the network in step with who is a member and where they say they are.
func (n *Node) relink(status aggregate.Status) error {
	if err := n.readmit(admitted(n.site, status.Head, status.Peers)); err != nil {
		return err
	}
	n.live.network.Want(n.machine.Window())
	var heard []charter.Member
	for _, p := range status.Peers {
		if !p.Heard || slices.Equal(p.Addresses, n.site.Contacts.Addresses(p.Signing)) || charter.CheckAddresses(p.Addresses) != nil {
			continue
		}
		if dialable := n.live.network.Dialable(p.Addresses); len(dialable) > 0 {
			heard = append(heard, charter.MemberOf(p.Member, dialable))
		}
	}
	if err := n.site.Contacts.Note(heard...); err != nil {
		return fmt.Errorf("noting a member's address: %w; check that the disk has room", err)
	}
	for _, key := range n.links.admitted {
		if addresses := n.site.Addresses(key); !slices.Equal(addresses, n.links.dialled[key]) {
			if err := n.live.network.Dial(key[:], addresses); err != nil {
				return fmt.Errorf("%s: %w", n.home.Path(home.ContactsFile), err)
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
	case n.live.network == nil:
	case l.changed.IsZero():
		l.changed = time.Now()
		return nil
	case time.Since(l.changed) < relinkDelay:
		return nil
	default:
		l.listen = n.live.network.Addrs()
		err, traffic := n.live.network.Close(), n.live.network.Traffic()
		if err != nil {
			return err
		}
		n.live.earlier = gossip.Traffic{
			Sent: n.live.earlier.Sent + traffic.Sent, Received: n.live.earlier.Received + traffic.Received, Dropped: addCounts(n.live.earlier.Dropped, traffic.Dropped),
		}
	}
	network, err := openNetwork(n.site, admitted, l.listen)
	if err != nil {
		return err
	}
	n.live.network, *l = network, links{listen: l.listen, admitted: admitted, dialled: map[aggregate.Key][]string{}}
	return nil
}

// Card is this site's entry for a charter, with the addresses that it really listens on.
func (n *Node) Card() charter.Member {
	return charter.MemberOf(n.home.Self.Keys(), n.view.Load().network.Addrs())
}

// Meet tells the node where a member is. It must come before Run.
func (n *Node) Meet(members ...charter.Member) error {
	if err := n.site.Contacts.Note(members...); err != nil {
		return err
	}
	return n.relink(n.view.Load().Status)
}
