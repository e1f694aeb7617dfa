package gossip

import (
	"context"
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/libp2p/go-libp2p/core/network"
	"github.com/libp2p/go-libp2p/p2p/net/swarm"
	ma "github.com/multiformats/go-multiaddr"
	madns "github.com/multiformats/go-multiaddr-dns"

	"consilium/gossip/proxy"
)

// lookupPatience keeps a DNS that never answers from holding up the way through the proxy.
const lookupPatience = 2 * time.Second

// A dialPolicy keeps a member from pointing this host at its own machine or network. Private and
// loopback addresses are open to members only if one of the charter's is of that scope.
// It is the swarm's resolver too, and so learns the scopes of the charter's names.
type dialPolicy struct {
	network.MultiaddrDNSResolver
	proxy *proxy.Proxy
	names []string
	given []string // the names in an admin's other files
	ips   []netip.Addr
	open  sync.Map // has the scopes as keys
}

func newDialPolicy(c Config) (*dialPolicy, error) {
	p := &dialPolicy{MultiaddrDNSResolver: c.resolver, proxy: c.Proxy}
	if c.resolver == nil {
		p.MultiaddrDNSResolver = swarm.ResolverFromMaDNS{Resolver: madns.DefaultResolver}
	}
	for _, text := range c.Given {
		addr, _ := parseAddr(text) // Dial reports a bad one
		_, name := hostOf(addr)
		p.given = append(p.given, name)
	}
	p.open.Store(scopePublic, nil)
	for _, text := range c.Chartered {
		addr, err := parseAddr(text)
		if err != nil {
			return nil, err
		}
		if ip, name := hostOf(addr); ip.IsValid() {
			p.ips = append(p.ips, ip)
			p.learn(ip)
		} else {
			p.names = append(p.names, name)
		}
	}
	return p, nil
}

func (p *dialPolicy) learn(ip netip.Addr) {
	if scope := scopeOf(ip); scope != scopeLinkLocal {
		p.open.Store(scope, nil)
	}
}

// ResolveDNSComponent keeps a name that the proxy may resolve, unless this host can see that it points where it must not.
func (p *dialPolicy) ResolveDNSComponent(ctx context.Context, addr ma.Multiaddr, limit int) ([]ma.Multiaddr, error) {
	if _, covered := covers(p.proxy, addr); covered {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, lookupPatience)
		defer cancel()
	}
	resolved, err := p.MultiaddrDNSResolver.ResolveDNSComponent(ctx, addr, limit)
	if _, name := hostOf(addr); slices.Contains(p.names, name) {
		for _, addr := range resolved {
			ip, _ := hostOf(addr)
			p.learn(ip)
		}
	}
	barred := func(addr ma.Multiaddr) bool { return !p.allows(addr, nil) }
	if isTunnelled(addr) && (len(resolved) == 0 || p.leavesToProxy(addr) && !slices.ContainsFunc(resolved, barred)) {
		return []ma.Multiaddr{addr}, nil // for allows to judge
	}
	return resolved, err
}

// hostName leaves out what a proxy would read as an IP address, such as 2130706433 and 0x7f.1.
var hostName = regexp.MustCompile(`^([a-z0-9_-]+\.)*[a-z][a-z0-9-]*$`)

// leavesToProxy is true only of a name that an admin gave. Nobody here sees what the proxy
// resolves it to, so one that a member announces could be any machine of this site's network.
func (p *dialPolicy) leavesToProxy(addr ma.Multiaddr) bool {
	_, name := hostOf(addr)
	return isTunnelled(addr) && (slices.Contains(p.names, name) || slices.Contains(p.given, name)) &&
		hostName.MatchString(name) && !strings.HasSuffix("."+name, ".localhost")
}

// allows judges an address once it is resolved, so a name cannot change between the check and the dial.
// The caller vouches for the IP addresses in given, unless they are link-local.
func (p *dialPolicy) allows(addr ma.Multiaddr, given []ma.Multiaddr) bool {
	ip, name := hostOf(addr)
	if name != "" {
		return p.leavesToProxy(addr)
	}
	scope := scopeOf(ip)
	_, open := p.open.Load(scope)
	isGiven := slices.ContainsFunc(given, func(other ma.Multiaddr) bool { vouched, _ := hostOf(other); return vouched == ip })
	return open || slices.Contains(p.ips, ip) || isGiven && scope != scopeLinkLocal
}

// Dialable keeps those of a member's announced addresses that may be given to Dial. A DNS name is judged at each dial.
func (n *Network) Dialable(announced []string) []string {
	return slices.DeleteFunc(slices.Clone(announced), func(text string) bool {
		addr, err := parseAddr(text)
		_, name := hostOf(addr)
		return err != nil || name == "" && !n.policy.allows(addr, nil)
	})
}
