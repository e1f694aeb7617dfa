package node

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"consilium/node/admin"
	"consilium/node/internal/home"
)

// checkLedger compares the ledger with what the site has really done, over all its lives.
func (s *testSite) checkLedger(floor *float64) {
	s.t.Helper()
	began := s.trainings.Load() // first, as a round may start meanwhile
	status := s.status()
	if *status.Epsilon < *floor || *status.Epsilon > 2 || int64(status.Budget.RoundsCharged) < began {
		s.t.Errorf("%s has spent %g after %g, and is charged for %d rounds of the %d that it began",
			s.card.Name, *status.Epsilon, *floor, status.Budget.RoundsCharged, began)
	}
	*floor = *status.Epsilon
}

func TestTheLedgerNeverFallsAndNeverPassesItsCap(t *testing.T) {
	t.Parallel()
	const rounds = 14
	f := newFederation(t, 4, "rounds=14", "privacy.epsilon=2", "exchange.dropout_after=8s")
	a, d, spent := f.sites[0], f.sites[3], make([]float64, 4)
	checkAll := func() {
		t.Helper()
		for i, s := range f.sites {
			s.checkLedger(&spent[i])
		}
	}
	a.limit.Store(1)
	f.start(f.sites...)
	await(t, "round 1", f.sites, atRound(1))
	backup := d.backUp()
	a.limit.Store(3)
	await(t, "round 3", f.sites, atRound(3))
	await(t, "the fourth charge", f.sites, func(s admin.Status) bool { return s.Budget.RoundsCharged == 4 })
	checkAll()

	// All stop in a round that they have paid for, and d loses its disk.
	for _, s := range f.sites {
		s.stop()
	}
	check(t, os.RemoveAll(d.dir))
	check(t, Restore(t.Context(), d.dir, backup))
	a.limit.Store(5)
	f.start(f.sites...)
	await(t, "round 5", f.sites, atRound(5))
	checkAll()

	pass(admin.Request{Kind: "rollback", Number: 4}, f.sites[:3]...)
	checkAll()
	a.limit.Store(0)
	await(t, "the budgets to end the run", f.sites, func(s admin.Status) bool { return s.Done })
	checkAll()
	reached := a.status().Round
	if reached >= rounds || slices.Max(spent) != 2 {
		t.Errorf("the run reached round %d, having spent %v", reached, spent)
	}

	closings := a.closings.Load()
	pass(admin.Request{Kind: "extend", Number: 5}, f.sites[:3]...)
	finish(t, reached, f.sites...)
	checkAll()
	if closings != 1 || a.closings.Load() != 1 || a.status().Test == nil || a.status().Test.Count == 0 {
		t.Errorf("the test images were scored %d times, and then %d; the scores are %+v", closings, a.closings.Load(), a.status().Test)
	}
	pass(admin.Request{Kind: "rollback", Number: reached - 1}, f.sites[:3]...)
	await(t, "an end with no new scores", f.sites, func(s admin.Status) bool { return s.Done && s.Round == reached-1 })
	checkAll()
	if a.closings.Load() != 1 || a.status().Test != nil {
		t.Errorf("another model was scored: %+v", a.status().Test)
	}
	_, err := a.Sign(t.Context(), admin.Request{Kind: "set", Setting: "privacy.epsilon=3"})
	refused(t, err, "is fixed")

	d.stop()
	check(t, os.Remove(filepath.Join(d.dir, home.LedgerFile)))
	_, err = d.open()
	refused(t, err, "does not record consent")
	check(t, Join(t.Context(), d.dir, f.charter))
	f.start(d)
	checkAll()
}
