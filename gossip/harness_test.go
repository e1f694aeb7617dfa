package gossip

import (
	"crypto/ed25519"
	"crypto/sha256"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"
)

const (
	loopback   = "/ip4/127.0.0.1/tcp/0"
	maxMessage = 8 << 20
)

// noise returns bytes that differ for each seed.
func noise(seed, size int) []byte {
	b := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{byte(seed), byte(seed >> 8), byte(seed >> 16)}).Read(b)
	return b
}

// message returns a message whose first byte is its height. Height 255 marks an announcement.
func message(height uint64, seed, size int) []byte {
	return append([]byte{byte(height)}, noise(seed, size-1)...)
}

const fleeting = 255

func keyOf(i int) ed25519.PrivateKey   { return ed25519.NewKeyFromSeed(noise(i, ed25519.SeedSize)) }
func publicOf(i int) ed25519.PublicKey { return keyOf(i).Public().(ed25519.PublicKey) }

// A site stands in for a node: it archives what arrives, and counts the arrivals.
type site struct {
	*Network
	index int

	mu       sync.Mutex
	archive  map[uint64]map[ID][]byte
	arrivals map[ID]int
	refusing bool
	serve    func([]byte) []byte // changes what the archive hands out
}

func (s *site) MessageIDs(height uint64) ([]ID, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Keys(s.archive[height])), nil
}

func (s *site) Message(height uint64, id ID) ([]byte, error) {
	s.mu.Lock()
	m, serve := s.archive[height][id], s.serve
	s.mu.Unlock()
	if serve != nil {
		return serve(m), nil
	}
	return m, nil
}

func (s *site) keep(m []byte) []byte {
	id, height := sha256.Sum256(m), uint64(m[0])
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.archive[height] == nil {
		s.archive[height] = map[ID][]byte{}
	}
	s.archive[height][id] = m
	return m
}

func (s *site) publish(m []byte) []byte {
	s.Publish(uint64(m[0]), s.keep(m))
	return m
}

func (s *site) count(m []byte) int {
	id := sha256.Sum256(m)
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.arrivals[id]
}

func (s *site) held(height uint64) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.archive[height])
}

func (s *site) set(change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change()
}

func (s *site) read() {
	for {
		select {
		case <-s.ctx.Done():
			return
		case m := <-s.Inbox():
			id, refusing := sha256.Sum256(m), false
			s.set(func() { s.arrivals[id]++; refusing = s.refusing })
			if !refusing && m[0] != fleeting {
				s.keep(m)
			}
		}
	}
}

func configOf(index, members int) Config {
	c := Config{
		Key: keyOf(index), Listen: []string{loopback}, MaxMessage: maxMessage,
		Archive: &site{}, RepairEvery: 50 * time.Millisecond,
	}
	for i := range members {
		c.Members = append(c.Members, publicOf(i))
	}
	return c
}

// openUnread opens a site whose inbox nobody reads yet.
func openUnread(t testing.TB, index, members int, changes ...func(*Config)) *site {
	t.Helper()
	s := &site{index: index, archive: map[uint64]map[ID][]byte{}, arrivals: map[ID]int{}}
	c := configOf(index, members)
	c.Archive = s
	for _, change := range changes {
		change(&c)
	}
	var err error
	if s.Network, err = Open(c); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := s.Close(); err != nil {
			t.Error(err)
		}
	})
	s.Want(0, 3)
	return s
}

func openSite(t testing.TB, index, members int, changes ...func(*Config)) *site {
	t.Helper()
	s := openUnread(t, index, members, changes...)
	go s.read()
	return s
}

func openSites(t testing.TB, members int, changes ...func(*Config)) []*site {
	t.Helper()
	sites := make([]*site, members)
	for i := range sites {
		sites[i] = openSite(t, i, members, changes...)
	}
	return sites
}

func listenOn(addrs ...string) func(*Config) { return func(c *Config) { c.Listen = addrs } }

// noTimer leaves only the repair that an event sets off.
func noTimer(c *Config) { c.RepairEvery = time.Hour }

func (s *site) dial(t testing.TB, other *site) {
	t.Helper()
	if err := s.Dial(publicOf(other.index), other.Addrs()); err != nil {
		t.Fatal(err)
	}
}

// mesh connects each site to those before it.
func mesh(t testing.TB, sites ...*site) {
	t.Helper()
	for i, s := range sites {
		for _, other := range sites[:i] {
			s.dial(t, other)
		}
	}
	for _, s := range sites {
		s.awaitNeighbours(t, len(sites)-1)
	}
}

func (s *site) neighbours() int {
	count, _ := s.refreshLinks()
	return count
}

func (s *site) awaitNeighbours(t testing.TB, want int) {
	t.Helper()
	eventually(t, "the links", func() bool { return s.neighbours() == want })
}

func (s *site) await(t testing.TB, messages ...[]byte) {
	t.Helper()
	for _, m := range messages {
		id := sha256.Sum256(m)
		eventually(t, "a message", func() (arrived bool) {
			s.set(func() { arrived = s.arrivals[id] > 0 })
			return arrived
		})
	}
}

func (s *site) awaitDrop(t testing.TB, d drop) {
	t.Helper()
	eventually(t, "a drop named "+string(d), func() bool { return s.Traffic().Dropped[string(d)] > 0 })
}

func eventually(t testing.TB, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}
