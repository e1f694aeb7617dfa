package node

import (
	"bytes"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"consilium/model"
	"consilium/node/admin"
	"consilium/node/internal/home"
	"consilium/node/task/tasks"
)

func TestSitesEndOnOneModel(t *testing.T) {
	t.Parallel()
	f := newFederation(t, 4, "rounds=3", large)
	f.start(f.sites...)
	finish(t, 3, f.sites...)

	a := f.sites[0]
	for i, round := range a.history() {
		noise := map[bool]float64{true: 4, false: 0}[round.Validation.Noised] // the closing round's scores alone are exact
		if math.Abs(float64(round.Validation.Count-108)) > 4*noise || math.Abs(float64(round.Validation.Confusion[0][1]-4)) > noise ||
			round.Validation.Noised == (i == 2) || math.Abs(*round.DeletionAUC-0.5) > noise/16 || math.Abs(round.TrainLoss-1/float64(i+1)) > 1e-5 {
			t.Errorf("round %d has the sums %+v and %+v", i+1, round, round.Validation)
		}
	}
	if got := rosters(a); !slices.Equal(got, []string{"abcd", "abcd", "abcd"}) {
		t.Errorf("the rosters are %v", got)
	}
	if status := a.status(); status.Test.Count != 108 || status.StateHash != a.history()[2].StateHash {
		t.Errorf("the final status is %+v", status)
	}
	var counted []int
	for _, sent := range must(a.Disclosure(t.Context())).Sent {
		if len(sent.SumWith) == 4 && slices.Equal(sent.To, []string{"b", "c", "d"}) {
			counted = append(counted, sent.Round)
		}
	}
	if closing := len(tasks.For(f.charter).Steps().Closing); !slices.Equal(counted, append([]int{1, 2, 3}, slices.Repeat([]int{3}, closing)...)) {
		t.Errorf("the disclosure lists contributions to rounds %v", counted)
	}

	// A stopped node answers from its store as it did while it ran.
	var running, stopped bytes.Buffer
	viaAPI := must(Connect(t.Context(), Place{Dir: a.dir}))
	check(t, viaAPI.Export(t.Context(), "last", true, &running))
	refused(t, viaAPI.Export(t.Context(), "4", true, &stopped), "from 1 to 3")
	check(t, viaAPI.Close())
	a.stop()
	offline := must(Connect(t.Context(), Place{Dir: a.dir}))
	defer func() { check(t, offline.Close()) }()
	check(t, offline.Export(t.Context(), "3", true, &stopped))
	if status := must(offline.Status(t.Context())); !bytes.Equal(running.Bytes(), stopped.Bytes()) || !status.Done || status.Running {
		t.Errorf("the stopped site exports another model, or says %+v", status)
	}
	path := filepath.Join(t.TempDir(), "model.safetensors")
	check(t, os.WriteFile(path, stopped.Bytes(), 0o600))
	if spec := must(model.Load(path)).Spec(); !slices.Equal(spec.Classes, []string{"well", "ill"}) {
		t.Errorf("the exported model is %+v", spec)
	}
}

func TestSiteWithNaNLossAbstainsAndSaysWhy(t *testing.T) {
	t.Parallel()
	f := newFederation(t, 4, "rounds=2")
	f.sites[1].broken = true
	f.sites[0].limit.Store(1)
	f.start(f.sites...)
	await(t, "b's reason", f.sites[1:2], func(s admin.Status) bool { return strings.Contains(s.Problem, model.ErrNotFinite.Error()) })
	f.sites[0].limit.Store(0)
	finish(t, 2, f.sites...)
	if got := rosters(f.sites[1]); !slices.Equal(got, []string{"acd", "acd"}) {
		t.Errorf("the rosters are %v", got)
	}
}

func TestSlowSiteIsWaitedFor(t *testing.T) {
	t.Parallel()
	f := newFederation(t, 4, "rounds=1", "exchange.dropout_after=8s")
	f.sites[3].delay = 12 * time.Second
	f.start(f.sites...)
	await(t, "the wait for d", f.sites[:1], func(s admin.Status) bool {
		return s.Height == 1 && s.Phase == "collecting" && slices.Equal(s.WaitingFor, []string{"d"})
	})
	finish(t, 1, f.sites...)
	if got := rosters(f.sites[0]); !slices.Equal(got, []string{"abcd"}) {
		t.Errorf("the rosters are %v", got)
	}
}

func TestOutboundOnlySitesWorkThroughOneRelay(t *testing.T) {
	t.Parallel()
	f := newFederation(t, 4, "rounds=2")
	f.sites[0].images = 0
	for _, s := range f.sites[1:] {
		path := filepath.Join(s.dir, home.SiteFile)
		check(t, os.WriteFile(path, bytes.Replace(must(os.ReadFile(path)), []byte("'/ip4/127.0.0.1/tcp/0'"), nil, 1), 0o600))
	}
	f.start(f.sites...)
	finish(t, 2, f.sites...)
	if got := rosters(f.sites[0]); !slices.Equal(got, []string{"bcd", "bcd"}) {
		t.Errorf("the rosters are %v", got)
	}
	for _, p := range must(f.sites[1].Peers(t.Context())) {
		if !p.Connected || p.Direct != (p.Name == "a") {
			t.Errorf("b sees %+v", p)
		}
	}
}

func TestTooFewMembersWaitAndSayForWhom(t *testing.T) {
	t.Parallel()
	f := newFederation(t, 4, "rounds=1", "exchange.dropout_after=4s")
	f.start(f.sites[:2]...)
	await(t, "the reason", f.sites[:2], func(s admin.Status) bool {
		return s.Phase == "no quorum" && slices.Equal(s.WaitingFor, []string{"c", "d"}) && s.Height == 0
	})
	f.start(f.sites[2])
	finish(t, 1, f.sites[:3]...)
}
