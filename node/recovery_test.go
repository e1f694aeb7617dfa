package node

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"consilium/node/admin"
	"consilium/node/internal/home"
	"consilium/store"
)

func atRound(round int) func(admin.Status) bool {
	return func(s admin.Status) bool { return s.Round >= round }
}

func (s *testSite) backUp() string {
	var backup bytes.Buffer
	check(s.t, s.Backup(s.t.Context(), &backup))
	path := filepath.Join(s.t.TempDir(), "backup")
	check(s.t, os.WriteFile(path, backup.Bytes(), 0o600))
	return path
}

func TestAllSitesRestartInMidRound(t *testing.T) {
	t.Parallel()
	f := newFederation(t, 3, "rounds=3", large)
	f.sites[0].limit.Store(1)
	f.start(f.sites...)
	await(t, "round 1", f.sites, atRound(1))
	first := f.sites[0].history()[0].StateHash
	for _, s := range f.sites {
		s.stop()
	}
	f.sites[0].limit.Store(0)
	f.start(f.sites...)
	finish(t, 3, f.sites...)
	if got := f.sites[0].history()[0].StateHash; got != first {
		t.Errorf("round 1 ended on %s, and after the restart on %s", first, got)
	}
}

// The others go on for more heights than they keep messages, so replay is no way back.
func TestSiteComesBackFromFarBehind(t *testing.T) {
	t.Parallel()
	const held, rounds = mostKept + 4, mostKept + 7
	f := newFederation(t, 4, "rounds="+strconv.Itoa(rounds), "exchange.dropout_after=5s")
	a, d := f.sites[0], f.sites[3]
	a.limit.Store(1)
	f.start(f.sites...)
	await(t, "round 1", f.sites, atRound(1))
	backup := d.backUp()
	d.stop()
	a.limit.Store(held)
	await(t, "the others to go on", f.sites[:3], atRound(held))

	check(t, os.RemoveAll(d.dir))
	check(t, Restore(t.Context(), d.dir, backup))
	f.start(d)
	await(t, "d to catch up from its backup", f.sites, atRound(held))

	d.stop()
	check(t, os.RemoveAll(filepath.Join(d.dir, home.StoreDir)))
	f.start(d)
	await(t, "d to catch up with no store", f.sites, func(s admin.Status) bool { return s.Round == held && s.Phase != "catching up" })
	a.limit.Store(0)
	finish(t, rounds, f.sites...)
	if got := rosters(d); got[held-1] != "abc" || got[rounds-1] != "abcd" {
		t.Errorf("the rosters are %v", got)
	}
	if lost, kept := must(d.Disclosure(t.Context())).Unlisted, must(a.Disclosure(t.Context())).Unlisted; lost < 1 || kept != 0 {
		t.Errorf("the wiped site owns to %d unlisted contributions, and another to %d", lost, kept)
	}
}

func TestWipedFounderCatchesUpFromALaterMember(t *testing.T) {
	t.Parallel()
	f := newFederation(t, 3, "rounds=1", large)
	a, b, c, e := f.sites[0], f.sites[1], f.sites[2], newSite(t, "e", 0)
	f.start(f.sites...)
	finish(t, 1, f.sites...)
	sign(admin.Request{Kind: "add", Card: e.cardFile()}, a, b, c)
	f.invite(a, e)
	await(t, "e's admission", f.sites, func(s admin.Status) bool {
		return len(e.view.Load().Head.Motions) == 1 && s.Height == e.status().Height
	})
	// A record must follow the one that admits e, for a site to land on.
	sign(admin.Request{Kind: "pause"}, a, b, c)
	await(t, "the pause", f.sites, func(s admin.Status) bool { return s.Paused })
	a.stop()
	b.stop()
	c.stop()
	check(t, os.RemoveAll(filepath.Join(c.dir, home.StoreDir)))
	f.start(c)
	await(t, "c to catch up", []*testSite{c}, func(s admin.Status) bool { return s.Height == e.status().Height })
}

func TestRestoreRefusesAndLosesNothing(t *testing.T) {
	t.Parallel()
	f := newFederation(t, 3, large)
	a, b := f.sites[0], f.sites[1]
	f.start(a)
	backup := a.backUp()
	refused(t, Restore(t.Context(), a.dir, backup), "already runs")
	a.stop()
	refused(t, Restore(t.Context(), a.dir, backup), "has a store")
	check(t, os.RemoveAll(filepath.Join(b.dir, home.StoreDir)))
	refused(t, Restore(t.Context(), b.dir, backup), "another site")

	whole := must(os.ReadFile(backup))
	flipped := slices.Clone(whole)
	flipped[len(flipped)/2] ^= 1
	for want, contents := range map[string][]byte{
		"cut short":      whole[:len(whole)/2],
		"checksum error": flipped,
		"newer release":  append(slices.Clone(whole[:len(whole)-1]), '2'),
	} {
		check(t, os.WriteFile(backup, contents, 0o600))
		dir := t.TempDir()
		refused(t, Restore(t.Context(), dir, backup), want)
		if entries := must(os.ReadDir(dir)); len(entries) > 1 {
			t.Errorf("a backup refused as %q left %v", want, entries)
		}
	}
}

func TestSiteKnowsWhenAFlippedBitTookAVote(t *testing.T) {
	t.Parallel()
	a := newFederation(t, 3).sites[0]
	n := must(a.open())
	dir, killed, vote := filepath.Join(a.dir, home.StoreDir), filepath.Join(t.TempDir(), home.StoreDir), []byte("a vote")
	wary := n.view.Load().Incomplete
	check(t, n.site.Store.Commit(store.Change{Messages: []store.Message{{Bytes: vote}}}))
	check(t, errors.Join(os.CopyFS(killed, os.DirFS(dir)), n.Close(), os.RemoveAll(dir), os.Rename(killed, dir)))
	log := must(filepath.Glob(filepath.Join(dir, "*.mem")))[0]
	contents := must(os.ReadFile(log))
	contents[bytes.Index(contents, vote)] ^= 1
	check(t, os.WriteFile(log, contents, 0o600))
	n = must(a.open())
	if wary || !n.view.Load().Incomplete || !must(n.LostWrites()) {
		t.Errorf("it held its votes before: %t, and after: %t", wary, n.view.Load().Incomplete)
	}
	check(t, n.Close())
}

func TestOpenRefuses(t *testing.T) {
	t.Parallel()
	f := newFederation(t, 3, large)
	a, b, c := f.sites[0], f.sites[1], f.sites[2]
	f.start(a)
	_, err := a.open()
	refused(t, err, "already runs")

	edit := func(s *testSite, name, old, new string) {
		path := filepath.Join(s.dir, name)
		check(t, os.WriteFile(path, []byte(strings.Replace(string(must(os.ReadFile(path))), old, new, 1)), 0o600))
	}
	edit(b, home.SiteFile, "/ip4/127.0.0.1/tcp/0", a.Card().Addresses[0])
	_, err = b.open()
	refused(t, err, "is unavailable")
	edit(b, home.SiteFile, "name = 'b'", "name = 'B'")
	_, err = b.open()
	refused(t, err, "know this site as b")
	edit(b, home.CharterFile, "epochs = 1", "epochs = 2")
	_, err = b.open()
	refused(t, err, "another charter")

	for _, checkpoint := range must(filepath.Glob(filepath.Join(c.dir, home.StoreDir, "*.blob"))) {
		contents := must(os.ReadFile(checkpoint))
		contents[len(contents)/2] ^= 1
		check(t, os.WriteFile(checkpoint, contents, 0o600))
	}
	if _, err = c.open(); !errors.Is(err, store.ErrDamaged) {
		t.Errorf("a damaged store gave %v", err)
	}
}
