package node

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"consilium/aggregate"
	"consilium/node/admin"
	"consilium/node/internal/home"
)

// The charter of these sites has no address, so loopback is not open to what they announce.
func TestAnnouncedLoopbackAddressIsNotTaken(t *testing.T) {
	t.Parallel()
	service := must(net.Listen("tcp", "127.0.0.1:0"))
	defer func() { check(t, service.Close()) }()
	announced := fmt.Sprint("/ip4/127.0.0.1/tcp/", service.Addr().(*net.TCPAddr).Port)
	f := newFederation(t, 3, "rounds=1")
	a, b := f.sites[0], f.sites[1]
	path := filepath.Join(b.dir, home.SiteFile)
	check(t, os.WriteFile(path, []byte(strings.Replace(string(must(os.ReadFile(path))), "announce = []", "announce = ['"+announced+"']", 1)), 0o600))
	f.start(f.sites...)
	await(t, "b's announcement", []*testSite{a}, func(admin.Status) bool {
		return slices.ContainsFunc(a.view.Load().Peers, func(p aggregate.Peer) bool { return slices.Contains(p.Addresses, announced) })
	})
	if got := a.site.Addresses(b.card.SigningKey); slices.Contains(got, announced) || len(got) == 0 {
		t.Errorf("a dials b at %v", got)
	}
}
