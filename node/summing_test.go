package node

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"consilium/node/admin"
	"consilium/node/internal/home"
)

func TestSlicesAreSummedThroughARelay(t *testing.T) {
	t.Parallel()
	f := newFederation(t, 4, "rounds=2", "exchange.summing=slices")
	for _, s := range f.sites[1:] { // they only dial, and so meet through the first
		path := filepath.Join(s.dir, home.SiteFile)
		check(t, os.WriteFile(path, bytes.ReplaceAll(must(os.ReadFile(path)), []byte("'/ip4/127.0.0.1/tcp/0'"), nil), 0o600))
	}
	f.start(f.sites...)
	finish(t, 2, f.sites...)
	if got := rosters(f.sites[0]); !slices.Equal(got, []string{"abcd", "abcd"}) {
		t.Errorf("the rosters are %v", got)
	}
	if peers := must(f.sites[1].Peers(t.Context())); !slices.ContainsFunc(peers, func(p admin.Peer) bool { return p.Name == "c" && !p.Direct }) {
		t.Errorf("b and c are linked, so nothing was relayed: %+v", peers)
	}
}

func TestSlicesGoOnWithoutASummerThatStops(t *testing.T) {
	t.Parallel()
	f := newFederation(t, 4, "rounds=2", "exchange.summing=slices", "exchange.dropout_after=5s")
	last := f.sites[3]
	last.limit.Store(1)
	f.start(f.sites...)
	await(t, "the second round", f.sites, func(s admin.Status) bool { return s.Round == 1 })
	last.stop()
	finish(t, 2, f.sites[:3]...)
	if got := rosters(f.sites[0]); got[1] != "abc" {
		t.Errorf("the rosters are %v", got)
	}
}
