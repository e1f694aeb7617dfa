package home

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"consilium/model/data"
	"consilium/model/external"
	"consilium/node/admin"
	"consilium/node/charter"
	"consilium/node/task"
)

// TrainerSettings name the program that holds an external model at this site, or takes a built-in one's steps.
type TrainerSettings struct {
	Command  []string          `toml:"command" comment:"The program and its arguments. No shell reads them."`
	Dir      string            `toml:"dir" comment:"Where it runs; a relative path starts at this folder."`
	Env      []string          `toml:"env" comment:"NAME=VALUE, added to the node's environment."`
	Patience *charter.Duration `toml:"patience,omitempty" comment:"How long it may be silent before it counts as hung."`
	Share    int               `toml:"share,omitempty" comment:"Which part, from 0, of data that several sites were given is this site's."`
	Shares   int               `toml:"shares,omitempty"`
}

// searchPaths say where a program, its modules and its libraries are found.
var searchPaths = []string{"PATH", "PYTHONPATH", "LD_LIBRARY_PATH"}

// NewTrainer splits a command line into words, to be run in the working directory.
// It notes where the admin's shell finds the program, since a service has none of that shell's environment.
func NewTrainer(commandLine string) (t *TrainerSettings, err error) {
	t = &TrainerSettings{Env: []string{}, Patience: &charter.Duration{Value: external.DefaultPatience}}
	if t.Command, err = external.SplitCommand(commandLine); err != nil {
		return nil, err
	}
	if path, err := exec.LookPath(t.Command[0]); err == nil { // one that is missing is reported when it is started
		t.Command[0] = path
	}
	for _, name := range searchPaths {
		if value := os.Getenv(name); value != "" {
			t.Env = append(t.Env, name+"="+value)
		}
	}
	t.Dir, err = os.Getwd()
	return t, err
}

func (t *TrainerSettings) check() error {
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
	t := *cmp.Or(s.Trainer, new(TrainerSettings))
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

// Program is the study's trainer. It is told the seed of the split, so that one which splits by it keeps the starting model's sides.
func (h *Home) Program() external.Program {
	seed := h.Founding.Seed
	if studies, err := h.Lineage(); err == nil { // or there is no model to start it with
		seed = int64(studies[len(studies)-1].Seed)
	}
	return h.Settings.Program(h.Dir, seed)
}

// OfferModel runs a new home's trainer, keeps the model that it starts with, and names that on the card, for a charter to start from.
func OfferModel(ctx context.Context, dir string) (offered charter.TrainersModel, err error) {
	h, err := read(dir)
	if err != nil {
		return offered, err
	}
	if offered, err = h.KeepTrainersModel(ctx, Part{}); err != nil {
		return offered, err
	}
	card := h.Path(CardFile)
	if err := h.Self.WriteCardWith(card+".new", offered); err != nil {
		return offered, err
	}
	return offered, os.Rename(card+".new", card)
}

// KeepTrainersModel runs the trainer that the site would bring to a study, and keeps the model that it starts with.
func (h *Home) KeepTrainersModel(ctx context.Context, part Part) (offered charter.TrainersModel, err error) {
	settings := part.over(h.own)
	if settings.Trainer == nil {
		return offered, errors.New(`this site names no trainer to take the model from; add --trainer "COMMAND", or give an exported model as --weights`)
	}
	m, _, err := external.Describe(ctx, settings.Program(h.Dir, 0))
	if err != nil {
		return offered, err
	}
	digest := sha256.New()
	if err := m.Save(digest); err != nil {
		return offered, err
	}
	hash := hex.EncodeToString(digest.Sum(nil))
	if err := h.keepWeights(hash, m.Save); err != nil {
		return offered, err
	}
	return task.DescribeModel(h.weightsPath(hash))
}

// TrainersImages is DescribeImages for cases that only a trainer sees.
func TrainersImages(count int, running bool) admin.Images {
	return admin.Images{Train: count, Running: running, ByTrainer: true, Skipped: []data.Skipped{}, Warnings: []string{}}
}

// RunTrainerOnce starts the trainer just long enough to get its number of training cases.
func (h *Home) RunTrainerOnce(ctx context.Context, delegator task.Delegator) (count int, err error) {
	start, err := h.StartingModel()
	if err != nil {
		return 0, err
	}
	trainer := delegator.Supervise(h.Program(), start, nil)
	defer trainer.Close()
	err = trainer.Await(ctx)
	return trainer.Health().Count, err
}
