//go:build drills && linux

package drills

import (
	"os"
	"path/filepath"
	"strconv"
	"testing"

	"consilium/node/admin"
)

func TestMotionsInARunningFederation(t *testing.T) {
	sites := onLoopback(t, 4)
	found(t, sites, endless, "exchange.dropout_after=3s")
	start(sites...)
	awaitRoster(t, sites...)
	a, b, c, d := sites[0], sites[1], sites[2], sites[3]
	passed := 0
	// pass has one admin type a command, sees rounds go by without it passing, and then has the rest type it.
	pass := func(admins []*site, command ...string) {
		t.Helper()
		admins[0].do(command...)
		if status := a.status(); !status.Paused {
			awaitRound(t, status.Round+3, a)
		}
		if motions := ask[admin.Audit](a, "audit").Motions; len(motions) != passed {
			t.Fatalf("one admin alone passed %v: %+v", command, motions)
		}
		for _, s := range admins[1:] {
			s.do(command...)
		}
		passed++
	}
	awaitPassed := func() {
		t.Helper()
		await(t, "the motion", sites[:3], func(admin.Status) bool { return len(ask[admin.Audit](a, "audit").Motions) == passed })
	}
	invite := func(newcomer *site, command ...string) {
		invitation := filepath.Join(t.TempDir(), "invitation.toml")
		a.do(append(command, "--invitation", invitation)...)
		newcomer.do("join", invitation)
		newcomer.start()
	}

	e := newSite(t, "e", fewImages, loopback(t))
	invite(e, "members", "add", e.card())
	pass([]*site{a, b, c}, "members", "add", e.card())
	awaitRoster(t, a, b, c, d, e)

	d.kill()
	check(t, os.RemoveAll(d.home))
	d = newSite(t, "d", fewImages, "none")
	invite(d, "members", "replace", "d", d.card())
	pass([]*site{a, b, c, e}, "members", "replace", "d", d.card())
	awaitPassed()
	awaitRoster(t, a, b, c, d, e)

	pass([]*site{a, b, c, d}, "members", "remove", "e")
	awaitPassed()
	awaitRoster(t, a, b, c, d)

	before := a.status().UpdateBytes
	pass([]*site{a, b, d}, "set", "exchange.density=0.5")
	await(t, "larger updates", []*site{a, b, c, d}, func(s admin.Status) bool { return s.UpdateBytes > before*3/2 })

	history := a.history()
	target := history[len(history)-2]
	pass([]*site{a, c, d}, "rollback", strconv.Itoa(target.Round), "--pause")
	await(t, "the rollback", []*site{a, b, c, d}, func(s admin.Status) bool {
		return s.Paused && s.Round == target.Round
	})
	pass([]*site{b, c, d}, "resume")
	awaitRound(t, target.Round+3, a, b, c, d)
	if got := b.history()[target.Round-1]; got.Round != target.Round || len(got.Roster) != len(target.Roster) {
		t.Errorf("round %d was %+v and is now %+v", target.Round, target, got)
	}
	agreed(t, a, b, c, d)
}
