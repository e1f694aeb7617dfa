//go:build unix

package external

import (
	"os"
	"syscall"
)

// killAll ends the trainer's process group, which holds its data loaders too.
func killAll(p *os.Process) { _ = syscall.Kill(-p.Pid, syscall.SIGKILL) }
