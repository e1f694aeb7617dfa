//go:build drills && linux

package drills

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// asAService is what ProtectSystem=strict leaves a service, short of PrivateTmp: its home is all that it can write, and it has no admin's PATH.
const asAService = `set -e
for dir in /tmp /var/tmp "$PWD"; do mount --rbind "$dir" "$dir"; mount -o remount,bind,ro "$dir"; done
mount --bind "$0" "$0"; mount -o remount,bind,rw "$0"
cd /; exec env -i PATH=/nowhere "$@"`

func TestAPyTorchTrainerInAConfinedService(t *testing.T) {
	needs(t, true, "unshare", "mount")
	if exec.Command("python3", "-c", "import torch").Run() != nil {
		t.Skip("this drill needs python3 with torch")
	}
	t.Setenv("PYTHONPATH", must(filepath.Abs("../../model/external/python")))
	file := filepath.Join(t.TempDir(), "charter.toml")
	args := []string{program, "charter", "new", "--set", "model.name=external", "--set", "rounds=2", "--out", file}
	var sites []*site
	for _, name := range []string{"a", "b", "c"} {
		s := newSite(t, name, 0, loopback(t), "--trainer", "python3 -B testdata/trainer.py")
		sites, args = append(sites, s), append(args, s.card())
	}
	shell(t, args...)
	for _, s := range sites {
		s.do("join", file)
		s.launcher = []string{"unshare", "--mount", "--propagation", "private", "sh", "-c", asAService, s.home, program}
		s.start()
		s.launcher = []string{program}
	}
	finish(t, sites...)
	if _, err := os.Stat(filepath.Join(sites[0].home, "tmp")); err != nil || len(sites[0].history()[1].Roster) != 3 {
		t.Errorf("the history is %+v (%v)", sites[0].history(), err)
	}
}
