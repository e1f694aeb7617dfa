package node

import (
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

// relink keeps the network in step with who is a member and where they say they are.
func (n *Node) relink(status aggregate.Status) error {
	if err := n.readmit(n.neighbours.Admitted(status.Head, status.Peers)); err != nil {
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
	if err := n.site.Contacts.Hear(heard...); err != nil {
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
	network, err := n.neighbours.Open(admitted, l.listen)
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
