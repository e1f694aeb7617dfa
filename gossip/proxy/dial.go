package proxy

import (
	"bufio"
	"context"
	"crypto/tls"
	"encoding/base64"
	"io"
	"net"
	"net/http"
	"net/url"
	"time"

	socks "golang.org/x/net/proxy"
)

const (
	maxAnswer = 64 << 10
	// deniedPause keeps the redials from trying an expired password until the account is locked.
	deniedPause = 5 * time.Minute
)

// Dial opens a tunnel to HOST:PORT. The proxy resolves the host.
func (p *Proxy) Dial(ctx context.Context, hostPort string) (net.Conn, error) {
	if denied := p.denied.Load(); denied != nil && time.Since(*denied) < deniedPause {
		return nil, p.errDenied()
	}
	var dialer socks.ContextDialer = new(net.Dialer)
	switch p.url.Scheme {
	case "https":
		dialer = new(tls.Dialer)
	case "socks5", "socks5h":
		return p.dialSOCKS(ctx, hostPort)
	}
	conn, err := dialer.DialContext(ctx, "tcp", p.url.Host)
	if err != nil {
		return nil, p.errorf("cannot be reached (%v); check HTTPS_PROXY", err)
	}
	stop := context.AfterFunc(ctx, func() { _ = conn.Close() })
	tunnel, err := p.connect(conn, hostPort)
	if !stop() {
		return nil, p.errorf("got no answer from %s in time; check that the member's firewall lets the proxy in", hostPort)
	}
	if err != nil {
		_ = conn.Close()
	}
	return tunnel, err
}

func (p *Proxy) dialSOCKS(ctx context.Context, hostPort string) (conn net.Conn, err error) {
	dialer, err := socks.FromURL(p.url, socks.Direct)
	if err == nil {
		conn, err = dialer.(socks.ContextDialer).DialContext(ctx, "tcp", hostPort)
	}
	if err != nil {
		return nil, p.errorf("gave no tunnel (%v); check HTTPS_PROXY, and that the member's node runs", err)
	}
	return conn, nil
}

// connect quotes nothing of the answer but its code, as a proxy may repeat what it was sent.
func (p *Proxy) connect(conn net.Conn, hostPort string) (net.Conn, error) {
	request := &http.Request{Method: http.MethodConnect, URL: &url.URL{Opaque: hostPort}, Host: hostPort, Header: http.Header{"User-Agent": {"consilium"}}}
	if password, given := p.url.User.Password(); given {
		request.Header.Set("Proxy-Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(p.url.User.Username()+":"+password)))
	}
	var answer *http.Response
	reader := bufio.NewReader(io.LimitReader(conn, maxAnswer))
	err := request.Write(conn)
	if err == nil {
		answer, err = http.ReadResponse(reader, request)
	}
	if err != nil {
		return nil, p.errorf("does not answer as an HTTP proxy; check the scheme and the port in HTTPS_PROXY")
	}
	switch code := answer.StatusCode; {
	case code/100 == 2:
		// The far end may have spoken already.
		return readAhead{conn, io.MultiReader(io.LimitReader(reader, int64(reader.Buffered())), conn)}, nil
	case code == http.StatusProxyAuthRequired:
		p.denied.Store(new(time.Now()))
		return nil, p.errDenied()
	case code >= 500:
		return nil, p.errorf("cannot reach %s (status %d); check the name, that the member's node runs, and that its firewall lets the proxy in", hostPort, code)
	default:
		return nil, p.errorf("forbids a tunnel to %s (status %d); have it allow CONNECT there, or have the member listen on port 443", hostPort, code)
	}
}

func (p *Proxy) errDenied() error {
	return p.errorf("wants another user and password (status 407); give them for Basic authentication, as in HTTPS_PROXY=http://USER:PASSWORD@%s", p)
}

type readAhead struct {
	net.Conn
	reader io.Reader
}

func (c readAhead) Read(p []byte) (int, error) { return c.reader.Read(p) }
