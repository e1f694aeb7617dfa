package proxy

import (
	"bufio"
	"context"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"
)

func TestAddressesAsPeopleWriteThem(t *testing.T) {
	for address, want := range map[string]string{
		"proxy.test:3128":                     "http proxy.test:3128 ",
		" HTTP://proxy.test/ ":                "http proxy.test:80 ",
		"https://[::1]":                       "https [::1]:443 ",
		"site:sesame@proxy.test:8080":         "http proxy.test:8080 sesame",
		"http://site:se%40same@proxy.test":    "http proxy.test:80 se@same",
		`http://AD\site:12/s#e?@%@proxy.test`: "http proxy.test:80 12/s#e?@%",
	} {
		p, err := New(address, "")
		if err != nil {
			t.Fatalf("%s: %v", address, err)
		}
		if password, _ := p.url.User.Password(); p.url.Scheme+" "+p.String()+" "+password != want {
			t.Errorf("%s is read as %s", address, p.url)
		}
	}
	for _, address := range []string{"ftp://site:sesame@proxy.test", "http://site:sesame@", "http://site:sesame", "http://site:sesame@proxy test"} {
		if _, err := New(address, ""); err == nil || strings.Contains(err.Error(), "sesame") {
			t.Errorf("%s gives %v", address, err)
		}
	}
}

func FuzzNew(f *testing.F) {
	f.Add("http://site:", "@proxy.test:3128")
	f.Add("site:1/", "#@[::1]")
	f.Fuzz(func(t *testing.T, before, after string) {
		const secret = "sesame"
		if p, _ := New(before+secret+"@"+after, ""); p != nil && strings.Contains(p.String(), secret) && !strings.Contains(after, secret) {
			t.Errorf("the proxy is %s", p)
		}
	})
}

func TestEnvironment(t *testing.T) {
	t.Setenv("https_proxy", "")
	t.Setenv("HTTPS_PROXY", "")
	t.Setenv("http_proxy", "proxy.test:3128")
	t.Setenv("no_proxy", ".near.test,10.0.0.0/8")
	p, err := FromEnvironment()
	if err != nil {
		t.Fatal(err)
	}
	for host, want := range map[string]bool{"far.test": true, "192.0.2.1": true, "a.near.test": false, "10.1.2.3": false, "localhost": false, "127.0.0.1": false} {
		if p.Covers(host+":4710") != want {
			t.Errorf("that the proxy covers %s should be %v", host, want)
		}
	}
	for target, want := range map[string]bool{"http://far.test": true, "https://far.test": false, "http://a.near.test": false} {
		if got, err := ForRequest(httptest.NewRequest(http.MethodGet, target, nil)); err != nil || (got != nil) != want {
			t.Errorf("%s goes by %v (%v)", target, got, err)
		}
	}
}

// scripted is a proxy on loopback that plays its part once.
func scripted(t *testing.T, scheme string, play func(net.Conn)) *Proxy {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		if conn, err := listener.Accept(); err == nil {
			play(conn)
			_ = conn.Close()
		}
	}()
	p, _ := New(scheme+"://site:sesame@"+listener.Addr().String(), "")
	return p
}

func answering(answer string) func(net.Conn) {
	return func(conn net.Conn) {
		_, _ = http.ReadRequest(bufio.NewReader(conn))
		_, _ = io.WriteString(conn, answer)
	}
}

func TestATunnelKeepsWhatCameWithTheAnswer(t *testing.T) {
	for scheme, play := range map[string]func(net.Conn){
		"http": answering("HTTP/1.0 200 OK\r\n\r\nhello"),
		"socks5": func(conn net.Conn) {
			for _, answer := range []string{"\x05\x00", "\x05\x00\x00\x01\x00\x00\x00\x00\x00\x00hello"} {
				_, _ = conn.Read(make([]byte, 100))
				_, _ = io.WriteString(conn, answer)
			}
		},
	} {
		conn, err := scripted(t, scheme, play).Dial(t.Context(), "north.test:4710")
		if err != nil {
			t.Fatal(err)
		}
		if got, _ := io.ReadAll(conn); string(got) != "hello" || conn.Close() != nil {
			t.Errorf("over %s came %q", scheme, got)
		}
	}
}

func TestARefusedPasswordIsNotTriedAgainAtOnce(t *testing.T) {
	p := scripted(t, "http", answering("HTTP/1.1 407\r\n\r\n")) // which would leave a second request unanswered
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
	defer cancel()
	for range 2 {
		if _, err := p.Dial(ctx, "north.test:4710"); err == nil || !strings.Contains(err.Error(), "status 407") {
			t.Errorf("got %v", err)
		}
	}
}

func TestRefusalsGiveTheCauseAndNoPassword(t *testing.T) {
	for answer, want := range map[string]string{
		"HTTP/1.1 407 not sesame\r\n\r\n": "wants another user and password",
		"HTTP/1.1 403\r\n\r\n":            "forbids a tunnel to north.test:4710",
		"HTTP/1.1 503 No DNS\r\n\r\n":     "cannot reach north.test:4710",
		"sesame?\r\n":                     "does not answer as an HTTP proxy",
	} {
		_, err := scripted(t, "http", answering(answer)).Dial(t.Context(), "north.test:4710")
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "sesame") {
			t.Errorf("%q gives %v", answer, err)
		}
	}
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	silent := scripted(t, "http", func(conn net.Conn) {
		answering("")(conn)
		cancel()
		_, _ = io.ReadAll(conn)
	})
	if _, err := silent.Dial(ctx, "north.test:4710"); err == nil || !strings.Contains(err.Error(), "in time") {
		t.Errorf("silence gives %v", err)
	}
}
