package gossip

import (
	"crypto/ed25519"
	"errors"
	"net"
	"slices"
	"strings"

	"github.com/libp2p/go-libp2p/core/sec"
	"github.com/libp2p/go-libp2p/p2p/net/swarm"
)

// PeerID is a member's libp2p peer id.
func PeerID(member ed25519.PublicKey) string {
	id, _ := peerID(member) // a key of the wrong length has the empty id
	return id.String()
}

// Link reports whether a member is a neighbour, and if it is not, the likely
// cause and what to do about it.
func (n *Network) Link(member ed25519.PublicKey) (linked bool, problem string) {
	id, _ := peerID(member)
	m := n.members[id]
	if m == nil {
		return false, "it is no other member"
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	switch {
	case m.isNeighbour():
		return true, ""
	case !m.unlinked.IsZero() && m.stuck > 0:
		return false, "it connects, but not to this federation or study; compare the federation's hash in 'consilium status' at both sites"
	case len(m.addresses()) == 0:
		return false, "it has no address, so it must dial this site or another member; check that its node runs"
	case m.dialErr != nil:
		return false, explain(m.dialErr)
	case m.dials > 2:
		return false, "it answers and then hangs up; its charter may not name this site, or this site was removed or is not admitted yet"
	}
	return false, "it has not answered yet; if this lasts, a firewall drops the packets or its node is frozen"
}

// explain reads the error's text where the systems' error numbers differ.
func explain(err error) string {
	text := strings.ToLower(err.Error())
	has := func(parts ...string) bool {
		return slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(text, part) })
	}
	_, wrongKey := errors.AsType[sec.ErrPeerIDMismatch](err)
	_, noName := errors.AsType[*net.DNSError](err)
	switch {
	case wrongKey || has("peer id mismatch"):
		return "another key answers at its address; check the address, or ask for its current card"
	case errors.Is(err, swarm.ErrGaterDisallowedConnection) && has("no good addresses"):
		return "its address is not dialled, as it points to a link-local one, or to a private or loopback one and the charter has none of that kind; it must announce another"
	case noName || has("no good addresses", "no addresses"):
		return "its DNS name does not resolve; check the name, and this machine's DNS"
	case has("refused"):
		return "nothing listens at its address; check that its node runs, and its port"
	case has("unreachable", "no route", "not permitted"):
		return "there is no route to its address; check the network, and the firewall's outbound rules"
	case has("timeout", "deadline", "timed out"):
		return "its address does not answer; a firewall drops the packets, or its machine is down or frozen"
	}
	return "what answers at its address breaks off the handshake; check the port, any proxy on the way, and that its charter names this site"
}
