//go:build drills && linux

package drills

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"consilium/node/admin"
)

func TestPartitions(t *testing.T) {
	l := newLAN(t, 7)
	sites := l.sites(t)
	found(t, sites, endless, "exchange.dropout_after=4s")
	start(sites...)
	awaitRoster(t, sites...)
	split := func(first int) { l.link(func(from, to int) bool { return from < first == (to < first) }) }
	noQuorum := func(s admin.Status) bool { return s.Phase == "no quorum" }

	split(5)
	awaitRoster(t, sites[:5]...)
	await(t, "no quorum among the two", sites[5:], noQuorum)
	awaitRound(t, sites[0].status().Round+20, sites[:5]...)
	split(7)
	awaitRound(t, sites[0].status().Round, sites[5:]...)
	awaitRoster(t, sites...)

	split(4)
	await(t, "no quorum on either side", sites, noQuorum)
	stuck := sites[0].status()
	time.Sleep(20 * time.Second)
	for i, s := range sites {
		status, others := s.status(), []string{"e", "f", "g"}
		if i >= 4 {
			others = []string{"a", "b", "c", "d"}
		}
		// A round that was decided just before the cut may have been applied on one side only.
		if status.Round > stuck.Round+1 || !noQuorum(status) || !slices.Equal(status.WaitingFor, others) {
			t.Errorf("split at round %d, %s says %+v", stuck.Round, s.name, status)
		}
	}
	t.Log(stuck.Why)
	split(7)
	awaitRound(t, stuck.Round+3, sites...)
	awaitRoster(t, sites...)
	agreed(t, sites...)
}

// runToTheEnd also wants every site with images in the last round.
func runToTheEnd(t *testing.T, sites []*site, trainers int) {
	found(t, sites, "rounds=5")
	start(sites...)
	finish(t, sites...)
	if history := sites[0].history(); len(history) != 5 || len(history[4].Roster) != trainers {
		t.Errorf("the history is %+v", history)
	}
}

func TestLossAndDelay(t *testing.T) {
	l := newLAN(t, 7)
	l.impair(0.05, 100*time.Millisecond)
	runToTheEnd(t, l.sites(t), 7)
}

func TestOutboundOnlyBehindOneRelay(t *testing.T) {
	l := newLAN(t, 8)
	l.link(func(from, to int) bool { return from == 0 || to == 0 })
	sites := []*site{l.site(t, 0, 0, l.listenAddress(0))}
	for host := 1; host < 8; host++ {
		sites = append(sites, l.site(t, host, fewImages, "none"))
	}
	runToTheEnd(t, sites, 7)
}

func TestRing(t *testing.T) {
	l := newLAN(t, 7)
	l.link(func(from, to int) bool { return (from+1)%7 == to || (to+1)%7 == from })
	runToTheEnd(t, l.sites(t), 7)
}

// In a namespace, because libp2p dials QUIC from a socket that is bound to every interface.
func TestMixedTransportsAndNames(t *testing.T) {
	host := newLAN(t, 1).namespaces[0]
	sites := []*site{
		newSite(t, "quic", fewImages, "/ip4/127.0.0.1/udp/4710/quic-v1"),
		newSite(t, "websocket", fewImages, "/ip4/127.0.0.1/tcp/4712/ws"),
		newSite(t, "named", fewImages, "/ip4/127.0.0.1/tcp/4713", "--announce", "/dns4/localhost/tcp/4713"),
		newSite(t, "outbound", fewImages, "none"),
	}
	for _, s := range sites {
		s.launcher = []string{"ip", "netns", "exec", host, program}
	}
	runToTheEnd(t, sites, 4)
}

func TestAddressChanges(t *testing.T) {
	old := loopback(t)
	moving, outbound := newSite(t, "moving", fewImages, old), newSite(t, "outbound", fewImages, "none")
	sites := append(onLoopback(t, 2), moving, outbound)
	found(t, sites, endless, "exchange.dropout_after=3s")
	start(sites...)
	awaitRoster(t, sites...)

	moving.kill()
	settings := filepath.Join(moving.home, "site.toml")
	check(t, os.WriteFile(settings, []byte(strings.ReplaceAll(string(must(os.ReadFile(settings))), old, loopback(t))), 0o600))
	moving.start()
	awaitRound(t, sites[0].status().Round+2, sites...)
	await(t, "a direct link to the new address", []*site{outbound}, func(admin.Status) bool {
		return !slices.ContainsFunc(ask[struct{ Peers []admin.Peer }](outbound, "peers").Peers, func(p admin.Peer) bool { return !p.Direct })
	})
	awaitRoster(t, sites...)
	agreed(t, sites...)
}
