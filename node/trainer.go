package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"consilium/node/admin"
	"consilium/node/internal/home"
	"consilium/node/task"
	"consilium/node/task/tasks"
)

// trainerLog holds what a trainer prints until there is a log for it.
type trainerLog struct {
	mu      sync.Mutex
	backlog []string
	note    func(text string)
}

func (l *trainerLog) add(line string) {
	const mostWaiting = 100
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.note != nil {
		l.note(line)
		return
	}
	l.backlog = append(l.backlog[max(0, len(l.backlog)-mostWaiting+1):], line)
}

func (l *trainerLog) listen(note func(text string)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for i := 0; i < len(l.backlog) && note != nil; i++ {
		note(l.backlog[i])
	}
	l.note, l.backlog = note, nil
}

func (n *Node) logTrainer(line string) {
	n.trainerLog.add(fmt.Sprintf("%s's trainer: %s", n.home.Self.Name, line))
}

// startTrainer gives the trainer a moment to be ready for the first round. If it is not, the site still relays and votes.
func (n *Node) startTrainer(ctx context.Context) error {
	delegator, ok := tasks.For(n.home.Founding).(task.Delegator)
	if !ok {
		n.startDevice()
		return nil
	}
	start, err := n.home.StartingModel()
	if err != nil {
		return err
	}
	if n.site.SetTensors(start.Tensors()); n.home.Settings.Trainer == nil && n.home.Settings.Data == "" {
		return nil
	}
	trainer := delegator.Supervise(n.home.Program(), start, n.logTrainer)
	n.trainer.Store(trainer)
	moment, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	_ = trainer.Await(moment) // Status tells
	return ctx.Err()
}

// watchTrainer logs a trainer's failures, and takes in the size of one that has started late.
func (n *Node) watchTrainer() {
	trainer := n.trainer.Load()
	if trainer == nil {
		n.watchDevice()
		return
	}
	health := trainer.Health()
	if health.Restarts > n.trainerFailures && health.Problem != "" {
		n.note("At %s, %s. It will be started again.", n.home.Self.Name, health.Problem)
	}
	n.trainerFailures = health.Restarts
	if weight := n.weightOf(health.Count); weight != n.weight {
		n.weight = weight
		n.machine.SetWeight(weight)
	}
}

func (n *Node) describeTrainer(status *admin.Status) {
	trainer := n.trainer.Load()
	if trainer == nil {
		n.describeDevice(status)
		return
	}
	status.Trainer = new(trainer.Health())
	if problem := status.Trainer.Problem; problem != "" { // one that never started is in no round to abstain from
		status.Abstains = cmp.Or(status.Abstains, fmt.Sprintf("At %s, %s.", n.home.Self.Name, problem))
	}
	if problem := status.Trainer.Problem; !strings.Contains(status.Problem, problem) {
		status.Problem = strings.TrimSpace(fmt.Sprintf("%s At %s, %s.", status.Problem, n.home.Self.Name, problem))
	}
}

// restartTrainer follows site.toml as it is now. The trainer reads its data as it starts.
func (n *Node) restartTrainer(ctx context.Context) (admin.Images, error) {
	h, err := n.home.Reloaded()
	if err != nil {
		return admin.Images{}, err
	}
	trainer := n.trainer.Load()
	if trainer == nil {
		return admin.Images{}, errors.New("this node has started no trainer; name one in site.toml, and start the node again")
	}
	trainer.Restart(h.Program())
	err = trainer.Await(ctx)
	return home.TrainersImages(trainer.Health().Count, true), err
}
