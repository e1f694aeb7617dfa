package node

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"consilium/model/external"
	"consilium/node/admin"
	"consilium/node/charter"
)

func causesOf(faults []admin.Fault) string {
	var causes []string
	for _, f := range faults {
		causes = append(causes, string(f.Cause))
	}
	return strings.Join(causes, " ")
}

func TestFaults(t *testing.T) {
	now, rules, down := time.Now(), new(charter.Charter), new(external.Health)
	rules.Exchange.DropoutAfter.Value, rules.Exchange.RoundTimeout.Value = time.Minute, 10*time.Minute
	for _, c := range []struct {
		status        admin.Status
		still, waited time.Duration
		voids         int
		want          string
	}{
		{status: admin.Status{Phase: "training", Trainer: &external.Health{Ready: true}}, waited: 15 * time.Minute, voids: 2},
		{status: admin.Status{Phase: "paused"}, waited: time.Hour},
		{status: admin.Status{Phase: "done", Trainer: down}, waited: time.Hour},
		{status: admin.Status{Phase: "too few sites"}, waited: time.Second},
		{status: admin.Status{Phase: "too few sites"}, waited: time.Hour, want: "too_few_sites"},
		{status: admin.Status{Phase: "done"}, still: 2 * time.Minute, want: "stuck"},
		{status: admin.Status{Phase: "joining"}, want: "no_member"},
		{status: admin.Status{Phase: "no quorum", Trainer: down}, want: "no_quorum trainer_down"},
		{status: admin.Status{Phase: "collecting", Abstains: "It failed."}, voids: 3, want: "void_rounds abstains"},
		{status: admin.Status{Phase: "agreeing"}, waited: time.Hour, want: "stalled"},
	} {
		v := &view{live: live{rules: rules}, at: now.Add(-c.still), stepped: now.Add(-c.waited)}
		v.Head.Voids = c.voids
		if got := causesOf(faults(c.status, v, now)); got != c.want {
			t.Errorf("%s has the faults %q, want %q", c.status.Phase, got, c.want)
		}
	}
	if got := causesOf(faults(admin.Status{}, nil, now)); got != "starting" {
		t.Errorf("a node with no view has the faults %q", got)
	}
}

func TestHealthTellsOfNoQuorumAndOfAStuckLoop(t *testing.T) {
	t.Parallel()
	f := newFederation(t, 4, "rounds=1")
	a := f.sites[0]
	expect := func(code int, causes string) {
		t.Helper()
		if got, want := fmt.Sprint(a.health(), " ", causesOf(a.status().Faults)), fmt.Sprint(code, " ", causes); got != want {
			t.Errorf("the health is %q, want %q", got, want)
		}
	}
	f.start(a)
	expect(http.StatusServiceUnavailable, "no_quorum")
	f.start(f.sites[1:]...)
	finish(t, 1, f.sites...)
	expect(http.StatusOK, "")

	held, release := make(chan struct{}), make(chan struct{})
	defer close(release)
	a.calls <- func() error { //nolint:unparam // the loop sets the type
		old := *a.view.Load()
		old.at = old.at.Add(-stuckAfter)
		a.view.Store(&old)
		close(held)
		<-release
		return nil
	}
	<-held
	expect(http.StatusServiceUnavailable, "stuck")
	if failed := a.failedChecks(); !strings.Contains(failed, "has not turned for 1m") {
		t.Errorf("the doctor finds %q", failed)
	}
}
