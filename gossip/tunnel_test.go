package gossip

import (
	"crypto/tls"
	"crypto/x509"
	"net"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"testing"

	ma "github.com/multiformats/go-multiaddr"

	"consilium/gossip/proxy"
	"consilium/gossip/proxy/proxytest"
)

// startProxy knows the name in httptest's certificate, as loopback.
func startProxy(t *testing.T) *proxytest.Server {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	return proxytest.Start(t, listener, map[string]string{"example.com": "127.0.0.1", "intranet.test": "127.0.0.1"}, net.Dial)
}

// behind gives a site a proxy and no DNS.
func behind(address string, chartered ...string) func(*Config) {
	return func(c *Config) {
		c.Proxy, _ = proxy.New(address, "")
		c.Listen, c.Chartered, c.resolver = nil, chartered, phoneBook{}
	}
}

func (s *site) named(name string) string {
	return strings.Replace(s.Addrs()[0], "/ip4/127.0.0.1", "/dns4/"+name, 1)
}

func TestASiteWithNoDNSGoesThroughItsProxy(t *testing.T) {
	overTCP, overWS, overWSS := openSite(t, 1, 4), openSite(t, 2, 4, listenOn(loopback+"/ws")), openSite(t, 3, 4, listenOn(loopback+"/ws"))
	front := httptest.NewTLSServer(httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: "127.0.0.1:" + ma.StringCast(overWSS.Addrs()[0])[1].Value()}))
	t.Cleanup(front.Close)
	roots := x509.NewCertPool()
	roots.AddCert(front.Certificate())
	_, port, _ := net.SplitHostPort(front.Listener.Addr().String())

	addrs := []string{overTCP.named("example.com"), overWS.named("example.com"), "/dns4/example.com/tcp/" + port + "/wss"}
	inside := openSite(t, 0, 4, behind(startProxy(t).URL, addrs...), func(c *Config) { c.tls = &tls.Config{RootCAs: roots} })
	for i, addr := range addrs {
		if err := inside.Dial(publicOf(i+1), []string{addr}); err != nil {
			t.Fatal(err)
		}
	}
	inside.awaitNeighbours(t, 3)
	out := inside.publish(message(0, 0, 1<<20))
	for _, s := range []*site{overTCP, overWS, overWSS} {
		s.await(t, out)
		inside.await(t, s.publish(message(0, s.index, 1<<20)))
		if !inside.Proxied(publicOf(s.index)) || s.Proxied(publicOf(0)) {
			t.Errorf("site %d is wrong about the proxy", s.index)
		}
	}
}

func TestAProxyThatIsOnlyForTheWebIsPassedBy(t *testing.T) {
	other := openSite(t, 1, 2)
	addr := other.named("north.test")
	inside := openSite(t, 0, 2, behind(startProxy(t).URL, addr), func(c *Config) {
		c.resolver = phoneBook{ips: map[string]string{"north.test": "/ip4/127.0.0.1"}}
	})
	if err := inside.Dial(publicOf(1), []string{addr}); err != nil {
		t.Fatal(err)
	}
	if inside.awaitNeighbours(t, 1); inside.Proxied(publicOf(1)) {
		t.Error("the link is through the proxy")
	}
}

func TestWhyTheProxyGaveNoLink(t *testing.T) {
	other := openSite(t, 1, 2)
	for _, c := range []struct{ name, password, want string }{
		{"example.com", "not-sesame", "wants another user and password"},
		{"north.test", proxytest.Password, "forbids a tunnel to north.test"},
		{"intranet.test", proxytest.Password, "no admin here gave that name"},
	} {
		server := startProxy(t)
		inside := openSite(t, 0, 2, behind(strings.Replace(server.URL, proxytest.Password, c.password, 1), other.named("example.com"), other.named("north.test")))
		if err := inside.Dial(publicOf(1), []string{other.named(c.name)}); err != nil {
			t.Fatal(err)
		}
		eventually(t, c.want, func() bool {
			linked, problem := inside.Link(publicOf(1))
			if linked || strings.Contains(problem, "sesame") {
				t.Fatalf("%s is linked (%v), or the password shows: %s", c.name, linked, problem)
			}
			return strings.Contains(problem, c.want)
		})
		if c.name == "intranet.test" && len(server.Asked()) > 0 {
			t.Errorf("the proxy was asked for %v", server.Asked())
		}
	}
}

// This test only judges addresses.
func TestWhatAProxyMayBeAskedFor(t *testing.T) {
	const far, near, link = "/ip4/192.0.2.9", "/ip4/10.0.0.9", "/ip4/169.254.0.9"
	c := Config{
		Chartered: []string{"/dns4/chartered.test/tcp/1", "/dns4/link.test/tcp/1"},
		resolver:  phoneBook{ips: map[string]string{"far.test": far, "near.test": near, "link.test": link, "card-near.test": near, "card-far.test": far}},
	}
	c.Proxy, _ = proxy.New("proxy.test:3128", "")
	want := map[string]string{
		far: "192.0.2.9:1", near: "", link: "", "/ip6/::ffff:10.0.0.9": "",
		"/dns4/Chartered.Test.": "chartered.test:1", "/dns4/link.test": "",
		"/dns4/far.test": "192.0.2.9:1", "/dns4/near.test": "", "/dns4/unknown.test": "",
	}
	for name, asked := range map[string]string{
		"card.test": "card.test:1", "card-far.test": "card-far.test:1", "card-near.test": "",
		"2130706433": "", "0x7f.0x1": "", "127.1": "", "a.localhost": "", "a@b.test": "", "a\r\nb.test": "",
	} {
		c.Given, want["/dns4/"+name] = append(c.Given, "/dns4/"+name+"/tcp/1"), asked
	}
	policy, err := newDialPolicy(c)
	if err != nil {
		t.Fatal(err)
	}
	for host, want := range want {
		addrs := []ma.Multiaddr{ma.StringCast(host + "/tcp/1/http")}
		if _, name := hostOf(addrs[0]); name != "" {
			addrs, _ = policy.ResolveDNSComponent(t.Context(), addrs[0], 1)
		}
		got := ""
		if i := slices.IndexFunc(addrs, func(addr ma.Multiaddr) bool { return policy.allows(addr, nil) }); i >= 0 {
			got, _ = covers(c.Proxy, addrs[i])
		}
		if got != want {
			t.Errorf("for %q the proxy is asked for %q; want %q", host, got, want)
		}
	}
}
