package gossip

import (
	"crypto/sha256"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"
)

func TestEveryTransportCarriesEverySize(t *testing.T) {
	for name, addr := range map[string]string{
		"tcp": loopback, "quic": "/ip4/127.0.0.1/udp/0/quic-v1", "websocket": loopback + "/ws",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			a, b := openSite(t, 0, 2, listenOn(addr)), openSite(t, 1, 2, listenOn(addr))
			mesh(t, a, b)
			for i, size := range []int{1, chunkSize - 1, chunkSize, chunkSize + 1, 3 * chunkSize, maxMessage} {
				m := message(1, i, size)
				a.Publish(1, m) // not archived, so only the flood can bring it
				b.await(t, m)
			}
		})
	}
}

func TestBurstsArriveWhole(t *testing.T) {
	t.Parallel()
	const each = 400
	sites := openSites(t, 4)
	mesh(t, sites...)
	for i := range each * len(sites) {
		sites[i%len(sites)].publish(message(2, i, 200))
	}
	for _, s := range sites {
		eventually(t, "the burst", func() bool { return s.held(2) == each*len(sites) })
	}
}

// playRound has every site publish a contribution among small messages, and returns one site's bytes.
func playRound(t testing.TB, sites []*site, height uint64, contribution int) (published int) {
	t.Helper()
	sizes := []int{2000, contribution, 300, 200, 200, 1000}
	for i, size := range sizes {
		published += size
		for _, s := range sites {
			s.publish(message(height, i<<8|s.index, size))
		}
	}
	for _, s := range sites {
		eventually(t, "the round", func() bool { return s.held(height) == len(sizes)*len(sites) })
		s.Want(height-1, height+2)
	}
	return published
}

func TestEachByteArrivesAboutOnceOnAFullMesh(t *testing.T) {
	t.Parallel()
	sites := openSites(t, 5, func(c *Config) { c.RepairEvery = 0 })
	mesh(t, sites...)
	var due int64
	for i, size := range []int{100 << 10, 2 << 20, 100 << 10, 100 << 10} {
		due += int64(playRound(t, sites, uint64(i+1), size) * (len(sites) - 1))
	}
	for _, s := range sites {
		if got := s.Traffic(); got.Received < due || got.Received > due*13/10 || got.Sent > due*13/10 {
			t.Errorf("site %d: %+v, for %d bytes of messages each way", s.index, got, due)
		}
	}
}

func TestAnnouncementsAreNotPassedOnInAFullMesh(t *testing.T) {
	t.Parallel()
	sites := openSites(t, 4, noTimer)
	mesh(t, sites...)
	status := message(fleeting, 0, 20<<10)
	for want := 1; want <= 2; want++ { // the same bytes again are a new announcement
		sites[0].Announce(status)
		for _, s := range sites[1:] {
			eventually(t, "the announcement", func() bool { return s.count(status) == want })
		}
	}
	for _, s := range sites[1:] {
		if sent := s.Traffic().Sent; sent >= int64(len(status)) {
			t.Errorf("site %d sent %d bytes", s.index, sent)
		}
	}
}

func TestSparseGraphsNeedNoTimer(t *testing.T) {
	t.Run("ring", func(t *testing.T) {
		t.Parallel()
		sites := openSites(t, 6, noTimer)
		for i, s := range sites {
			s.dial(t, sites[(i+1)%len(sites)])
		}
		for _, s := range sites {
			s.awaitNeighbours(t, 2)
		}
		crossGraph(t, sites)
	})
	t.Run("star of sites that only dial out", func(t *testing.T) {
		t.Parallel()
		sites := []*site{openSite(t, 0, 4, noTimer)}
		for i := 1; i < 4; i++ {
			s := openSite(t, i, 4, noTimer, listenOn())
			s.dial(t, sites[0])
			s.awaitNeighbours(t, 1)
			if addrs := s.Addrs(); len(addrs) > 0 {
				t.Errorf("listening on %v", addrs)
			}
			sites = append(sites, s)
		}
		sites[0].awaitNeighbours(t, 3)
		crossGraph(t, sites)
	})
}

func crossGraph(t *testing.T, sites []*site) {
	playRound(t, sites, 1, 300<<10)
	status := message(fleeting, 0, 100)
	sites[1].Announce(status)
	for _, s := range sites {
		if s != sites[1] {
			s.await(t, status)
		}
	}
	playRound(t, sites, 2, 1000)
	for _, s := range sites {
		if got := s.count(status); got > 1 || s == sites[1] && got > 0 {
			t.Errorf("site %d got the announcement %d times", s.index, got)
		}
	}
}

func TestARestartedMemberIsRedialled(t *testing.T) {
	t.Parallel()
	a, b := openSite(t, 0, 2), openSite(t, 1, 2)
	mesh(t, a, b)
	addrs := a.Addrs()
	for i := range 6 { // pubsub by itself gives up on a peer after four
		if err := a.Close(); err != nil {
			t.Fatal(err)
		}
		if closed := a.Addrs(); !slices.Equal(closed, addrs) {
			t.Fatalf("once closed, its addresses are %v and not %v", closed, addrs)
		}
		b.awaitNeighbours(t, 0)
		meanwhile := b.publish(message(1, i, 100))
		a = openSite(t, 0, 2, listenOn(addrs...))
		a.await(t, meanwhile)
		a.awaitNeighbours(t, 1)
		b.await(t, a.publish(message(2, i, 100)))
		b.awaitNeighbours(t, 1)
	}
}

func TestALinkThatPubsubForgetsIsRebuilt(t *testing.T) {
	t.Parallel()
	a, b := openSite(t, 0, 2), openSite(t, 1, 2)
	mesh(t, a, b)
	for _, c := range a.host.Network().Conns() {
		for _, s := range c.GetStreams() {
			if s.Protocol() == floodProtocol {
				_ = s.Reset()
			}
		}
	}
	seed := 0
	eventually(t, "floods in both directions", func() bool {
		seed++
		there, back := message(1, seed, 10), message(2, seed, 10)
		a.Publish(1, there)
		b.Publish(2, back)
		time.Sleep(200 * time.Millisecond)
		return b.held(1) > 0 && a.held(2) > 0
	})
}

func TestAStrangerGetsNothing(t *testing.T) {
	t.Parallel()
	everyTransport := listenOn(loopback, "/ip4/127.0.0.1/udp/0/quic-v1", loopback+"/ws")
	a, b := openSite(t, 0, 2, everyTransport), openSite(t, 1, 2, everyTransport)
	mesh(t, a, b)
	secret := a.publish(message(1, 0, 1000))
	for _, addr := range a.Addrs() {
		stranger := openSite(t, 2, 3, everyTransport) // it lists itself as a member
		refused := a.Traffic().Dropped[string(dropStranger)]
		if err := stranger.Dial(publicOf(0), []string{addr}); err != nil {
			t.Fatal(err)
		}
		eventually(t, "refusals", func() bool { return a.Traffic().Dropped[string(dropStranger)] >= refused+2 })
		if got := stranger.Traffic().Received; got != 0 || stranger.neighbours() != 0 {
			t.Errorf("over %s the stranger received %d bytes", addr, got)
		}
		if err := a.Dial(publicOf(2), stranger.Addrs()); err == nil {
			t.Error("a stranger could be dialled")
		}
		_ = stranger.Close()
	}
	b.await(t, secret)
}

func TestAnotherFederationGetsNothing(t *testing.T) {
	t.Parallel()
	a := openSite(t, 0, 2)
	b := openSite(t, 1, 2, func(c *Config) { c.Federation = sha256.Sum256([]byte("other")) })
	b.dial(t, a)
	m := a.publish(message(1, 0, 1000))
	eventually(t, "the link to be given up", func() bool {
		return a.Traffic().Dropped[string(dropStuckLink)]+b.Traffic().Dropped[string(dropStuckLink)] > 0
	})
	if b.count(m) > 0 || a.neighbours() > 0 {
		t.Error("the two federations are linked")
	}
}

func TestBadConfigurationsAreNamed(t *testing.T) {
	t.Parallel()
	running := openSite(t, 1, 2)
	for want, change := range map[string]func(*Config){
		"private key":     func(c *Config) { c.Key = c.Key[:32] },
		"public key":      func(c *Config) { c.Members[1] = c.Members[1][:5] },
		"not among":       func(c *Config) { c.Members = c.Members[1:] },
		"members 2 and 3": func(c *Config) { c.Members = append(c.Members, c.Members[1]) },
		"message limit":   func(c *Config) { c.MaxMessage = 0 },
		"archive":         func(c *Config) { c.Archive = nil },
		"repair interval": func(c *Config) { c.RepairEvery = -1 },
		"not a multiaddr": listenOn("127.0.0.1:4001"),
		"already in use":  listenOn(loopback, running.Addrs()[0]),
		"is unavailable":  listenOn("/ip4/127.0.0.1/udp/0"),
	} {
		c := configOf(0, 2)
		change(&c)
		if _, err := Open(c); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
	if err := running.Dial(publicOf(0), []string{"localhost"}); err == nil {
		t.Error("an address that is no multiaddr was taken")
	}
}

// This test is not parallel, because it counts the process's goroutines.
func TestCloseLeavesNoGoroutine(t *testing.T) {
	before := runtime.NumGoroutine()
	sites := openSites(t, 3, listenOn(loopback, "/ip4/127.0.0.1/udp/0/quic-v1", loopback+"/ws"))
	mesh(t, sites...)
	for _, s := range sites {
		s.publish(message(1, s.index, 2<<20))
		s.Announce(message(fleeting, s.index, 10))
	}
	for _, s := range sites {
		if err := s.Close(); err != nil {
			t.Fatal(err)
		}
		s.publish(message(2, 0, 10))
		if got := s.neighbours(); got != 0 {
			t.Errorf("%d neighbours after Close", got)
		}
	}
	eventually(t, "the goroutines to end", func() bool { return runtime.NumGoroutine() <= before })
}
