package gossip

import (
	"net/netip"
	"slices"
	"strings"

	ma "github.com/multiformats/go-multiaddr"
)

// A scope is how near to this machine an address points.
type scope int

const (
	scopePublic scope = iota
	scopePrivate
	scopeLoopback
	scopeLinkLocal // and all else at which no member would be, such as a cloud's metadata service
)

func prefixes(texts ...string) (all []netip.Prefix) {
	for _, text := range texts {
		all = append(all, netip.MustParsePrefix(text))
	}
	return all
}

var (
	// Beside those that netip knows: carrier NAT, benchmarks, site-local IPv6 and local NAT64.
	alsoPrivate = prefixes("100.64.0.0/10", "198.18.0.0/15", "fec0::/10", "64:ff9b:1::/48")
	// This network, protocol assignments, and the metadata services that are not link-local.
	alsoLinkLocal = prefixes("0.0.0.0/8", "192.0.0.0/24", "100.100.100.200/32", "168.63.129.16/32", "fd00:ec2::/32")
	// An IPv4 address ends these: the compatible form, the translated form and NAT64.
	endInIPv4 = prefixes("::/96", "::ffff:0:0:0/96", "64:ff9b::/96")
	sixToFour = netip.MustParsePrefix("2002::/16")
)

func scopeOf(ip netip.Addr) scope {
	ip = ip.Unmap()
	within := func(prefixes []netip.Prefix) bool {
		return slices.ContainsFunc(prefixes, func(p netip.Prefix) bool { return p.Contains(ip) })
	}
	switch raw := ip.As16(); {
	case ip.IsLoopback():
		return scopeLoopback
	case !ip.IsGlobalUnicast() || within(alsoLinkLocal):
		return scopeLinkLocal
	case ip.IsPrivate() || within(alsoPrivate):
		return scopePrivate
	case within(endInIPv4):
		return scopeOf(netip.AddrFrom4([4]byte(raw[12:])))
	case sixToFour.Contains(ip):
		return scopeOf(netip.AddrFrom4([4]byte(raw[2:6])))
	}
	return scopePublic
}

// hostOf gives the IP address or the DNS name with which addr starts. It may have neither.
func hostOf(addr ma.Multiaddr) (ip netip.Addr, name string) {
	if len(addr) == 0 {
		return ip, ""
	}
	switch first := &addr[0]; first.Code() {
	case ma.P_IP4, ma.P_IP6:
		ip, _ = netip.AddrFromSlice(first.RawValue())
	case ma.P_DNS, ma.P_DNS4, ma.P_DNS6:
		name = strings.ToLower(strings.TrimSuffix(first.Value(), "."))
	}
	return ip.Unmap(), name
}
