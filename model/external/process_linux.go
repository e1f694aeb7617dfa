package external

import (
	"os/exec"
	"syscall"
)

// tieToNode has the kernel end the trainer even when the node is killed.
func tieToNode(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
}
