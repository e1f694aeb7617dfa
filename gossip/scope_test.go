package gossip

import (
	"context"
	"net"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/libp2p/go-libp2p/core/network"
	ma "github.com/multiformats/go-multiaddr"
)

// These tests only judge addresses. The one that dials has a listener of its own, on loopback.

func TestScopes(t *testing.T) {
	for want, ips := range map[scope]string{
		scopePublic:   "192.0.2.1 2001:db8::1 ::ffff:192.0.2.1 64:ff9b::192.0.2.1 172.32.0.1",
		scopePrivate:  "10.0.0.1 172.16.0.1 192.168.1.1 100.64.0.1 fd12::1 fec0::1 ::ffff:10.0.0.1 64:ff9b::10.0.0.1 2002:a00:1::1",
		scopeLoopback: "127.0.0.1 127.9.9.9 ::1 ::ffff:127.0.0.1 ::127.0.0.1",
		scopeLinkLocal: "169.254.169.254 fe80::1 ::ffff:169.254.169.254 64:ff9b::169.254.169.254 2002:a9fe:a9fe:: fd00:ec2::254 100.100.100.200 " +
			"0.0.0.0 0.1.2.3 :: ::ffff:0.0.0.0 224.0.0.1 ff02::1 255.255.255.255",
	} {
		for ip := range strings.FieldsSeq(ips) {
			if got := scopeOf(netip.MustParseAddr(ip)); got != want {
				t.Errorf("%s has scope %d, want %d", ip, got, want)
			}
		}
	}
}

// phoneBook resolves names with no DNS.
type phoneBook struct {
	network.MultiaddrDNSResolver
	ips map[string]string
}

func (b phoneBook) ResolveDNSComponent(_ context.Context, addr ma.Multiaddr, _ int) ([]ma.Multiaddr, error) {
	_, name := hostOf(addr)
	if b.ips[name] == "" {
		return nil, &net.DNSError{Name: name, IsNotFound: true}
	}
	return []ma.Multiaddr{ma.StringCast(b.ips[name]).Encapsulate(addr[1:])}, nil
}

func TestCharterDecidesWhichScopesAreDialled(t *testing.T) {
	const far, near, own, link = "/ip4/192.0.2.9", "/ip6/::ffff:10.0.0.9", "/ip4/127.0.0.9", "/ip4/169.254.0.9"
	book := phoneBook{ips: map[string]string{"far.example": far, "near.example": near, "own.example": own, "link.example": link}}
	for chartered, want := range map[string][]string{
		"/ip4/192.0.2.1": {far}, "/ip4/192.168.0.1": {far, near}, "/ip6/::1": {far, own}, "/ip4/169.254.0.1": {far}, link: {far, link},
		"/dns4/far.example": {far}, "/dns4/Near.Example.": {far, near}, "/dns/own.example": {far, own}, "/dns4/link.example": {far},
	} {
		policy, err := newDialPolicy(Config{Chartered: []string{chartered + "/tcp/1"}, resolver: book})
		if err != nil {
			t.Fatal(err)
		}
		for name := range book.ips { // as the swarm would, for the charter's names and the announced ones alike
			_, _ = policy.ResolveDNSComponent(t.Context(), ma.StringCast("/dns4/"+name+"/tcp/2"), 1)
		}
		n := &Network{policy: policy}
		if got := n.Dialable([]string{far, near, own, link, "/unix/socket", "/dnsaddr/far.example", "no address"}); !slices.Equal(got, want) {
			t.Errorf("with %s in the charter, %v may be dialled; want %v", chartered, got, want)
		}
	}
	policy, _ := newDialPolicy(Config{resolver: book})
	given := []ma.Multiaddr{ma.StringCast(near), ma.StringCast(link)}
	if !policy.allows(given[0], given) || policy.allows(given[1], given) || policy.allows(ma.StringCast("/ip4/10.0.0.8"), given) {
		t.Error("an address from an admin's file must open itself alone, and never a link-local one")
	}
}

func TestNameIsJudgedByWhereItPoints(t *testing.T) {
	for _, chartered := range [][]string{{"/ip4/127.0.0.1/tcp/1"}, nil} {
		a, b := openSite(t, 0, 2, func(c *Config) { c.Chartered = chartered }), openSite(t, 1, 2)
		_, port, _ := strings.Cut(b.Addrs()[0], "/tcp/")
		if err := a.Dial(publicOf(1), []string{"/dns4/localhost/tcp/" + port}); err != nil {
			t.Fatal(err)
		}
		eventually(t, "the dial's outcome", func() bool {
			linked, problem := a.Link(publicOf(1))
			if linked && chartered == nil {
				t.Fatal("a name was followed to loopback")
			}
			return linked || chartered == nil && strings.Contains(problem, "is not dialled")
		})
	}
}
