//go:build drills && linux

package drills

import (
	"encoding/json"
	"math/rand/v2"
	"slices"
	"syscall"
	"testing"
	"time"

	"consilium/node/admin"
)

func (s *site) studies() []admin.Study {
	var list struct{ Studies []admin.Study }
	out, _ := s.command("study", "list", "--json").Output() // a node that is killed meanwhile gives none
	_ = json.Unmarshal(out, &list)
	return list.Studies
}

// Nodes, and the commands that answer for them, are killed at random while three studies are proposed, accepted and run.
func TestKillsThroughStudies(t *testing.T) {
	sites, rounds := onLoopback(t, 4), "rounds=30"
	if testing.Short() {
		rounds = "rounds=3"
	}
	found(t, sites, rounds, "exchange.dropout_after=2s")
	start(sites...)
	settings := []string{"--set", "exchange.dropout_after=2s", "--set", "model.size=28", "--set", "model.channels=1"}
	training := slices.Concat(settings, []string{"--set", rounds, "--set", "explain.probe=1"})
	proposals := map[string][]string{"second": slices.Concat(training, []string{"--seed", "1"}), "third": slices.Concat(training, []string{"--seed", "2"})}
	proposer := map[string]*site{"second": sites[1], "third": sites[2]}
	answer := func(s *site) (args []string) {
		known := s.studies()
		for name, flags := range proposals {
			i := slices.IndexFunc(known, func(study admin.Study) bool { return study.Name == name })
			if i < 0 && known != nil && proposer[name] == s {
				return append([]string{"study", "propose", name}, flags...)
			} else if i >= 0 && known[i].AwaitsThisSite {
				return []string{"study", "accept", name}
			}
		}
		return nil
	}
	unfinished := func(s *site) bool {
		studies := s.studies()
		return len(studies) < 3 || slices.ContainsFunc(studies, func(study admin.Study) bool { return study.State != admin.Done })
	}
	strikes, cut := 0, 0
	for began := time.Now(); slices.ContainsFunc(sites, unfinished); strikes++ {
		if time.Since(began) > 15*time.Minute {
			t.Fatalf("the studies stand at %+v", sites[0].studies())
		}
		victim := sites[rand.IntN(len(sites))]
		victims, wait := []*site{victim}, func() error { return nil }
		if strikes%5 == 4 {
			victims = sites
		}
		if args := answer(victim); args != nil {
			command := victim.command(args...)
			check(t, command.Start())
			wait = command.Wait
			time.Sleep(rand.N(400 * time.Millisecond))
		} else {
			time.Sleep(rand.N(3 * time.Second))
		}
		for _, s := range victims {
			if !s.running() {
				t.Fatalf("%s ended by itself", s.name)
			}
			s.signal(syscall.SIGKILL)
		}
		for _, s := range victims {
			s.kill()
		}
		if wait() != nil {
			cut++
		}
		start(victims...)
	}
	var order []string
	for _, study := range sites[0].studies() {
		order = append(order, study.Name)
	}
	for _, s := range sites {
		for i, study := range s.studies() {
			if study.Name != order[i] {
				t.Fatalf("a fork: %s ran %s where %s ran %s", s.name, study.Name, sites[0].name, order[i])
			}
		}
	}
	for _, name := range order {
		for _, s := range sites {
			s.study = name
		}
		agreed(t, sites...)
		for _, s := range sites {
			if got, want := s.status(), sites[0].status(); !got.Done || got.StateHash != want.StateHash {
				t.Errorf("in %s, %s ended on %+v, and %s on %+v", name, s.name, got, sites[0].name, want)
			}
		}
	}
	t.Logf("%d strikes, %d of them on all sites at once; %d cut an answer short", strikes, strikes/5, cut)
}
