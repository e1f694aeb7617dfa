package testnet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"runtime"
	"slices"
	"time"

	"consilium/model/data"
	"consilium/model/external"
	"consilium/node"
	"consilium/node/charter"
	"consilium/node/task"
	"consilium/node/task/tasks"
	"consilium/testnet/partition"
	"consilium/xai"
)

const (
	shareFile = "data.npz"
	// pooledName is what the trainer with everyone's data is told that its site is called.
	pooledName      = "pooled"
	trainerHeatmaps = 8
)

// trainers hosts a task in a program of the user's, one run of it for each site.
type trainers struct {
	*simulation
	delegator task.Delegator
	trainer   *node.TrainerSettings
	reading   data.Options // whose seed the trainers are told
}

func (o Options) checkTrainer() error {
	switch delegates := task.Can[task.Delegator](o.task()); {
	case delegates && o.Trainer == "":
		return errors.New(`an external model needs its program; add --trainer "COMMAND"`)
	case o.TrainerAt != 0 && (delegates || o.Trainer == ""):
		return errors.New("--trainer-at says which sites have the --trainer of a built-in model; give both, or drop it")
	case o.TrainerAt < 0 || o.Sites > 0 && o.TrainerAt > o.Sites:
		return fmt.Errorf("--trainer-at is %d; choose from 1 to the number of sites", o.TrainerAt)
	case o.Trainer == "":
		return nil
	case !delegates && !task.Can[task.Offloader](o.task()):
		return errors.New("--trainer trains only a classifier or an external model; drop it, or add --set model.name=external")
	}
	_, err := external.SplitCommand(o.Trainer)
	return err
}

// prepareTrainers deals a MedMNIST file out. Any other data goes to every trainer, which takes its own part.
func (s *simulation) prepareTrainers(ctx context.Context, delegator task.Delegator, rule partition.Rule) (err error) {
	h := &trainers{simulation: s, delegator: delegator}
	s.host = h
	if h.trainer, err = node.NewTrainer(s.Trainer); err != nil {
		return err
	}
	if s.scratch, err = os.MkdirTemp("", "consilium"); err != nil {
		return err
	}
	h.reading = data.Options{Arrangement: s.Arrangement, SiteColumn: rule.Column}
	if _, err := task.Split(&s.Settings, &h.reading); err != nil {
		return err
	}
	if err := h.partitionArchive(ctx, rule); err != nil {
		return err
	}
	s.Settings.Model.Size, s.Settings.Model.Channels = tasks.Defaults().Model.Size, tasks.Defaults().Model.Channels // which no trainer is told
	pooled, err := h.program(everyone)
	if err != nil {
		return err
	}
	start, count, err := external.Describe(ctx, pooled)
	if err != nil {
		return err
	}
	for site := 0; site < s.Sites && s.shares == nil; site++ {
		s.counts = append(s.counts, (count+s.Sites-1-site)/s.Sites)
	}
	if s.Settings.Model.Init == "" {
		s.Settings.Model.Init = filepath.Join(s.scratch, modelFile)
		err = create(s.Settings.Model.Init, start.Save)
	} else {
		start, err = external.Load(s.Settings.Model.Init)
	}
	if err == nil {
		s.start, s.classes = start, append([]string{}, start.ClassNames()...)
		if start.Multilabel {
			s.Settings.Task = charter.Multilabel
		}
	}
	return err
}

func (h *trainers) partitionArchive(ctx context.Context, rule partition.Rule) (err error) {
	var why error
	if isMedMNIST(h.Data) {
		if h.source, why = data.OpenEither(ctx, h.Data, h.reading); why == nil {
			return h.partition(rule)
		}
	}
	if !rule.IID() || !reflect.ValueOf(h.Arrangement).IsZero() {
		return errors.Join(why, errors.New("only a MedMNIST file of 2-D images can be dealt to trainers by a rule; "+
			"leave out --split and the flags that describe the data, and let each trainer take its site.part"))
	}
	if _, err := os.Stat(h.Data); err != nil && h.Data != "" {
		return fmt.Errorf("the data cannot be found (%w); check --data", err)
	}
	return ctx.Err()
}

func (h *trainers) provision(site int, home string) (s node.Settings, err error) {
	trainer := *h.trainer
	s.Trainer = &trainer
	if site != everyone {
		trainer.Env = slices.Concat(trainer.Env, h.shareOfCores())
	}
	if share := h.share(site); share != nil {
		s.Data = shareFile
		return s, cmp.Or(os.MkdirAll(home, 0o700), writeArchive(filepath.Join(home, shareFile), share))
	}
	if site != everyone {
		trainer.Share, trainer.Shares = site, h.Sites
	}
	if h.Data != "" {
		s.Data, err = filepath.Abs(h.Data)
	}
	return s, err
}

// shareOfCores is for the environment of a site's trainer, or each would take them all.
func (s *simulation) shareOfCores() []string {
	if os.Getenv("OMP_NUM_THREADS") != "" {
		return nil
	}
	return []string{fmt.Sprintf("OMP_NUM_THREADS=%d", max(1, runtime.NumCPU()/s.Sites))}
}

func (s *simulation) logTrainer(program external.Program) func(line string) {
	return func(line string) { s.watcher.note(fmt.Sprintf("%s's trainer: %s", program.Site, line)) }
}

// program is a trainer that no node runs.
func (h *trainers) program(site int) (external.Program, error) {
	home, err := os.MkdirTemp(h.scratch, "")
	if err != nil {
		return external.Program{}, err
	}
	settings, err := h.provision(site, home)
	if settings.Name = siteName(site); site == everyone {
		settings.Name = pooledName
	}
	return settings.Program(home, int64(h.reading.Seed)), err
}

// withSite runs a trainer for the length of one job.
func (h *trainers) withSite(ctx context.Context, site int, job func(task.Site) error) error {
	program, err := h.program(site)
	if err != nil {
		return err
	}
	trainer := h.delegator.Supervise(program, h.start, h.logTrainer(program))
	defer trainer.Close()
	if err := trainer.Await(ctx); err != nil {
		return err
	}
	lent := h.taskSite(site)
	lent.Trainer = trainer
	return job(lent)
}

func (h *trainers) writeHeatmaps(ctx context.Context, dir string, m task.Model) error {
	if err := os.MkdirAll(filepath.Join(dir, "images"), 0o700); err != nil || len(h.classes) == 0 {
		return err
	}
	var scores external.Evaluation
	err := h.withSite(ctx, everyone, func(site task.Site) (err error) {
		scores, err = site.Trainer.Score(ctx, m.State(), external.Scoring{Split: external.Test, Probe: trainerHeatmaps, Method: h.Settings.Explain.Method})
		return err
	})
	for _, heat := range scores.Maps {
		if picture := heat.Picture(); picture != nil {
			caption := xai.Caption{Title: xai.Title(h.classes, heat.Class, heat.Probability)}
			err = errors.Join(err, h.writeHeatmap(dir, heat.Image, heat.Label, heat.Class, picture, xai.Map{Width: heat.Width, Cells: heat.Cells}.Figure(picture, caption)))
		}
	}
	return err
}

// checkTrainerAt waits for a trainer to start. If that fails it ends the simulation, where a hospital's node would go on trying.
func (s *simulation) checkTrainerAt(ctx context.Context, site int, n *node.Node) error {
	status, err := n.Status(ctx)
	for err == nil && status.Trainer != nil && !status.Trainer.Ready && status.Trainer.Problem == "" {
		time.Sleep(100 * time.Millisecond)
		status, err = n.Status(ctx)
		err = cmp.Or(err, ctx.Err())
	}
	switch health := status.Trainer; {
	case err != nil || health == nil:
		return err
	case health.Problem != "":
		return fmt.Errorf("%s: %w", siteName(site), health.Err())
	case health.Device != "":
	case health.Count == 0:
		return fmt.Errorf("the trainer of %s has no case to train on; use fewer --sites, or more data", siteName(site))
	case s.shares == nil && health.Count > (s.Sites-1)*s.counts[0] && site == 0:
		s.watcher.note("Warning: a site's trainer has as many cases as all sites together, so each may be training on all of them. Have it take its site.part.")
	}
	return nil
}
