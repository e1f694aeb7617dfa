//go:build drills && linux

package drills

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"syscall"
	"testing"
	"time"

	"consilium/node/admin"
)

var beginsRound = regexp.MustCompile(`process (\d+) begins round (\d+)`)

// nextRound returns as the site's trainer begins one.
func (s *site) nextRound() (process, round int) {
	begun := func() [][]string {
		return beginsRound.FindAllStringSubmatch(string(must(os.ReadFile(s.log.Name()))), -1)
	}
	for before, began := len(begun()), time.Now(); time.Since(began) < 5*time.Minute; time.Sleep(20 * time.Millisecond) {
		if all := begun(); len(all) > before {
			return must(strconv.Atoi(all[len(all)-1][1])), must(strconv.Atoi(all[len(all)-1][2]))
		}
	}
	s.t.Fatalf("the trainer of %s begins no round", s.name)
	return 0, 0
}

func TestPyTorchTrainerKilledInMidRound(t *testing.T) {
	if exec.Command("python3", "-c", "import torch").Run() != nil {
		t.Skip("this drill needs python3 with torch")
	}
	t.Setenv("PYTHONPATH", must(filepath.Abs("../../model/external/python")))
	file := filepath.Join(t.TempDir(), "charter.toml")
	args := []string{program, "charter", "new", "--set", "model.name=external", "--set", endless, "--out", file}
	var sites []*site
	for _, name := range []string{"a", "b", "c", "d"} {
		sites = append(sites, newSite(t, name, 0, loopback(t), "--trainer", "python3 -B testdata/trainer.py"))
		args = append(args, sites[len(sites)-1].card())
	}
	shell(t, args...)
	for _, s := range sites {
		s.do("join", file)
	}
	start(sites...)
	awaitRoster(t, sites...)
	for _, victim := range sites[:3] {
		process, round := victim.nextRound()
		check(t, syscall.Kill(process, syscall.SIGKILL))
		awaitRound(t, round+2, sites...)
		rounds := sites[3].history()[round-1:][:3]
		back := slices.IndexFunc(rounds, func(r admin.Round) bool { return slices.Contains(r.Roster, victim.name) })
		if t.Logf("%s was killed in round %d, and counted again in round %d", victim.name, round, round+back); len(rounds[0].Roster) != 3 || back < 1 {
			t.Errorf("from the kill on, the rounds are %+v", rounds)
		}
	}

	orphan, _ := sites[0].nextRound()
	agreed(t, sites...)
	if command, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", orphan)); len(command) > 0 {
		t.Errorf("%q has outlived its node", command)
	}
}
