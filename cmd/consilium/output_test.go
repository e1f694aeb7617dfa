package main

import (
	"strings"
	"syscall"
	"testing"
)

// failingDisk takes so many bytes, and then fails.
type failingDisk struct {
	room int
	err  error
}

func (d *failingDisk) Write(p []byte) (int, error) {
	n := min(len(p), d.room)
	if d.room -= n; n < len(p) {
		return n, d.err
	}
	return n, nil
}

func TestOutputThatIsCutShortFails(t *testing.T) {
	for _, line := range []string{"models", "models --json", "charter keys", "version", "completion bash", "--help"} {
		var stderr strings.Builder
		status := execute(t.Context(), strings.Fields(line), &failingDisk{5, syscall.ENOSPC}, &stderr)
		if status != exitFailed || !strings.Contains(stderr.String(), "the output is cut short ("+syscall.ENOSPC.Error()) {
			t.Errorf("%s gives status %d and %q", line, status, stderr.String())
		}
	}
	var stderr strings.Builder
	if status := execute(t.Context(), []string{"models"}, &failingDisk{5, syscall.EPIPE}, &stderr); status != exitFailed || stderr.Len() > 0 {
		t.Errorf("a closed pipe gives status %d and %q", status, stderr.String())
	}
}
