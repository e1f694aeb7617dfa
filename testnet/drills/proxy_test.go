//go:build drills && linux

package drills

import (
	"net"
	"os"
	"runtime"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"consilium/gossip/proxy/proxytest"
	"consilium/node/admin"
)

// inNamespace opens a socket there. The thread is never unlocked, so it ends with its goroutine.
func inNamespace[T any](namespace string, open func() (T, error)) (socket T, err error) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		runtime.LockOSThread()
		var file *os.File
		if file, err = os.Open("/run/netns/" + namespace); err != nil {
			return
		}
		defer func() { _ = file.Close() }()
		if err = unix.Setns(int(file.Fd()), unix.CLONE_NEWNET); err == nil {
			socket, err = open()
		}
	}()
	<-done
	return socket, err
}

// Site e has loopback alone, where the proxy listens. The proxy goes out from a host of its own, and alone knows the names of a and b.
func TestASiteWhoseOnlyWayOutIsAProxy(t *testing.T) {
	l := newLAN(t, 5)
	gateway, inside := l.namespaces[3], l.namespaces[4]
	shell(t, "ip", "-n", inside, "link", "set", "drill4", "down")
	if routes := shell(t, "ip", "-n", inside, "route"); routes != "" {
		t.Fatalf("the site has routes: %s", routes)
	}
	proxy := proxytest.Start(t, must(inNamespace(inside, func() (net.Listener, error) { return net.Listen("tcp", "127.0.0.1:0") })),
		map[string]string{"a.drill.test": hostAddress(0), "b.drill.test": hostAddress(1), hostAddress(2): hostAddress(2)},
		func(network, address string) (net.Conn, error) {
			return inNamespace(gateway, func() (net.Conn, error) { return net.Dial(network, address) })
		})

	others := []*site{
		newSite(t, "a", fewImages, l.listenAddress(0), "--announce", "/dns4/a.drill.test/tcp/4710"),
		newSite(t, "b", fewImages, l.listenAddress(1)+"/ws", "--announce", "/dns4/b.drill.test/tcp/4710/ws"),
		newSite(t, "c", 0, l.listenAddress(2)),
	}
	e := newSite(t, "e", fewImages, "none")
	launch := func(s *site, namespace, proxy string) {
		s.launcher = []string{"ip", "netns", "exec", namespace, "env", "-i", "HTTPS_PROXY=" + proxy, program}
	}
	for host, s := range others {
		launch(s, l.namespaces[host], "")
	}
	sites := append(others[:3:3], e)
	found(t, sites, "rounds=3") // and no round without e, as three sites must train
	start(others...)
	await(t, "the listeners", others, func(s admin.Status) bool { return s.Running && s.Phase != "starting" })

	doctor := func(proxy, want string, times int) {
		t.Helper()
		launch(e, inside, proxy)
		out, err := e.command("doctor").CombinedOutput()
		if t.Logf("%s", out); strings.Count(string(out), want) != times || (err == nil) != strings.HasPrefix(want, "reached") || strings.Contains(string(out), "sesame") {
			t.Errorf("the doctor should say %q (%v)", want, err)
		}
	}
	doctor("", "set HTTPS_PROXY", 3)
	doctor(strings.Replace(proxy.URL, "sesame", "not-sesame", 1), "wants another user and password", 3)
	doctor(proxy.URL, "reached through the proxy", 3)

	e.start()
	await(t, "the end", sites, func(s admin.Status) bool { return s.Done })
	doctor(proxy.URL, "reached through the proxy", 3)
	agreed(t, sites...)
	if history := e.history(); len(history) != 3 || slices.ContainsFunc(history, func(r admin.Round) bool { return !slices.Contains(r.Roster, "e") }) {
		t.Errorf("the history is %+v", history)
	}
	if asked := proxy.Asked(); !slices.Equal(asked, []string{hostAddress(2) + ":4710", "a.drill.test:4710", "b.drill.test:4710"}) {
		t.Errorf("the proxy was asked for %v", asked)
	}
	if log := string(must(os.ReadFile(e.log.Name()))); strings.Contains(log, "sesame") {
		t.Errorf("the password is in the log:\n%s", log)
	}
}
