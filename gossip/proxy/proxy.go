// Package proxy reads the proxy that the environment names, and opens tunnels through it.
// None of its errors or strings holds the proxy's user or password.
package proxy

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/net/http/httpproxy"
)

// A Proxy is a way out of a site's network. A nil one covers no host.
type Proxy struct {
	url    *url.URL
	choose func(*url.URL) (*url.URL, error)
	denied atomic.Pointer[time.Time] // when it last refused the password
}

// FromEnvironment is the proxy in HTTPS_PROXY, or else in HTTP_PROXY, for the hosts that NO_PROXY leaves to it. It is nil if there is none.
func FromEnvironment() (*Proxy, error) {
	env := httpproxy.FromEnvironment()
	return New(cmp.Or(env.HTTPSProxy, env.HTTPProxy), env.NoProxy)
}

// ForRequest is http.ProxyFromEnvironment, but reads an address as New does.
func ForRequest(r *http.Request) (*url.URL, error) {
	env := httpproxy.FromEnvironment()
	address := env.HTTPProxy
	if r.URL.Scheme == "https" {
		address = env.HTTPSProxy
	}
	p, err := New(address, env.NoProxy)
	if !p.Covers(net.JoinHostPort(r.URL.Hostname(), cmp.Or(r.URL.Port(), ports[r.URL.Scheme]))) {
		return nil, err
	}
	return p.url, nil
}

var (
	ports      = map[string]string{"http": "80", "https": "443", "socks5": "1080", "socks5h": "1080"}
	errAddress = errors.New("HTTPS_PROXY or HTTP_PROXY holds no proxy's address; write one like http://USER:PASSWORD@proxy.example:3128")
)

// New takes the values of HTTPS_PROXY and NO_PROXY.
func New(address, exceptions string) (*Proxy, error) {
	if address = strings.TrimSpace(address); address == "" {
		return nil, nil
	}
	scheme, rest, found := strings.Cut(address, "://")
	if scheme = strings.ToLower(scheme); !found {
		scheme, rest = "http", address
	}
	// People leave / # and ? in a password as they are, and url.Parse would then take its start for the port.
	at := strings.LastIndexByte(rest, '@')
	u, err := url.Parse(scheme + "://" + rest[at+1:])
	if err != nil || ports[scheme] == "" || u.Hostname() == "" {
		return nil, errAddress // url.Parse quotes its input
	}
	u = &url.URL{Scheme: scheme, Host: net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), ports[scheme]))}
	choose := (&httpproxy.Config{HTTPSProxy: u.String(), NoProxy: exceptions}).ProxyFunc()
	if at >= 0 {
		user, password, _ := strings.Cut(rest[:at], ":")
		u.User = url.UserPassword(unescaped(user), unescaped(password))
	}
	return &Proxy{url: u, choose: choose}, nil
}

func unescaped(text string) string {
	if plain, err := url.PathUnescape(text); err == nil {
		return plain
	}
	return text
}

// String is the proxy's host and port.
func (p *Proxy) String() string { return p.url.Host }

// Covers reports whether HOST:PORT is for the proxy. Loopback never is, since that would be the proxy's own.
func (p *Proxy) Covers(hostPort string) bool {
	if p == nil {
		return false
	}
	chosen, _ := p.choose(&url.URL{Scheme: "https", Host: hostPort}) // it fails only under CGI
	return chosen != nil
}

// An Error says why a proxy gave no tunnel, and what to do.
type Error struct{ text string }

func (e *Error) Error() string { return e.text }

func (p *Proxy) errorf(format string, args ...any) error {
	return &Error{"the proxy " + p.String() + " " + fmt.Sprintf(format, args...)}
}
