//go:build drills && linux

package drills

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"consilium/node/admin"
)

func TestKills(t *testing.T) {
	sites := onLoopback(t, 4)
	found(t, sites, endless, "exchange.dropout_after=2s")
	start(sites...)
	finished := map[int]string{}
	strikes := 100
	if testing.Short() {
		strikes = 10
	}
	for strike := range strikes {
		victims := []*site{sites[rand.IntN(len(sites))]}
		if strike%5 == 4 {
			victims = sites
		}
		time.Sleep(rand.N(2 * time.Second))
		var before []admin.Status
		for _, s := range victims {
			before = append(before, s.status())
		}
		time.Sleep(rand.N(100 * time.Millisecond))
		for _, s := range victims {
			if !s.running() {
				t.Fatalf("%s ended by itself", s.name)
			}
			s.signal(syscall.SIGKILL)
		}
		for i, s := range victims {
			s.kill()
			// Half of the homes go straight to the next run, so that it meets the store as the kill left it.
			if strike%2 == 0 && s.status().Round < before[i].Round {
				t.Fatalf("%s had finished round %d, and has lost it", s.name, before[i].Round)
			}
			if earlier, seen := finished[before[i].Round]; seen && earlier != before[i].StateHash {
				t.Fatalf("a fork at round %d", before[i].Round)
			}
			finished[before[i].Round] = before[i].StateHash
		}
		start(victims...)
	}
	awaitRound(t, sites[0].status().Round+3, sites...)
	awaitRoster(t, sites...)
	agreed(t, sites...)
	history := sites[0].history()
	for round, state := range finished {
		if round > 0 && history[round-1].StateHash != state {
			t.Errorf("round %d was finished as %s, and the history has %s", round, state, history[round-1].StateHash)
		}
	}
	t.Logf("%d strikes, %d of them on all sites at once", strikes, strikes/5)
}

func TestEachSiteFrozenInTurn(t *testing.T) {
	sites := onLoopback(t, 4)
	found(t, sites, endless, "exchange.dropout_after=3s")
	start(sites...)
	awaitRoster(t, sites...)
	for i, frozen := range sites {
		rest := slices.Delete(slices.Clone(sites), i, i+1)
		frozen.signal(syscall.SIGSTOP)
		awaitRoster(t, rest...)
		awaitRound(t, rest[0].status().Round+10, rest...)
		frozen.signal(syscall.SIGCONT)
		awaitRoster(t, append(rest, frozen)...)
	}
	agreed(t, sites...)
}

func TestSlowSiteIsWaitedFor(t *testing.T) {
	sites := append(onLoopback(t, 3), newSite(t, "slow", 5*fewImages, loopback(t)))
	const dropoutAfter = 3 * time.Second
	found(t, sites, "rounds=3", "train.epochs=200", fmt.Sprint("exchange.dropout_after=", dropoutAfter))
	start(sites...)
	await(t, "a wait for the slow site alone", sites[:1], func(s admin.Status) bool {
		return s.Round == 1 && slices.Equal(s.WaitingFor, []string{"slow"})
	})
	began := time.Now()
	awaitRound(t, 2, sites[0])
	if waited := time.Since(began); waited < dropoutAfter {
		t.Errorf("the others waited only %v, which proves nothing; raise train.epochs", waited)
	}
	finish(t, sites...)
	for _, round := range sites[0].history() {
		if len(round.Roster) != len(sites) {
			t.Errorf("round %d counted only %v", round.Round, round.Roster)
		}
	}
}

func TestFullDiskLosesNothing(t *testing.T) {
	needs(t, true, "mount", "umount")
	disk := t.TempDir()
	shell(t, "mount", "-t", "tmpfs", "-o", "size=400m", "tmpfs", disk)
	t.Cleanup(func() { shell(t, "umount", disk) })
	cramped := newSiteIn(t, disk, "cramped", fewImages, loopback(t))
	sites := append(onLoopback(t, 3), cramped)
	found(t, sites, endless, "exchange.dropout_after=3s")
	start(sites...)
	awaitRound(t, 3, sites...)

	filler := must(os.Create(filepath.Join(disk, "filler")))
	for err := error(nil); err == nil; {
		_, err = filler.Write(make([]byte, 1<<20))
	}
	check(t, filler.Close())
	<-cramped.exited
	if log := string(must(os.ReadFile(cramped.log.Name()))); cramped.process.ProcessState.ExitCode() != 1 || !strings.Contains(log, "is full") {
		t.Fatalf("it ended with %v", cramped.process.ProcessState)
	}
	check(t, os.Remove(filler.Name()))
	if round := cramped.status().Round; round < 3 {
		t.Errorf("it is back at round %d", round)
	}
	cramped.start()
	awaitRound(t, sites[0].status().Round+2, sites...)
	awaitRoster(t, sites...)

	awaitRound(t, 300, cramped) // whose writes would fill this disk several times over
	t.Log(shell(t, "du", "-sh", cramped.home))
	agreed(t, sites...)
}

func TestArm64AmongOtherCPUs(t *testing.T) {
	needs(t, false, "qemu-aarch64")
	sites := onLoopback(t, 4)
	arm := filepath.Join(t.TempDir(), "consilium")
	build(arm, "GOARCH=arm64")
	found(t, sites, "rounds=4", "exchange.dropout_after=2m")
	sites[0].launcher = []string{"qemu-aarch64", arm}
	start(sites...)
	// Its status is read by the native program, which starts far sooner.
	sites[0].launcher = []string{program}
	finish(t, sites...)
	for _, round := range sites[0].history() {
		if len(round.Roster) != len(sites) {
			t.Errorf("round %d counted only %v", round.Round, round.Roster)
		}
	}
	// Had it fetched a state from the others, it would not have computed one.
	if log := string(must(os.ReadFile(sites[0].log.Name()))); strings.Contains(log, "Caught up") {
		t.Errorf("the arm64 site skipped rounds:\n%s", log)
	}
}

func TestBuildsForOtherSystems(t *testing.T) {
	for _, target := range [][]string{{"GOOS=darwin", "GOARCH=arm64"}, {"GOOS=windows", "GOARCH=amd64"}} {
		out := filepath.Join(t.TempDir(), "consilium")
		build(out, target...)
		if info := shell(t, "go", "version", "-m", out); !strings.Contains(info, target[0]) || !strings.Contains(info, "CGO_ENABLED=0") {
			t.Errorf("%v gave:\n%s", target, info)
		}
	}
}
