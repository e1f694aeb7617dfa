//go:build unix

package main

import (
	"bufio"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"strings"
	"syscall"
	"testing"
)

func TestSimulationThatLosesItsTerminalLeavesNoScratch(t *testing.T) {
	// Under nohup, a child inherits the signal as ignored unless it is caught here.
	caught := make(chan os.Signal, 1)
	signal.Notify(caught, syscall.SIGHUP)
	defer signal.Stop(caught)
	for name, c := range map[string]struct {
		rounds string
		lose   func(*os.Process, io.Closer)
	}{
		"two hang-ups":  {"1000", func(p *os.Process, _ io.Closer) { _, _ = p.Signal(syscall.SIGHUP), p.Signal(syscall.SIGHUP) }},
		"a closed pipe": {"10", func(_ *os.Process, stderr io.Closer) { _ = stderr.Close() }},
	} {
		t.Run(name, func(t *testing.T) {
			scratch := t.TempDir()
			cmd := exec.CommandContext(t.Context(), "consilium", quickSimulation(t, "--rounds="+c.rounds)...)
			cmd.Env = append(os.Environ(), "TMPDIR="+scratch)
			stderr, err := cmd.StderrPipe()
			if err != nil || cmd.Start() != nil {
				t.Fatal("the program did not start", err)
			}
			for lines := bufio.NewScanner(stderr); lines.Scan() && !strings.HasPrefix(lines.Text(), "round "); {
				continue
			}
			during, _ := os.ReadDir(scratch)
			c.lose(cmd.Process, stderr)
			_ = cmd.Wait()
			if after, _ := os.ReadDir(scratch); len(during) == 0 || len(after) > 0 || !cmd.ProcessState.Exited() {
				t.Errorf("the temporary folder held %v, and after %v it holds %v", during, cmd.ProcessState, after)
			}
		})
	}
}
