package node

import (
	"context"
	"fmt"
	"strings"

	"consilium/node/admin"
)

// startDevice starts the trainer of a site whose model is built in. The first round waits for it.
func (n *Node) startDevice() {
	if n.home.Offloads() {
		n.device.Store(n.home.SuperviseDevice(n.logTrainer))
	}
}

// watchDevice logs the trainer's starts and failures.
func (n *Node) watchDevice() {
	device := n.device.Load()
	if device == nil {
		return
	}
	health, name := device.Health(), n.home.Self.Name
	if health.Starts > n.deviceSeen.Starts {
		n.note("%s's trainer %s.", name, n.home.DescribeDevice(health.Device))
	}
	if health.Restarts > n.deviceSeen.Restarts && health.Problem != "" {
		n.note("%s", deviceProblem(name, health.Problem))
	}
	if health.Unused && !n.deviceSeen.Unused {
		n.note("%s's trainer has a model of its own, so the node trains this study's.", name)
	}
	n.deviceSeen = health
}

func deviceProblem(site, problem string) string {
	return fmt.Sprintf("At %s, %s. Until it works again, the node takes its steps on the CPU.", site, problem)
}

func (n *Node) describeDevice(status *admin.Status) {
	device := n.device.Load()
	if device == nil {
		return
	}
	if health := device.Health(); !health.Unused {
		if status.Trainer = &health; health.Problem != "" {
			status.Problem = strings.TrimSpace(status.Problem + " " + deviceProblem(n.home.Self.Name, health.Problem))
		}
	}
}

// restartDevice follows site.toml as it is now. A failure is no reason to keep the old images, and status tells of it.
func (n *Node) restartDevice(ctx context.Context) error {
	device := n.device.Load()
	if device == nil {
		return nil
	}
	h, err := n.home.Reloaded()
	if err == nil {
		device.Restart(h.Program())
		_ = device.Await(ctx)
	}
	return err
}
