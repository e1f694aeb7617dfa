package gossip

import (
	"cmp"
	"crypto/hkdf"
	"crypto/sha256"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"slices"
	"time"

	"github.com/libp2p/go-libp2p/core/control"
	"github.com/libp2p/go-libp2p/core/crypto"
	"github.com/libp2p/go-libp2p/core/metrics"
	"github.com/libp2p/go-libp2p/core/network"
	"github.com/libp2p/go-libp2p/core/peer"
	"github.com/libp2p/go-libp2p/core/sec"
	basichost "github.com/libp2p/go-libp2p/p2p/host/basic"
	"github.com/libp2p/go-libp2p/p2p/host/eventbus"
	"github.com/libp2p/go-libp2p/p2p/host/peerstore/pstoremem"
	rcmgr "github.com/libp2p/go-libp2p/p2p/host/resource-manager"
	"github.com/libp2p/go-libp2p/p2p/muxer/yamux"
	"github.com/libp2p/go-libp2p/p2p/net/swarm"
	"github.com/libp2p/go-libp2p/p2p/net/upgrader"
	libp2ptls "github.com/libp2p/go-libp2p/p2p/security/tls"
	libp2pquic "github.com/libp2p/go-libp2p/p2p/transport/quic"
	"github.com/libp2p/go-libp2p/p2p/transport/quicreuse"
	"github.com/libp2p/go-libp2p/p2p/transport/tcp"
	"github.com/libp2p/go-libp2p/p2p/transport/websocket"
	"github.com/libp2p/go-libp2p/x/rate"
	ma "github.com/multiformats/go-multiaddr"
)

// host is a libp2p host put together by hand: libp2p.New would link in WebRTC and WebTransport,
// and start services that a closed federation has no use for.
type host struct {
	*basichost.BasicHost
	udp     *quicreuse.ConnManager
	backoff *swarm.DialBackoff
}

func newHost(c Config, g gate, reporter metrics.Reporter) (_ *host, err error) {
	var opened []io.Closer
	defer func() {
		if err != nil {
			for _, part := range slices.Backward(opened) {
				_ = part.Close()
			}
			err = fmt.Errorf("starting libp2p: %w", err)
		}
	}()

	key, err := crypto.UnmarshalEd25519PrivateKey(c.Key)
	if err != nil {
		return nil, err
	}
	id, err := peer.IDFromPrivateKey(key)
	if err != nil {
		return nil, err
	}
	peers, err := pstoremem.NewPeerstore()
	if err != nil {
		return nil, err
	}
	opened = append(opened, peers)
	if err := errors.Join(peers.AddPrivKey(id, key), peers.AddPubKey(id, key.GetPublic())); err != nil {
		return nil, err
	}
	resources, err := newResourceManager(len(c.Members))
	if err != nil {
		return nil, err
	}
	opened = append(opened, resources)

	// These keys outlast a restart, so that the new process can reset the old one's QUIC connections.
	quicKeys, err := hkdf.Key(sha256.New, c.Key.Seed(), nil, "consilium quic reset and token keys", 64)
	if err != nil {
		return nil, err
	}
	udp, err := quicreuse.NewConnManager([32]byte(quicKeys[:32]), [32]byte(quicKeys[32:]))
	if err != nil {
		return nil, err
	}
	opened = append(opened, udp)

	bus := eventbus.NewBus()
	// Black hole detection would take members that are down for a network that lacks UDP or IPv6.
	sw, err := swarm.NewSwarm(id, peers, bus,
		swarm.WithConnectionGater(g), swarm.WithMultiaddrResolver(g.policy), swarm.WithResourceManager(resources), swarm.WithMetrics(reporter),
		swarm.WithUDPBlackHoleSuccessCounter(nil), swarm.WithIPv6BlackHoleSuccessCounter(nil))
	if err != nil {
		return nil, err
	}
	opened = append(opened, sw)
	if err := addTransports(sw, c, key, udp, g); err != nil {
		return nil, err
	}

	// Identify advertises no address, so a host dials only what Dial was given.
	basic, err := basichost.NewHost(sw, &basichost.HostOpts{
		EventBus:                bus,
		UserAgent:               "consilium",
		AddrsFactory:            func([]ma.Multiaddr) []ma.Multiaddr { return nil },
		DisableSignedPeerRecord: true,
	})
	if err != nil {
		return nil, err
	}
	return &host{basic, udp, sw.Backoff()}, nil
}

func addTransports(sw *swarm.Swarm, c Config, key crypto.PrivKey, udp *quicreuse.ConnManager, g gate) error {
	resources := sw.ResourceManager()
	// yamux widens its window only while reads keep up with the round trip, which on a busy CPU they do not.
	muxer := *yamux.DefaultTransport
	muxer.InitialStreamWindowSize = 4 << 20
	muxers := []upgrader.StreamMuxer{{ID: yamux.ID, Muxer: &muxer}}
	security, err := libp2ptls.New(libp2ptls.ID, key, muxers)
	if err != nil {
		return err
	}
	up, err := upgrader.New([]sec.SecureTransport{security}, muxers, nil, resources, g)
	if err != nil {
		return err
	}
	// With port reuse, a second process could share a port in use instead of being refused.
	overTCP, err := tcp.NewTCPTransport(up, resources, nil, tcp.DisableReuseport())
	if err != nil {
		return err
	}
	overWebSocket, err := websocket.New(up, resources, nil)
	if err != nil {
		return err
	}
	overQUIC, err := libp2pquic.NewTransport(key, udp, nil, g, resources)
	if err != nil {
		return err
	}
	overProxy := &tunnels{c.Proxy, up, resources, overWebSocket, cmp.Or(c.tls, new(tls.Config))}
	return errors.Join(sw.AddTransport(overTCP), sw.AddTransport(overWebSocket), sw.AddTransport(overQUIC), sw.AddTransport(overProxy))
}

// newResourceManager sizes libp2p's limits by the federation, all of which may share one address.
func newResourceManager(members int) (network.ResourceManager, error) {
	perAddress := 16 + 4*members
	limits := rcmgr.PartialLimitConfig{
		Transient:   rcmgr.ResourceLimits{ConnsInbound: rcmgr.LimitVal(4 * perAddress)},
		PeerDefault: rcmgr.ResourceLimits{Conns: 16, StreamsInbound: 64, Memory: 128 << 20},
	}.Build(rcmgr.InfiniteLimits)
	arrivals := rate.Limit{RPS: float64(members), Burst: perAddress}
	return rcmgr.NewResourceManager(rcmgr.NewFixedLimiter(limits),
		rcmgr.WithMetricsDisabled(),
		rcmgr.WithLimitPerSubnet(
			[]rcmgr.ConnLimitPerSubnet{{PrefixLength: 32, ConnCount: perAddress}},
			[]rcmgr.ConnLimitPerSubnet{{PrefixLength: 56, ConnCount: perAddress}}),
		rcmgr.WithConnRateLimiters(&rate.Limiter{
			NetworkPrefixLimits: []rate.PrefixLimit{ // a zero limit exempts
				{Prefix: netip.MustParsePrefix("127.0.0.0/8")},
				{Prefix: netip.MustParsePrefix("::1/128")},
			},
			SubnetRateLimiter: rate.SubnetLimiter{
				IPv4SubnetLimits: []rate.SubnetLimit{{PrefixLength: 32, Limit: arrivals}},
				IPv6SubnetLimits: []rate.SubnetLimit{{PrefixLength: 56, Limit: arrivals}},
				GracePeriod:      time.Minute,
			},
		}))
}

// CheckListen refuses the addresses that others can dial, but no node can listen on.
func CheckListen(addrs []string) error {
	for _, text := range addrs {
		if addr, err := parseAddr(text); err == nil && has(addr, ma.P_WSS, ma.P_TLS) {
			return fmt.Errorf("a node cannot listen on %s, as it holds no web certificate; listen on /ws, which is encrypted all the same. "+
				"Behind a web server that ends the TLS, announce the /wss address", text)
		}
	}
	return nil
}

// listen takes one address at a time, because libp2p reports no error if any one of several works.
func (h *host) listen(addrs []string) error {
	if err := CheckListen(addrs); err != nil {
		return err
	}
	for _, text := range addrs {
		addr, err := parseAddr(text)
		if err != nil {
			return err
		}
		if err := h.Network().Listen(addr); err != nil {
			return fmt.Errorf("%s is unavailable (%w); choose a free TCP, QUIC or WebSocket port of this machine", text, err)
		}
	}
	return nil
}

func (h *host) Close() error { return errors.Join(h.BasicHost.Close(), h.udp.Close()) }

func parseAddr(text string) (ma.Multiaddr, error) {
	addr, err := ma.NewMultiaddr(text)
	if err != nil {
		return nil, fmt.Errorf("%q is not a multiaddr (%w); write one like /ip4/192.0.2.1/tcp/4001", text, err)
	}
	return addr, nil
}

// gate admits members only, and dials them only where the policy allows. An inbound peer's identity is first known when the handshake ends.
type gate struct {
	members map[peer.ID]*member
	meter   *meter
	policy  *dialPolicy
}

func (g gate) admits(p peer.ID) bool {
	if g.members[p] == nil {
		g.meter.count(dropStranger)
		return false
	}
	return true
}

func (g gate) InterceptPeerDial(p peer.ID) bool            { return g.admits(p) }
func (g gate) InterceptAccept(network.ConnMultiaddrs) bool { return true }

// InterceptAddrDial also sees the addresses that a member plants by way of libp2p's identify.
func (g gate) InterceptAddrDial(p peer.ID, addr ma.Multiaddr) bool {
	return g.admits(p) && g.policy.allows(addr, g.members[p].addresses())
}

func (g gate) InterceptSecured(_ network.Direction, p peer.ID, _ network.ConnMultiaddrs) bool {
	return g.admits(p)
}

func (g gate) InterceptUpgraded(c network.Conn) (bool, control.DisconnectReason) {
	return g.admits(c.RemotePeer()), 0
}
