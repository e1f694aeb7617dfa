//go:build drills && linux

package drills

import (
	"bytes"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"consilium/aggregate"
	"consilium/node/admin"
	"consilium/node/task/tasks"
	"consilium/store"
)

var modelValues = flag.Int("values", 140_000_000, "the size of the large model")

func TestUnwritableHomeGivesItsModelAndBackup(t *testing.T) {
	needs(t, true, "mount", "umount")
	disk, elsewhere := t.TempDir(), t.TempDir()
	shell(t, "mount", "-t", "tmpfs", "-o", "size=200m", "tmpfs", disk)
	t.Cleanup(func() { shell(t, "umount", disk) })
	cramped := newSiteIn(t, disk, "cramped", fewImages, loopback(t))
	sites := append(onLoopback(t, 2), cramped)
	found(t, sites, "rounds=2")
	start(sites...)
	await(t, "the end", sites, func(s admin.Status) bool { return s.Done })
	cramped.kill()
	export := func(s *site) []byte {
		model := filepath.Join(elsewhere, "model.safetensors")
		s.do("export", "--round", "last", "--force", "--out", model)
		return must(os.ReadFile(model))
	}
	want := export(sites[0])
	rescue := func(cause string) {
		t.Helper()
		backup, restored := filepath.Join(elsewhere, "backup"), &site{t: t, home: t.TempDir(), launcher: []string{program}}
		cramped.do("backup", "--plaintext", "--force", "--out", backup)
		restored.do("restore", backup)
		if !bytes.Equal(export(cramped), want) || !bytes.Equal(export(restored), want) {
			t.Errorf("with %q, the model is another", cause)
		}
		if text, err := cramped.command("run").CombinedOutput(); err == nil || !strings.Contains(string(text), cause) || strings.Contains(string(text), "damaged") {
			t.Errorf("run says %s, want %q", text, cause)
		}
	}
	for range 2 { // as the kill left it, and then as a clean stop does
		filler := must(os.Create(filepath.Join(disk, "filler")))
		for err := error(nil); err == nil; {
			_, err = filler.Write(make([]byte, 1<<20))
		}
		check(t, filler.Close())
		rescue("is full")
		check(t, os.Remove(filler.Name()))
		shell(t, "mount", "-o", "remount,ro", disk)
		rescue("read-only file system")
		shell(t, "mount", "-o", "remount,rw", disk)
		cramped.do("audit")
	}
}

var highWater = regexp.MustCompile(`VmHWM:\s+(\d+) kB`)

// peakMemory runs a command and watches it, since the peak that wait reports starts from this process's own.
func peakMemory(t *testing.T, cmd *exec.Cmd) (peak int64) {
	var output bytes.Buffer
	cmd.Stdout, cmd.Stderr = &output, &output
	check(t, cmd.Start())
	ended := make(chan error)
	go func() { ended <- cmd.Wait() }()
	for {
		select {
		case err := <-ended:
			if err != nil {
				t.Fatalf("%v: %v\n%s", cmd.Args, err, &output)
			}
			return peak
		case <-time.After(2 * time.Millisecond):
			status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", cmd.Process.Pid)) // it may just have ended
			if match := highWater.FindSubmatch(status); match != nil {
				peak = max(peak, int64(must(strconv.Atoi(string(match[1]))))<<10)
			}
		}
	}
}

// fillStore adds variants of the first checkpoint, as training would, until they take so many bytes.
func fillStore(t *testing.T, home string, bytes int) (checkpoints int) {
	s := must(store.Open(filepath.Join(home, "store"), must(tasks.ReadCharter(filepath.Join(home, "charter.toml"))).Hash()))
	defer func() { check(t, s.Close()) }()
	state := must(s.Checkpoint(must(s.Checkpoints())[0]))
	for checkpoints = 1; checkpoints*len(state) < bytes; checkpoints++ {
		state[len(state)/2]++
		check(t, s.Commit(store.Change{Checkpoint: &store.Checkpoint{Hash: aggregate.StateHash(state), State: state}}))
	}
	return checkpoints
}

// It needs 20 GB of disk.
func TestLargeModelJoinsAndItsBackupRestores(t *testing.T) {
	dir := t.TempDir()
	trainer, file, backup, passphrase := filepath.Join(dir, "trainer"), filepath.Join(dir, "charter.toml"), filepath.Join(dir, "backup"), filepath.Join(dir, "passphrase")
	shell(t, "go", "build", "-o", trainer, "../../model/external/testdata/trainer")
	large := newSite(t, "large", 0, loopback(t), "--trainer", fmt.Sprint(trainer, " -untied -outputs ", *modelValues/6))
	shell(t, program, "charter", "new", "--set", "model.name=external", "--out", file, large.card(), newSite(t, "b", 0, "none").card(), newSite(t, "c", 0, "none").card())
	large.do("join", file)
	large.start()
	await(t, "the node to start", []*site{large}, func(s admin.Status) bool { return s.Phase == "no quorum" })
	large.signal(syscall.SIGTERM)
	<-large.exited

	checkpoints := fillStore(t, large.home, 6e9-4**modelValues) // the backup holds the starting weights too
	check(t, os.WriteFile(passphrase, []byte("four quiet wards"), 0o600))
	writing := peakMemory(t, large.command("backup", "--out", backup, "--passphrase-file", passphrase))
	check(t, os.RemoveAll(large.home))
	began := time.Now()
	restoring := peakMemory(t, large.command("restore", backup, "--passphrase-file", passphrase))
	t.Logf("a backup of %.2f GB was written in %d MiB, and restored in %d MiB and %.0f s",
		float64(must(os.Stat(backup)).Size())/1e9, writing>>20, restoring>>20, time.Since(began).Seconds())
	if audit := ask[admin.Audit](large, "audit"); audit.Checkpoints != checkpoints || restoring >= 1<<30 {
		t.Errorf("%d checkpoints of %d came back, in %d MiB", audit.Checkpoints, checkpoints, restoring>>20)
	}
}
