package store

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"
)

// A hole in the value log's mapping makes msync fail for that file alone, as a bad sector would.
func TestFailedSyncFailsTheCommit(t *testing.T) {
	s := openIn(t, t.TempDir())
	var start, end uintptr
	for line := range strings.Lines(string(must(os.ReadFile("/proc/self/maps")))) {
		if strings.Contains(line, s.dir) && strings.HasSuffix(line, valueLog+"\n") {
			must(fmt.Sscanf(line, "%x-%x", &start, &end))
		}
	}
	if end == 0 {
		t.Fatal("the value log is not mapped")
	}
	page := uintptr(os.Getpagesize())
	_, _, _ = syscall.Syscall(syscall.SYS_MUNMAP, end-page, page, 0)
	failing := s.Commit(finishing(0, 1000))
	_, _, _ = syscall.Syscall6(syscall.SYS_MMAP, end-page, page, syscall.PROT_READ, syscall.MAP_FIXED|syscall.MAP_PRIVATE|syscall.MAP_ANON, 0, 0)
	for _, err := range []error{failing, s.Commit(finishing(1, 1000))} {
		if err == nil || !strings.Contains(err.Error(), "the disk did not take a write") {
			t.Errorf("the commit gives %v", err)
		}
	}
}

func TestLimitsOfTheSystemAreNoDamage(t *testing.T) {
	dir := t.TempDir()
	for height := range uint64(40) { // each start leaves a log, which takes a file handle
		s := openIn(t, dir)
		check(t, errors.Join(s.Commit(finishing(height, 1000)), s.Close()))
	}
	opens := func(resource int, limit uint64, want string) bool {
		var was syscall.Rlimit
		check(t, syscall.Getrlimit(resource, &was))
		check(t, syscall.Setrlimit(resource, &syscall.Rlimit{Cur: limit, Max: was.Max}))
		s, err := Open(dir, federation)
		check(t, syscall.Setrlimit(resource, &was))
		if err == nil {
			check(t, s.Close())
		} else if errors.Is(err, ErrDamaged) || !strings.Contains(err.Error(), want) {
			t.Fatalf("at a limit of %d: got %v, want %q", limit, err, want)
		}
		return err == nil
	}
	inUse, spare := len(must(os.ReadDir("/proc/self/fd"))), 0
	for !opens(syscall.RLIMIT_NOFILE, uint64(inUse+spare), "ulimit -n") {
		spare++
	}
	if spare < 40 || opens(syscall.RLIMIT_FSIZE, logFile, "ulimit -f") {
		t.Errorf("the store opened with %d spare handles, or with files smaller than its log", spare)
	}
	if state := must(openIn(t, dir).Checkpoint([32]byte{39})); len(state) != 1000 {
		t.Errorf("afterwards the checkpoint has %d bytes", len(state))
	}
}
