package node

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"consilium/model/data"
	"consilium/model/external"
	"consilium/node/admin"
	"consilium/node/charter"
	"consilium/node/task"
	"consilium/node/task/tasks"
)

// Trainer is the program that holds an external model at this site.
type Trainer struct {
	Command  []string          `toml:"command" comment:"The program and its arguments. No shell reads them."`
	Dir      string            `toml:"dir" comment:"Where it runs; a relative path starts at this folder."`
	Env      []string          `toml:"env" comment:"NAME=VALUE, added to the node's environment."`
	Patience *charter.Duration `toml:"patience,omitempty" comment:"How long it may be silent before it counts as hung."`
	Share    int               `toml:"share,omitempty" comment:"Which part, from 0, of data that several sites were given is this site's."`
	Shares   int               `toml:"shares,omitempty"`
}

// NewTrainer splits a command line into words, to be run in the working directory.
func NewTrainer(commandLine string) (t *Trainer, err error) {
	t = &Trainer{Env: []string{}, Patience: &charter.Duration{Value: external.DefaultPatience}}
	if t.Command, err = external.SplitCommand(commandLine); err != nil {
		return nil, err
	}
	t.Dir, err = os.Getwd()
	return t, err
}

func (t *Trainer) check() error {
	switch {
	case t == nil:
	case t.Share < 0 || t.Share >= max(1, t.Shares):
		return errors.New("trainer.share must be from 0 to one less than trainer.shares; correct it, or leave both out")
	case t.Patience != nil && t.Patience.Value < time.Second:
		return errors.New("trainer.patience must be 1s or more, as in 10m")
	}
	return nil
}

// Program is the trainer of a site with these settings, whose home is dir.
func (s Settings) Program(dir string, seed int64) external.Program {
	t := *cmp.Or(s.Trainer, new(Trainer))
	dir, _ = filepath.Abs(dir) // the home was read, so the working directory is known
	p := external.Program{Command: t.Command, Dir: t.Dir, Env: t.Env, Site: s.Name, Share: t.Share, Shares: t.Shares, Seed: seed}
	if !filepath.IsAbs(p.Dir) {
		p.Dir = filepath.Join(dir, p.Dir)
	}
	if s.Data != "" {
		p.Data = s.dataPath(dir)
	}
	if t.Patience != nil {
		p.Patience = t.Patience.Value
	}
	return p
}

// OfferModel runs a new home's trainer, keeps the model that it starts with, and names that on the card, for a charter to start from.
func OfferModel(ctx context.Context, dir string) (offered charter.TrainersModel, err error) {
	h, err := readHome(dir)
	if err != nil {
		return offered, err
	}
	m, _, err := external.Describe(ctx, h.settings.Program(dir, 0))
	if err != nil {
		return offered, err
	}
	digest := sha256.New()
	if err := m.Save(digest); err != nil {
		return offered, err
	}
	hash, card := hex.EncodeToString(digest.Sum(nil)), h.path(cardFile)
	if err := h.keepWeights(hash, m.Save); err != nil {
		return offered, err
	}
	if offered, err = charter.DescribeModel(h.weightsPath(hash)); err != nil {
		return offered, err
	}
	if err := h.self.WriteCardWith(card+".new", offered); err != nil {
		return offered, err
	}
	return offered, os.Rename(card+".new", card)
}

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

// startTrainer gives the trainer a moment to be ready for the first round. If it is not, the site still relays and votes.
func (n *Node) startTrainer(ctx context.Context) error {
	delegator, ok := tasks.For(n.founding).(task.Delegator)
	if !ok {
		return nil
	}
	start, err := n.startingModel()
	if err != nil {
		return err
	}
	if n.setTensors(start.Tensors()); n.settings.Trainer == nil && n.settings.Data == "" {
		return nil
	}
	trainer := delegator.Supervise(n.settings.Program(n.dir, n.founding.Seed), start, func(line string) {
		n.trainerLog.add(fmt.Sprintf("%s's trainer: %s", n.self.Name, line))
	})
	n.trainer.Store(trainer)
	moment, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	_ = trainer.Await(moment) // Status tells
	return ctx.Err()
}

// watchTrainer logs a trainer's failures, and takes in the size of one that has started late.
func (l *loop) watchTrainer() {
	trainer := l.trainer.Load()
	if trainer == nil {
		return
	}
	health := trainer.Health()
	if health.Restarts > l.trainerFailures && health.Problem != "" {
		l.note("At %s, %s. It will be started again.", l.self.Name, health.Problem)
	}
	l.trainerFailures = health.Restarts
	if weight := uint32(health.Count); weight != l.weight {
		l.weight = weight
		l.machine.SetWeight(weight)
	}
}

func (n *Node) describeTrainer(status *admin.Status) {
	trainer := n.trainer.Load()
	if trainer == nil {
		return
	}
	status.Trainer = new(trainer.Health())
	if problem := status.Trainer.Problem; problem != "" { // one that never started is in no round to abstain from
		status.Abstains = cmp.Or(status.Abstains, fmt.Sprintf("At %s, %s.", n.self.Name, problem))
	}
	if problem := status.Trainer.Problem; !strings.Contains(status.Problem, problem) {
		status.Problem = strings.TrimSpace(fmt.Sprintf("%s At %s, %s.", status.Problem, n.self.Name, problem))
	}
}

// restartTrainer follows site.toml as it is now. The trainer reads its data as it starts.
func (n *Node) restartTrainer(ctx context.Context) (admin.Images, error) {
	h, err := readJoinedHome(n.dir)
	if err != nil {
		return admin.Images{}, err
	}
	trainer := n.trainer.Load()
	if trainer == nil {
		return admin.Images{}, errors.New("this node has started no trainer; name one in site.toml, and start the node again")
	}
	trainer.Restart(h.settings.Program(n.dir, n.founding.Seed))
	err = trainer.Await(ctx)
	return trainersImages(trainer.Health().Count, true), err
}

func trainersImages(count int, running bool) admin.Images {
	return admin.Images{Train: count, Running: running, ByTrainer: true, Skipped: []data.Skipped{}, Warnings: []string{}}
}

// checkTrainer starts a second copy of the trainer only if the node does not run one.
func (h *home) checkTrainer(ctx context.Context, delegator task.Delegator) Check {
	count, err := h.tryTrainer(ctx, delegator)
	if errors.Is(err, errNoStart) {
		return finding("trainer warning", "it cannot be checked until this site has the charter's weights", nil)
	}
	return finding("trainer", fmt.Sprintf("it has the federation's model, and %d cases to train on", count), err)
}

func (h *home) tryTrainer(ctx context.Context, delegator task.Delegator) (count int, err error) {
	if site, err := Connect(ctx, h.dir); err == nil {
		status, _ := site.Status(ctx)
		if _ = site.Close(); status.Trainer != nil && status.Trainer.Problem != "" {
			return 0, fmt.Errorf("%s; 'consilium status' has its last lines", status.Trainer.Problem)
		} else if status.Trainer != nil && !status.Trainer.Ready {
			return 0, errors.New("it is still starting; ask again in a while, or see what it prints in the node's log")
		} else if status.Trainer != nil {
			return status.Trainer.Count, nil
		}
	}
	return h.runTrainerOnce(ctx, delegator)
}

func (h *home) runTrainerOnce(ctx context.Context, delegator task.Delegator) (count int, err error) {
	start, err := h.startingModel()
	if err != nil {
		return 0, err
	}
	trainer := delegator.Supervise(h.settings.Program(h.dir, h.founding.Seed), start, nil)
	defer trainer.Close()
	err = trainer.Await(ctx)
	return trainer.Health().Count, err
}
