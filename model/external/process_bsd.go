//go:build unix && !linux

package external

import (
	"os/exec"
	"syscall"
)

// tieToNode leaves it to the trainer to end when a killed node's socket closes.
func tieToNode(cmd *exec.Cmd) { cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true} }
