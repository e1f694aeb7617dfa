package node

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"testing"
	"time"

	"consilium/node/admin"
	"consilium/node/charter"
	"consilium/node/internal/neighbours"
	"consilium/node/task"
	"consilium/node/task/tasks"
)

func sign(r admin.Request, signers ...*testSite) {
	for _, s := range signers {
		s.t.Helper()
		_, err := s.Sign(s.t.Context(), r)
		check(s.t, err)
	}
}

// pass has the signers sign, and waits until the motion has passed at each of them.
func pass(r admin.Request, signers ...*testSite) {
	t := signers[0].t
	t.Helper()
	passed := len(signers[0].view.Load().Head.Motions)
	sign(r, signers...)
	for _, s := range signers {
		await(t, r.Kind, []*testSite{s}, func(admin.Status) bool { return len(s.view.Load().Head.Motions) > passed })
	}
}

func (s *testSite) accept(from *testSite) {
	var invitation bytes.Buffer
	check(s.t, from.Invitation(s.t.Context(), &invitation))
	path := filepath.Join(s.t.TempDir(), "invitation.toml")
	check(s.t, os.WriteFile(path, invitation.Bytes(), 0o600))
	check(s.t, Join(s.t.Context(), s.dir, must(tasks.ReadCharter(path))))
}

func (f *federation) invite(by, newcomer *testSite) {
	newcomer.accept(by)
	f.sites = append(f.sites, newcomer)
	f.start(newcomer)
}

func TestMembersAreAddedRekeyedAndRemoved(t *testing.T) {
	t.Parallel()
	f := newFederation(t, 4, "rounds=1")
	a, b, c, d := f.sites[0], f.sites[1], f.sites[2], f.sites[3]
	f.start(f.sites...)
	finish(t, 1, f.sites...)

	e := newSite(t, "e", 50)
	refused(t, Join(t.Context(), e.dir, f.charter), "does not name e")
	add := admin.Request{Kind: "add", Card: e.cardFile()}
	sign(add, a)
	f.invite(a, e)
	time.Sleep(2 * time.Second)
	if status := e.status(); status.Phase != "joining" || status.Height != 0 || status.BytesReceived > 0 {
		t.Fatalf("on one signature the newcomer got as far as %+v", status)
	}
	pass(add, b, c)
	await(t, "e's admission", f.sites, func(s admin.Status) bool { return s.Phase == "done" && s.Height == b.status().Height })
	pass(admin.Request{Kind: "extend", Number: 1}, a, b, c, e)
	finish(t, 2, f.sites...)

	d.stop()
	again := newSite(t, "d", 40)
	refused(t, Join(t.Context(), again.dir, f.charter), "other keys")
	sign(admin.Request{Kind: "replace", Name: "d", Card: again.cardFile()}, a, b, c, e)
	f.invite(e, again)
	all := []*testSite{a, b, c, again, e}
	await(t, "d's new keys", all, func(s admin.Status) bool {
		return len(again.view.Load().Head.Motions) == 3 && s.Phase == "done" && s.Height == again.status().Height
	})

	pass(admin.Request{Kind: "remove", Name: "a"}, b, c, again, e)
	await(t, "a's removal", []*testSite{a}, func(s admin.Status) bool { return s.Phase == "removed" })
	<-a.ended
	_, err := b.Sign(t.Context(), admin.Request{Kind: "add", Card: a.cardFile()})
	refused(t, err, "cannot come back")
	newcomer := newSite(t, "f", 0)
	sign(admin.Request{Kind: "add", Card: newcomer.cardFile()}, b)
	newcomer.accept(b)
	waiting := must(newcomer.open())
	if let := (neighbours.Site{Site: waiting.site}).Admitted(b.view.Load().Head, b.view.Load().Peers); len(let) != 5 || slices.Contains(let, a.card.Keys().Signing) {
		t.Errorf("a newcomer that has caught up lets in %x", let)
	}
	check(t, waiting.Close())
	pass(admin.Request{Kind: "extend", Number: 1}, b, c, again)
	finish(t, 3, all[1:]...)
	if got := rosters(again); !slices.Equal(got, []string{"abcd", "abcde", "bcde"}) {
		t.Errorf("the rosters are %v", got)
	}
}

func TestPauseSetRollbackResume(t *testing.T) {
	t.Parallel()
	f := newFederation(t, 4, "rounds=5")
	a, d, quorum := f.sites[0], f.sites[3], f.sites[:3]
	a.limit.Store(2)
	f.start(f.sites...)
	await(t, "round 2", f.sites, atRound(2))
	before := a.history()

	sign(admin.Request{Kind: "pause"}, quorum...)
	await(t, "the signatures to spread", f.sites, func(admin.Status) bool {
		return !slices.ContainsFunc(f.sites, func(s *testSite) bool {
			motions := must(s.Motions(t.Context()))
			return len(motions) != 1 || len(motions[0].Signers) != 3
		})
	})
	a.limit.Store(0)
	await(t, "the pause", f.sites, func(s admin.Status) bool { return s.Phase == "paused" && s.Round == 3 })
	if late := must(d.Sign(t.Context(), admin.Request{Kind: "pause"})); !late.Passed {
		t.Errorf("the fourth admin was told %+v", late)
	}

	for want, r := range map[string]admin.Request{
		"paused already":    {Kind: "pause"},
		"is fixed":          {Kind: "set", Setting: "model.size=32"},
		"needs from 5":      {Kind: "set", Setting: "exchange.min_sites=5"},
		"no round 4":        {Kind: "rollback", Number: 4},
		"no member":         {Kind: "remove", Name: "z"},
		"member already":    {Kind: "add", Card: a.cardFile()},
		"these keys":        {Kind: "replace", Name: "a", Card: a.cardFile()},
		"cannot be extende": {Kind: "extend"},
	} {
		_, err := d.Sign(t.Context(), r)
		refused(t, err, want)
	}

	// Two spellings of one value are one motion.
	sign(admin.Request{Kind: "set", Setting: "exchange.density=1.0"}, a)
	pass(admin.Request{Kind: "set", Setting: " exchange.density = 1"}, f.sites[1], d)
	await(t, "the setting", f.sites, func(s admin.Status) bool { return s.Height == d.status().Height })
	if a.reseeds.Load() > 0 {
		t.Error("a run with no fault left its seed")
	}
	pass(admin.Request{Kind: "rollback", Number: 1}, quorum...)
	await(t, "the rollback", f.sites, func(s admin.Status) bool { return s.Phase == "paused" && s.Round == 1 })
	pass(admin.Request{Kind: "resume"}, quorum...)
	finish(t, 5, f.sites...)

	if a.reseeds.Load() == 0 {
		t.Error("the rounds after the rollback were trained as before, so two sums could be compared exactly")
	}
	after := d.history()
	if after[0].StateHash != before[0].StateHash || after[1].StateHash == before[1].StateHash {
		t.Errorf("the history was %+v and is %+v", before, after)
	}
	if size := d.status().UpdateBytes; size < 4*len(must(tasks.For(f.charter).Start()).State()) {
		t.Errorf("at density 1 a contribution has %d bytes", size)
	}
	var passed []string
	for _, motion := range must(d.Audit(t.Context())).Motions {
		passed = append(passed, motion.Motion)
	}
	if !slices.Equal(passed, []string{"pause", "set exchange.density=1", "rollback 1", "resume"}) {
		t.Errorf("the audit lists %v", passed)
	}
}

func TestRollbackIsSignedOnlyWithItsCheckpointInHand(t *testing.T) {
	t.Parallel()
	const rounds = mostKept + 6
	f := newFederation(t, 4, "rounds="+strconv.Itoa(rounds), "exchange.dropout_after=8s", "trust.on_accuracy=warn")
	a, b, c, d := f.sites[0], f.sites[1], f.sites[2], f.sites[3]
	for _, s := range f.sites { // or noise would choose the best round, which everyone keeps
		p := &peaking{testSite: s, after: 1}
		s.custom = func(*charter.Charter) task.Learner { return p }
	}
	b.limit.Store(2)
	f.start(f.sites...)
	await(t, "round 2", f.sites, atRound(2))
	a.stop()
	b.limit.Store(0)
	finish(t, rounds, b, c, d)

	// Only a, which skips the rounds between, still holds round 2.
	back := admin.Request{Kind: "rollback", Number: 2, Pause: true}
	_, err := b.Sign(t.Context(), back)
	refused(t, err, "neither this site nor a neighbour")
	f.start(a)
	finish(t, rounds, f.sites...)
	await(t, "a link to a", []*testSite{b}, func(admin.Status) bool {
		link := must(b.Peers(t.Context()))[0]
		return link.Direct && link.Connected
	})
	sign(back, b)
	a.stop()
	pass(back, c, d)
	await(t, "the rollback", f.sites[1:], func(s admin.Status) bool { return s.Paused && s.Round == 2 })
}
