package external

import (
	"os"
	"os/exec"
)

// tieToNode leaves it to the trainer to end when a killed node's socket closes.
func tieToNode(*exec.Cmd) {}

func killAll(p *os.Process) { _ = p.Kill() }
