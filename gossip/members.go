package gossip

import (
	"crypto/ed25519"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"time"

	pubsub "github.com/libp2p/go-libp2p-pubsub"
	"github.com/libp2p/go-libp2p/core/crypto"
	"github.com/libp2p/go-libp2p/core/network"
	"github.com/libp2p/go-libp2p/core/peer"
	"github.com/libp2p/go-libp2p/core/peerstore"
	ma "github.com/multiformats/go-multiaddr"
	"golang.org/x/time/rate"
)

const (
	minRedial  = 50 * time.Millisecond
	maxRedial  = 2 * time.Second
	stuckAfter = 3 * time.Second // connected for this long without subscribing; doubles with each try
	inputRate  = 2000            // chunks and requests taken from one member in a second, and as many notices
)

// member is another member of the federation. It is a neighbour while it is connected and subscribed.
type member struct {
	id     peer.ID
	key    ed25519.PublicKey
	tag    tag
	direct *pubsub.Topic // reaches it alone

	// Relaying has the lowest limit, so that one member's flood cannot use up an honest relay's allowance.
	input, noticed, relayed *rate.Limiter

	addrs   atomic.Pointer[[]ma.Multiaddr] // as given to Dial
	heard   atomic.Pointer[time.Time]      // the last sign of life from its flood
	backlog atomic.Int64                   // its chunks that have arrived and await their signature check

	redial, retell, ask, nudged signal
	notices                     chan frame
	asking                      atomic.Bool  // a repair exchange with it, or the rest after a failed one, is under way
	serving                     atomic.Int32 // its repair requests being answered
	answering                   atomic.Int32 // its questions being answered
	fetches                     atomic.Int32 // under way in either direction

	// Guarded by Network.mu.
	dials      int       // since it was last a neighbour
	dialErr    error     // of the last dial
	linked     time.Time // when it became a neighbour; zero while it is none
	unlinked   time.Time // since when it has been connected and yet no neighbour
	stuck      int       // how often in a row that went on too long
	neighbours []tag     // its own, as it last told us
	reached    uint64    // it has been seen to hold messages up to this height
	partial    *partial
	lastNudge  struct {
		height uint64
		at     time.Time
	}
}

func (m *member) addresses() []ma.Multiaddr {
	if addrs := m.addrs.Load(); addrs != nil {
		return *addrs
	}
	return nil
}

func (m *member) isNeighbour() bool { return !m.linked.IsZero() }

func (m *member) hear() { m.heard.Store(new(time.Now())) }

func (m *member) heardWithin(d time.Duration, now time.Time) bool {
	heard := m.heard.Load()
	return heard != nil && now.Sub(*heard) < d
}

// enrol builds the tables of members.
func (n *Network) enrol() error {
	n.members, n.byTag = map[peer.ID]*member{}, map[tag]*member{}
	own, included := n.config.Key.Public(), false
	seen := map[tag]int{}
	for i, key := range n.config.Members {
		id, err := peerID(key)
		if err != nil {
			return fmt.Errorf("member %d: %w", i+1, err)
		}
		if first, ok := seen[tagOf(key)]; ok {
			return fmt.Errorf("members %d and %d have keys that begin alike; give each a key of its own", first+1, i+1)
		}
		seen[tagOf(key)] = i
		if key.Equal(own) {
			included = true
			continue
		}
		m := &member{
			id: id, key: key, tag: tagOf(key),
			input:   rate.NewLimiter(inputRate, inputRate+chunksIn(n.config.MaxMessage)),
			noticed: rate.NewLimiter(inputRate, inputRate),
			relayed: rate.NewLimiter(inputRate/2, inputRate/2),
			redial:  newSignal(), retell: newSignal(), ask: newSignal(), nudged: newSignal(),
			notices: make(chan frame, noticeQueue),
		}
		n.members[id], n.byTag[m.tag] = m, m
		n.rotation = append(n.rotation, m)
	}
	if !included {
		return errors.New("this site's key is not among the members; use the key that the federation lists")
	}
	rand.Shuffle(len(n.rotation), func(i, j int) { n.rotation[i], n.rotation[j] = n.rotation[j], n.rotation[i] })
	return nil
}

func peerID(key ed25519.PublicKey) (peer.ID, error) {
	public, err := crypto.UnmarshalEd25519PublicKey(key)
	if err != nil {
		return "", fmt.Errorf("the key has %d bytes; give an Ed25519 public key", len(key))
	}
	return peer.IDFromPublicKey(public)
}

// Dial replaces a member's addresses and returns at once. From then on the network keeps that
// member connected. Dialling oneself does nothing. What a member has announced must pass Dialable first.
func (n *Network) Dial(member ed25519.PublicKey, addrs []string) error {
	id, err := peerID(member)
	if err != nil || id == n.host.ID() {
		return err
	}
	m := n.members[id]
	if m == nil {
		return fmt.Errorf("key %x is not a member's; dial members only", []byte(member))
	}
	parsed := make([]ma.Multiaddr, len(addrs))
	for i, text := range addrs {
		if parsed[i], err = parseAddr(text); err != nil {
			return err
		}
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	if !slices.EqualFunc(m.addresses(), parsed, ma.Multiaddr.Equal) {
		m.addrs.Store(&parsed)
		m.dials = 0
		m.redial.raise()
	}
	return nil
}

func (n *Network) keepConnected(m *member) {
	for wait := forever; n.sleep(wait, m.redial); {
		n.mu.Lock()
		addrs, backoff := m.addresses(), min(minRedial<<min(m.dials, 8), maxRedial)
		n.mu.Unlock()
		if len(addrs) == 0 || n.isConnected(m) {
			wait = maxRedial
			continue
		}
		n.host.Peerstore().ClearAddrs(m.id)
		n.host.Peerstore().AddAddrs(m.id, withTunnels(n.config.Proxy, addrs), peerstore.PermanentAddrTTL)
		// A host that refuses us does so after the dial has succeeded, so only a link resets the count.
		n.mu.Lock()
		m.dials++
		n.mu.Unlock()
		// libp2p's own backoff grows to five minutes. A forced dial would ignore it, but panics if the host closes meanwhile.
		n.host.backoff.Clear(m.id)
		_, err := n.host.Network().DialPeer(n.ctx, m.id)
		n.mu.Lock()
		m.dialErr = err
		n.mu.Unlock()
		wait = backoff/2 + rand.N(backoff/2)
	}
}

// Connected reports whether Fetch can reach a member. Unlike a neighbour, it may run another study.
func (n *Network) Connected(member ed25519.PublicKey) bool {
	id, _ := peerID(member) // a key of the wrong length is no member's
	return n.members[id] != nil && n.isConnected(n.members[id])
}

func (n *Network) isConnected(m *member) bool {
	return n.host.Network().Connectedness(m.id) == network.Connected
}

func (n *Network) connected(network.Network, network.Conn) { n.linksChanged.raise() }

func (n *Network) disconnected(_ network.Network, c network.Conn) {
	if m := n.members[c.RemotePeer()]; m != nil && !n.isConnected(m) {
		n.mu.Lock()
		if m.isNeighbour() {
			m.linked = time.Time{}
			m.redial.raise()
			n.tellNeighbours()
		}
		m.unlinked = time.Time{}
		n.mu.Unlock()
	}
	n.linksChanged.raise()
}

// watchLinks polls, because pubsub reports a subscription before it can send to the subscriber.
func (n *Network) watchLinks() {
	for wait := time.Duration(0); n.sleep(wait, n.linksChanged); {
		wait = 500 * time.Millisecond
		if _, joining := n.refreshLinks(); joining {
			wait = 20 * time.Millisecond
		}
		for _, m := range n.stuckMembers() {
			n.meter.count(dropStuckLink)
			_ = n.host.Network().ClosePeer(m.id)
		}
	}
}

// refreshLinks counts the neighbours, and says whether another member is on its way to being one.
func (n *Network) refreshLinks() (neighbours int, joining bool) {
	n.refreshing.Lock()
	defer n.refreshing.Unlock()
	subscribed := n.topic.ListPeers()

	n.mu.Lock()
	defer n.mu.Unlock()
	now, changed := time.Now(), false
	for _, m := range n.members {
		was := m.isNeighbour()
		switch {
		case !n.isConnected(m):
			m.linked, m.unlinked = time.Time{}, time.Time{}
		case !slices.Contains(subscribed, m.id):
			m.linked, joining = time.Time{}, true
			if m.unlinked.IsZero() {
				m.unlinked = now
			}
		default:
			neighbours++
			if !was {
				m.linked, m.unlinked, m.stuck, m.dials = now, time.Time{}, 0, 0
				m.ask.raise()
			}
		}
		if was != m.isNeighbour() {
			changed = true
			m.redial.raise()
		}
	}
	if changed {
		n.tellNeighbours()
	}
	return neighbours, joining
}

// stuckMembers finds those that need a new connection. When its outbound stream to a peer dies,
// pubsub forgets that peer's subscription, and while the connection lasts nothing repeats it.
func (n *Network) stuckMembers() (stuck []*member) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, m := range n.members {
		if !m.unlinked.IsZero() && time.Since(m.unlinked) > stuckAfter<<min(m.stuck, 4) && m.fetches.Load() == 0 {
			m.unlinked = time.Time{}
			m.stuck++
			stuck = append(stuck, m)
		}
	}
	return stuck
}
