//go:build drills && linux

package drills

import (
	"fmt"
	"math/rand/v2"
	"os"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// lan joins network namespaces through TUN devices. It carries each packet
// itself, so it can cut, lose and delay them on a kernel with no netem.
type lan struct {
	namespaces []string
	devices    []*os.File

	mu     sync.Mutex
	linked func(from, to int) bool
	loss   float64
	delay  time.Duration // each way
}

func hostAddress(host int) string { return fmt.Sprintf("10.77.0.%d", host+1) }

func newLAN(t *testing.T, hosts int) *lan {
	needs(t, true, "ip")
	l := &lan{linked: func(int, int) bool { return true }}
	for host := range hosts {
		namespace, name := fmt.Sprintf("drill-%d-%d", os.Getpid(), host), fmt.Sprint("drill", host)
		shell(t, "ip", "netns", "add", namespace)
		t.Cleanup(func() { shell(t, "ip", "netns", "delete", namespace) })
		fd, request := must(unix.Open("/dev/net/tun", unix.O_RDWR|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)), must(unix.NewIfreq(name))
		request.SetUint16(unix.IFF_TUN | unix.IFF_NO_PI)
		check(t, unix.IoctlIfreq(fd, unix.TUNSETIFF, request))
		device := os.NewFile(uintptr(fd), name)
		t.Cleanup(func() { check(t, device.Close()) })
		shell(t, "ip", "link", "set", name, "netns", namespace)
		shell(t, "ip", "-n", namespace, "address", "add", hostAddress(host)+"/24", "dev", name)
		shell(t, "ip", "-n", namespace, "link", "set", name, "up")
		shell(t, "ip", "-n", namespace, "link", "set", "lo", "up")
		l.namespaces, l.devices = append(l.namespaces, namespace), append(l.devices, device)
	}
	for host := range hosts {
		go l.carry(host)
	}
	return l
}

func (l *lan) link(linked func(from, to int) bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.linked = linked
}

func (l *lan) impair(loss float64, delay time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.loss, l.delay = loss, delay
}

func (l *lan) carry(from int) {
	type packet struct {
		bytes []byte
		to    int
		due   time.Time
	}
	queue := make(chan packet, 1<<14)
	defer close(queue)
	go func() {
		for p := range queue {
			time.Sleep(time.Until(p.due))
			_, _ = l.devices[p.to].Write(p.bytes) // a network may lose a packet
		}
	}()
	for {
		bytes := make([]byte, 1500)
		n, err := l.devices[from].Read(bytes)
		if err != nil {
			return
		}
		const ipv4, lastByteOfDestination = 4, 19
		to := int(bytes[lastByteOfDestination]) - 1
		l.mu.Lock()
		passes := bytes[0]>>4 == ipv4 && to >= 0 && to < len(l.devices) && l.linked(from, to) && rand.Float64() >= l.loss
		due := time.Now().Add(l.delay)
		l.mu.Unlock()
		if passes {
			queue <- packet{bytes[:n], to, due}
		}
	}
}

func (l *lan) listenAddress(host int) string { return "/ip4/" + hostAddress(host) + "/tcp/4710" }

func (l *lan) site(t *testing.T, host, images int, listen string) *site {
	s := newSite(t, string(rune('a'+host)), images, listen)
	s.launcher = []string{"ip", "netns", "exec", l.namespaces[host], program}
	return s
}

// sites puts a listening site with images on every host.
func (l *lan) sites(t *testing.T) (sites []*site) {
	for host := range l.namespaces {
		sites = append(sites, l.site(t, host, fewImages, l.listenAddress(host)))
	}
	return sites
}
