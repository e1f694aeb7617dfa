// Package proxytest is an HTTP proxy for tests.
package proxytest

import (
	"encoding/base64"
	"io"
	"net"
	"net/http"
	"slices"
	"sync"
	"testing"
)

// Password is that of the user "site". It is awkward on purpose.
const Password = "12/sesame#@?"

// A Server tunnels to the hosts in its table, and to no other.
type Server struct {
	// URL holds the user and the password.
	URL string

	hosts map[string]string
	dial  func(network, address string) (net.Conn, error)
	mu    sync.Mutex
	asked []string
}

// Start serves until the test ends. hosts gives the IP address of each host.
func Start(t testing.TB, listener net.Listener, hosts map[string]string, dial func(network, address string) (net.Conn, error)) *Server {
	s := &Server{URL: "http://site:" + Password + "@" + listener.Addr().String(), hosts: hosts, dial: dial}
	server := &http.Server{Handler: http.HandlerFunc(s.serve)}
	go func() { _ = server.Serve(listener) }() // it ends when the server is closed
	t.Cleanup(func() { _ = server.Close() })
	return s
}

// Asked lists, in order of name, each HOST:PORT to which a tunnel was asked.
func (s *Server) Asked() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Compact(slices.Sorted(slices.Values(s.asked)))
}

func (s *Server) serve(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	s.asked = append(s.asked, r.Host)
	s.mu.Unlock()
	if r.Header.Get("Proxy-Authorization") != "Basic "+base64.StdEncoding.EncodeToString([]byte("site:"+Password)) {
		w.WriteHeader(http.StatusProxyAuthRequired)
		return
	}
	ip, allowed := s.hosts[r.URL.Hostname()]
	if !allowed || r.Method != http.MethodConnect {
		w.WriteHeader(http.StatusForbidden)
		return
	}
	far, err := s.dial("tcp", net.JoinHostPort(ip, r.URL.Port()))
	if err != nil {
		w.WriteHeader(http.StatusBadGateway)
		return
	}
	defer func() { _ = far.Close() }()
	near, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	_, _ = io.WriteString(near, "HTTP/1.1 200 Connection established\r\n\r\n")
	go func() {
		_, _ = io.Copy(near, far)
		_ = near.Close()
	}()
	_, _ = io.Copy(far, near)
}
