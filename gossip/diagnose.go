package gossip

import (
	"crypto/ed25519"
	"errors"
	"net"
	"slices"
	"strings"

	"github.com/libp2p/go-libp2p/core/network"
	"github.com/libp2p/go-libp2p/core/sec"
	"github.com/libp2p/go-libp2p/p2p/net/swarm"
	ma "github.com/multiformats/go-multiaddr"

	"consilium/gossip/proxy"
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
		return false, n.explainDial(m)
	case m.dials > 2:
		return false, "it answers and then hangs up; its charter may not name this site, or this site was removed or is not admitted yet"
	}
	return false, "it has not answered yet; if this lasts, a firewall drops the packets or its node is frozen"
}

// Proxied reports whether a connection to a member goes through this host's proxy.
func (n *Network) Proxied(member ed25519.PublicKey) bool {
	id, _ := peerID(member) // a key of the wrong length has no connection
	return slices.ContainsFunc(n.host.Network().ConnsToPeer(id), func(c network.Conn) bool { return isTunnelled(c.RemoteMultiaddr()) })
}

// explainDial tells of both ways, since either may be the one that is meant to work.
func (n *Network) explainDial(m *member) string {
	direct, tunnelled := swarm.DialError{Cause: swarm.ErrNoGoodAddresses}, ""
	all, ok := errors.AsType[*swarm.DialError](m.dialErr)
	if !ok || n.config.Proxy == nil {
		problem := explain(m.dialErr)
		if n.config.Proxy == nil && slices.Contains([]string{noName, noRoute, noAnswer}, problem) {
			problem += ". Behind a proxy, set HTTPS_PROXY for the node"
		}
		return problem
	}
	for _, failed := range all.DialErrors {
		refusal, refused := errors.AsType[*proxy.Error](failed.Cause)
		_, name := hostOf(failed.Address)
		switch barred := errors.Is(failed.Cause, swarm.ErrGaterDisallowedConnection); {
		case !isTunnelled(failed.Address):
			if direct.DialErrors = append(direct.DialErrors, failed); !barred {
				direct.Cause = nil
			}
		case refused:
			tunnelled = refusal.Error()
		case barred && name != "" && tunnelled == "":
			tunnelled = "the proxy is not asked for " + name + ", as no admin here gave that name; add the address to the member's in charter.toml, or join a new invitation"
		case !barred && !errors.Is(failed.Cause, swarm.ErrNoTransport):
			tunnelled = "through the proxy " + n.config.Proxy.String() + ", " + explain(failed.Cause)
		}
	}
	switch {
	case tunnelled == "" && !slices.ContainsFunc(m.addresses(), func(addr ma.Multiaddr) bool { return has(addr, ma.P_TCP) }):
		return explain(&direct) + ". No proxy carries QUIC, so the member may need a TCP address too"
	case tunnelled == "":
		return explain(&direct)
	case len(direct.DialErrors) == 0:
		return tunnelled
	}
	return tunnelled + ". Without the proxy, " + explain(&direct)
}

// These are what a site behind a proxy meets when it dials directly.
const (
	noName   = "its DNS name does not resolve; check the name, and this machine's DNS"
	noRoute  = "there is no route to its address; check the network, and the firewall's outbound rules"
	noAnswer = "its address does not answer; a firewall drops the packets, or its machine is down or frozen"
)

// explain reads the error's text where the systems' error numbers differ.
func explain(err error) string {
	text := strings.ToLower(err.Error())
	has := func(parts ...string) bool {
		return slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(text, part) })
	}
	_, wrongKey := errors.AsType[sec.ErrPeerIDMismatch](err)
	_, unresolved := errors.AsType[*net.DNSError](err)
	switch {
	case wrongKey || has("peer id mismatch"):
		return "another key answers at its address; check the address, or ask for its current card"
	case errors.Is(err, swarm.ErrGaterDisallowedConnection) && has("no good addresses"):
		return "its address is not dialled, as it points to a link-local one, or to a private or loopback one and the charter has none of that kind; it must announce another"
	case unresolved || has("no good addresses", "no addresses"):
		return noName
	case has("x509"):
		return "the certificate at its /wss address is not trusted; check its name and dates, and that this machine trusts any proxy that inspects TLS"
	case has("refused"):
		return "nothing listens at its address; check that its node runs, and its port"
	case has("unreachable", "no route", "not permitted"):
		return noRoute
	case has("timeout", "deadline", "timed out"):
		return noAnswer
	}
	return "what answers at its address breaks off the handshake; check the port, any proxy on the way, and that its charter names this site"
}
