// Package gossip carries bytes between the members of a federation, over libp2p.
//
// A message is flooded once by its author, in signed pubsub chunks. Whatever that misses is
// repaired: neighbours list what their archives hold and pull the rest by hash. A relayed message
// carries no proof of its author, so the caller signs and verifies the bytes themselves.
package gossip

import (
	"context"
	"crypto/ed25519"
	"crypto/tls"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"
	pubsub "github.com/libp2p/go-libp2p-pubsub"
	"github.com/libp2p/go-libp2p/core/network"
	"github.com/libp2p/go-libp2p/core/peer"
	"github.com/libp2p/go-libp2p/core/protocol"

	"consilium/gossip/proxy"
)

// ID is the SHA-256 of a message's bytes.
type ID = [32]byte

// Archive is the node's durable copy of the messages it has accepted. It must be safe for
// concurrent use. The network changes nothing that it returns.
type Archive interface {
	MessageIDs(height uint64) ([]ID, error)
	// Message returns nil, nil when the message is absent.
	Message(height uint64, id ID) ([]byte, error)
}

// Config describes one member's place in a federation.
type Config struct {
	Key         ed25519.PrivateKey  // also the libp2p identity
	Federation  [32]byte            // names the topic and the stream protocols
	Consortium  [32]byte            // names Fetch's instead, which so reaches a member that runs another study
	Members     []ed25519.PublicKey // includes this one
	Listen      []string            // multiaddrs; none means dial out only
	Chartered   []string            // the multiaddrs in the charter, whose scopes say where members may be dialled
	Given       []string            // multiaddrs from an admin's other files, whose names a proxy may resolve, as it may the charter's
	Proxy       *proxy.Proxy        // tried beside each direct dial; may be nil
	MaxMessage  int                 // bytes; anything larger is refused before it is buffered
	Archive     Archive
	Answer      func(asker ed25519.PublicKey, question []byte) []byte // serves Fetch, concurrently; may be nil
	RepairEvery time.Duration                                         // 0 means 40 ms for each member, and at least 500 ms

	// Tests replace the system's DNS and certificates.
	resolver network.MultiaddrDNSResolver
	tls      *tls.Config
}

// Network is one member's connection to the others. Its methods are safe for concurrent use.
type Network struct {
	config  Config
	self    tag
	members map[peer.ID]*member // all but this one; fixed by Open
	byTag   map[tag]*member
	host    *host
	addrs   []string
	policy  *dialPolicy
	topic   *pubsub.Topic
	meter   *meter

	outbox       chan outgoing
	linksChanged signal
	refreshing   sync.Mutex // orders the readings of pubsub's peer list; taken before mu

	ctx     context.Context
	cancel  context.CancelFunc
	running sync.WaitGroup
	closing sync.Once

	mu        sync.Mutex // also guards the mutable fields of each member
	window    window
	ledger    *ledger
	announced *simplelru.LRU[ID, struct{}]
	rotation  []*member // least recently asked for repair first
}

// Open starts listening. The network connects to nobody until Dial, and takes no message until Want.
func Open(c Config) (*Network, error) {
	if err := c.check(); err != nil {
		return nil, err
	}
	if c.RepairEvery == 0 {
		// A listing grows with the members, so its cost a second stays level.
		c.RepairEvery = max(500*time.Millisecond, time.Duration(len(c.Members))*40*time.Millisecond)
	}
	n := &Network{
		config:       c,
		self:         tagOf(c.Key.Public().(ed25519.PublicKey)),
		outbox:       make(chan outgoing, outboxSize),
		linksChanged: newSignal(),
		ledger:       newLedger(len(c.Members), c.MaxMessage),
		announced:    newLRU[struct{}](len(c.Members)),
	}
	err := n.enrol()
	if err != nil {
		return nil, err
	}
	if n.policy, err = newDialPolicy(c); err != nil {
		return nil, err
	}
	n.meter = newMeter(n.members)
	if n.host, err = newHost(c, gate{n.members, n.meter, n.policy}, n.meter); err != nil {
		return nil, err
	}
	n.ctx, n.cancel = context.WithCancel(context.Background())
	if err := n.start(); err != nil {
		return nil, errors.Join(err, n.Close())
	}
	return n, nil
}

func (c Config) check() error {
	switch {
	case len(c.Key) != ed25519.PrivateKeySize:
		return fmt.Errorf("the key has %d bytes; give an Ed25519 private key", len(c.Key))
	case c.MaxMessage < 1 || int64(c.MaxMessage) > largestFrame:
		return fmt.Errorf("the message limit is %d bytes; choose one from 1 to %d", c.MaxMessage, largestFrame)
	case c.Archive == nil:
		return errors.New("the archive is missing; give one, since repair reads from it")
	case c.RepairEvery < 0:
		return fmt.Errorf("the repair interval is %v; give a positive one, or 0 for the default", c.RepairEvery)
	}
	return nil
}

// start listens last, so that no member meets a host that lacks one of the protocols.
func (n *Network) start() error {
	if err := n.joinTopic(); err != nil {
		return fmt.Errorf("starting pubsub: %w", err)
	}
	n.handle("repair", n.serveRepair)
	n.handle("fetch", n.serveFetch)
	n.handle("notice", n.readNotices)
	n.host.Network().Notify(&network.NotifyBundle{ConnectedF: n.connected, DisconnectedF: n.disconnected})
	n.host.Start()
	n.running.Go(n.flood)
	n.running.Go(n.watchLinks)
	n.running.Go(n.scheduleRepair)
	for _, m := range n.members {
		n.running.Go(func() { n.keepConnected(m) })
		n.running.Go(func() { n.sendNotices(m) })
		n.running.Go(func() { n.repairFrom(m) })
	}
	if err := n.host.listen(n.config.Listen); err != nil {
		return err
	}
	for _, a := range n.host.Network().ListenAddresses() {
		n.addrs = append(n.addrs, a.String())
	}
	return nil
}

// Addrs returns the addresses that the network listens on, with port 0 resolved.
// They outlast Close, as a node may be asked for them while it reopens its network there.
func (n *Network) Addrs() []string { return slices.Clone(n.addrs) }

// Inbox yields whole messages and announcements from other members. Duplicates are rare but
// possible. What does not fit is dropped, and messages are then repaired. It is never closed.
func (n *Network) Inbox() <-chan []byte { return n.ledger.inbox }

// Close disconnects and stops, without waiting for queued messages to leave. The archive is not
// read after it returns.
func (n *Network) Close() (err error) {
	n.closing.Do(func() {
		n.mu.Lock()
		n.cancel()
		n.mu.Unlock()
		err = n.host.Close()
		n.running.Wait()
	})
	return err
}

// name gives the topic or a stream protocol a name that only this federation and version use.
func (n *Network) name(purpose string) string {
	scope := n.config.Federation
	if purpose == "fetch" {
		scope = n.config.Consortium
	}
	return fmt.Sprintf("/consilium/%x/%s/%d", scope, purpose, wireVersion)
}

// handle serves one protocol's streams, and makes Close wait for them.
func (n *Network) handle(purpose string, serve func(*member, network.Stream) error) {
	n.host.SetStreamHandler(protocol.ID(n.name(purpose)), func(s network.Stream) {
		m := n.members[s.Conn().RemotePeer()]
		if m == nil || !n.enter() {
			_ = s.Reset()
			return
		}
		defer n.running.Done()
		n.finish(s, serve(m, s))
	})
}

func (n *Network) enter() bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.ctx.Err() != nil {
		return false
	}
	n.running.Add(1)
	return true
}

// open starts a stream on an existing connection.
func (n *Network) open(ctx context.Context, m *member, purpose string) (network.Stream, error) {
	ctx, cancel := context.WithTimeout(network.WithNoDial(ctx, "keepConnected dials"), streamTimeout)
	defer cancel()
	return n.host.NewStream(ctx, m.id, protocol.ID(n.name(purpose)))
}

// finish ends a stream, and counts the error if it is a named drop.
func (n *Network) finish(s network.Stream, err error) {
	if err == nil {
		_ = s.Close()
		return
	}
	n.meter.count(err)
	_ = s.Reset()
}

// sleep waits for d, or until wake is raised. It returns false once the network is closed.
func (n *Network) sleep(d time.Duration, wake signal) bool {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-wake:
	case <-n.ctx.Done():
	}
	return n.ctx.Err() == nil
}

const forever = time.Duration(math.MaxInt64)

// A signal wakes one goroutine. Raising it never blocks, and several raises count as one.
type signal chan struct{}

func newSignal() signal { return make(signal, 1) }

func (s signal) raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}
