package gossip

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/url"
	"slices"

	gorilla "github.com/gorilla/websocket"
	"github.com/libp2p/go-libp2p/core/network"
	"github.com/libp2p/go-libp2p/core/peer"
	"github.com/libp2p/go-libp2p/core/transport"
	ma "github.com/multiformats/go-multiaddr"
	manet "github.com/multiformats/go-multiaddr/net"
	"golang.org/x/net/websocket"

	"consilium/gossip/proxy"
)

// libp2p's WebSocket transport takes its proxy from here, and has no option for it. It would ask
// that proxy for an address's SNI name, which the dial policy never judged. So it dials directly.
func init() { gorilla.DefaultDialer.Proxy = nil }

// byProxy ends an address that is dialled through the proxy. The swarm races it with the plain
// one, so that a site whose proxy is only for the web goes on reaching its members directly.
var byProxy = ma.StringCast("/http")

func has(addr ma.Multiaddr, codes ...int) bool {
	return slices.ContainsFunc(addr, func(c ma.Component) bool { return slices.Contains(codes, c.Code()) })
}

func isTunnelled(addr ma.Multiaddr) bool { return has(addr, ma.P_HTTP) }

// covers reports whether a proxy could carry addr, and if so to which HOST:PORT.
func covers(p *proxy.Proxy, addr ma.Multiaddr) (hostPort string, ok bool) {
	ip, host := hostOf(addr)
	if ip.IsValid() {
		host = ip.String()
	}
	if host == "" || len(addr) < 2 || addr[1].Code() != ma.P_TCP {
		return "", false
	}
	hostPort = net.JoinHostPort(host, addr[1].Value())
	return hostPort, p.Covers(hostPort)
}

// withTunnels adds the ways through the proxy.
func withTunnels(p *proxy.Proxy, addrs []ma.Multiaddr) []ma.Multiaddr {
	all := slices.Clone(addrs)
	for _, addr := range addrs {
		if _, ok := covers(p, addr); ok {
			all = append(all, addr.Encapsulate(byProxy))
		}
	}
	return all
}

// tunnels is the libp2p transport that dials TCP and WebSocket addresses through a proxy.
type tunnels struct {
	proxy     *proxy.Proxy
	upgrader  transport.Upgrader
	resources network.ResourceManager
	webSocket transport.Resolver
	tls       *tls.Config
}

func (*tunnels) Protocols() []int { return []int{ma.P_HTTP} }
func (*tunnels) Proxy() bool      { return false } // libp2p means a relay

func (*tunnels) Listen(ma.Multiaddr) (transport.Listener, error) { return nil, errors.ErrUnsupported }

func (t *tunnels) CanDial(addr ma.Multiaddr) bool {
	_, ok := covers(t.proxy, addr)
	return ok && isTunnelled(addr)
}

// Resolve keeps a /wss address's name as its SNI, before an IP address may take the name's place.
func (t *tunnels) Resolve(ctx context.Context, addr ma.Multiaddr) ([]ma.Multiaddr, error) {
	if !has(addr, ma.P_WSS, ma.P_TLS) {
		return []ma.Multiaddr{addr}, nil
	}
	named, err := t.webSocket.Resolve(ctx, addr.Decapsulate(byProxy))
	for i := range named {
		named[i] = named[i].Encapsulate(byProxy)
	}
	return named, err
}

func (t *tunnels) Dial(ctx context.Context, addr ma.Multiaddr, id peer.ID) (transport.CapableConn, error) {
	scope, err := t.resources.OpenConnection(network.DirOutbound, true, addr)
	if err != nil {
		return nil, err
	}
	conn, err := t.open(ctx, addr)
	if err != nil {
		scope.Done()
		return nil, err
	}
	return t.upgrader.Upgrade(ctx, t, conn, network.DirOutbound, id, scope)
}

func (t *tunnels) open(ctx context.Context, addr ma.Multiaddr) (manet.Conn, error) {
	hostPort, _ := covers(t.proxy, addr)
	raw, err := t.proxy.Dial(ctx, hostPort)
	if err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, func() { _ = raw.Close() })()
	conn := &tunnel{Conn: raw, stream: raw, remote: addr}
	if conn.local, err = manet.FromNetAddr(raw.LocalAddr()); err == nil && has(addr, ma.P_WS, ma.P_WSS) {
		conn.stream, err = t.openWebSocket(raw, addr, hostPort)
	}
	if err != nil {
		return nil, errors.Join(err, raw.Close())
	}
	return conn, nil
}

func (t *tunnels) openWebSocket(conn net.Conn, addr ma.Multiaddr, hostPort string) (io.ReadWriter, error) {
	location := &url.URL{Scheme: "ws", Host: hostPort}
	if has(addr, ma.P_WSS, ma.P_TLS) {
		sni, _ := addr.ValueForProtocol(ma.P_SNI) // an IP address has none
		config := t.tls.Clone()
		config.ServerName = cmp.Or(sni, location.Hostname())
		location.Scheme, location.Host = "wss", net.JoinHostPort(config.ServerName, location.Port())
		conn = tls.Client(conn, config)
	}
	socket, err := websocket.NewClient(&websocket.Config{Location: location, Origin: location, Version: websocket.ProtocolVersionHybi13}, conn)
	if err != nil {
		return nil, err
	}
	socket.PayloadType = websocket.BinaryFrame
	return socket, nil
}

// A tunnel is closed, and given its deadlines, beneath any WebSocket, whose own Close waits for a write under way.
type tunnel struct {
	net.Conn
	stream        io.ReadWriter
	local, remote ma.Multiaddr
}

func (c *tunnel) Read(p []byte) (int, error)    { return c.stream.Read(p) }
func (c *tunnel) Write(p []byte) (int, error)   { return c.stream.Write(p) }
func (c *tunnel) LocalMultiaddr() ma.Multiaddr  { return c.local }
func (c *tunnel) RemoteMultiaddr() ma.Multiaddr { return c.remote }
