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
	"time"

	"consilium/model"
	"consilium/model/data"
	"consilium/model/external"
	"consilium/node"
	"consilium/node/charter"
	"consilium/testnet/partition"
	"consilium/xai"
)

const (
	shareFile = "data.npz"
	// pooledName is what the trainer with everyone's data is told that its site is called.
	pooledName      = "pooled"
	trainerHeatmaps = 8
)

// trainers is the kind whose model is held by a program of the user's, one run of it for each site.
type trainers struct {
	*simulation
	trainer *node.Trainer
	start   *external.Model
}

func (o Options) checkTrainer() error {
	switch {
	case o.Settings.HasTrainer() && o.Trainer == "":
		return errors.New(`an external model needs its program; add --trainer "COMMAND"`)
	case !o.Settings.HasTrainer() && o.Trainer != "":
		return errors.New("--trainer trains only an external model; add --set model.name=external")
	case o.Trainer == "":
		return nil
	}
	_, err := external.SplitCommand(o.Trainer)
	return err
}

// prepareTrainers deals a MedMNIST file out. Any other data goes to every trainer, which takes its own part.
func (s *simulation) prepareTrainers(ctx context.Context, rule partition.Rule) (err error) {
	k := &trainers{simulation: s}
	s.kind = k
	if k.trainer, err = node.NewTrainer(s.Trainer); err != nil {
		return err
	}
	if s.scratch, err = os.MkdirTemp("", "consilium"); err != nil {
		return err
	}
	if err := k.dealArchive(ctx, rule); err != nil {
		return err
	}
	s.Settings.Model.Size, s.Settings.Model.Channels = charter.Defaults().Model.Size, charter.Defaults().Model.Channels // which no trainer is told
	pooled, err := k.program(everyone)
	if err != nil {
		return err
	}
	var count int
	if k.start, count, err = external.Describe(ctx, pooled); err != nil {
		return err
	}
	for site := 0; site < s.Sites && s.shares == nil; site++ {
		s.counts = append(s.counts, (count+s.Sites-1-site)/s.Sites)
	}
	if s.Settings.Model.Init == "" {
		s.Settings.Model.Init = filepath.Join(s.scratch, modelFile)
		err = create(s.Settings.Model.Init, k.start.Save)
	} else {
		k.start, err = external.Load(s.Settings.Model.Init)
	}
	if err == nil {
		s.classes = append([]string{}, k.start.ClassNames()...)
	}
	return err
}

func (k *trainers) dealArchive(ctx context.Context, rule partition.Rule) (err error) {
	var why error
	if isMedMNIST(k.Data) {
		if k.source, why = data.Open(ctx, k.Data, data.Options{Seed: uint64(k.Settings.Seed), Arrangement: k.Arrangement, SiteColumn: rule.Column}); why == nil {
			return k.deal(rule)
		}
	}
	if !rule.IID() || !reflect.ValueOf(k.Arrangement).IsZero() {
		return errors.Join(why, errors.New("only a MedMNIST file of 2-D images with one label each can be dealt to trainers by a rule; "+
			"leave out --split and the flags that describe the data, and let each trainer take its site.part"))
	}
	if _, err := os.Stat(k.Data); err != nil && k.Data != "" {
		return fmt.Errorf("the data cannot be found (%w); check --data", err)
	}
	return ctx.Err()
}

func (k *trainers) furnish(site int, home string) (s node.Settings, err error) {
	trainer := *k.trainer
	s.Trainer = &trainer
	if site != everyone && os.Getenv("OMP_NUM_THREADS") == "" { // or each would take all the cores
		trainer.Env = []string{fmt.Sprintf("OMP_NUM_THREADS=%d", max(1, runtime.NumCPU()/k.Sites))}
	}
	if share := k.share(site); share != nil {
		s.Data = shareFile
		return s, cmp.Or(os.MkdirAll(home, 0o700), writeArchive(filepath.Join(home, shareFile), share))
	}
	if site != everyone {
		trainer.Share, trainer.Shares = site, k.Sites
	}
	if k.Data != "" {
		s.Data, err = filepath.Abs(k.Data)
	}
	return s, err
}

// program is a trainer that no node runs.
func (k *trainers) program(site int) (external.Program, error) {
	home, err := os.MkdirTemp(k.scratch, "")
	if err != nil {
		return external.Program{}, err
	}
	settings, err := k.furnish(site, home)
	if settings.Name = siteName(site); site == everyone {
		settings.Name = pooledName
	}
	return settings.Program(home, k.Settings.Seed), err
}

// with runs a trainer for the length of one job.
func (k *trainers) with(ctx context.Context, site int, job func(*external.Trainer) error) error {
	program, err := k.program(site)
	if err != nil {
		return err
	}
	trainer := external.Supervise(program, k.start, func(line string) { k.watcher.note(fmt.Sprintf("%s's trainer: %s", program.Site, line)) })
	defer trainer.Close()
	if err := trainer.Await(ctx); err != nil {
		return err
	}
	return job(trainer)
}

func (*trainers) load(path string) (charter.Shared, error) { return external.Load(path) }

func (k *trainers) scoreTest(ctx context.Context, m charter.Shared, probe int) (scores external.Scores, err error) {
	err = k.with(ctx, everyone, func(t *external.Trainer) (err error) {
		scores, err = t.Score(ctx, m.State(), external.Scoring{Split: external.Test, Probe: probe, Method: k.Settings.Explain.Method})
		return err
	})
	return scores, err
}

func (k *trainers) test(ctx context.Context, m charter.Shared) (model.Metrics, model.Tally, error) {
	scores, err := k.scoreTest(ctx, m, 0)
	return scores.Metrics, scores.Tally, err
}

func (k *trainers) trainApart(ctx context.Context, c *charter.Charter, site int, progress func(int, float64)) (charter.Shared, error) {
	m, err := c.Begin(k.Settings.InitFiles()...)
	if err != nil {
		return nil, err
	}
	return m, k.with(ctx, site, func(t *external.Trainer) error {
		return c.RoundsApart(func(round, cuts int) error {
			trained, _, err := t.Train(ctx, m.State(), c.TrainersRound(siteName(max(0, site)), round, cuts), func(done float64) { progress(round, done) })
			return cmp.Or(err, m.SetState(trained))
		}, func() (float64, bool, error) {
			scores, err := t.Score(ctx, m.State(), external.Scoring{Split: external.Validation})
			if mean := c.BestMean(); mean >= 0 && err == nil {
				return scores.Sums[mean].Share(), scores.Sums[mean].Cases > 0, nil
			}
			return scores.Metrics.MacroF1, scores.Metrics.Classifies(), err
		})
	})
}

func (k *trainers) writeHeatmaps(ctx context.Context, dir string, m charter.Shared) error {
	if err := os.MkdirAll(filepath.Join(dir, "images"), 0o700); err != nil || len(k.classes) == 0 {
		return err
	}
	scores, err := k.scoreTest(ctx, m, trainerHeatmaps)
	for _, heat := range scores.Maps {
		if picture := heat.Picture(); picture != nil {
			err = errors.Join(err, k.writeHeatmap(dir, heat.Image, heat.Label, heat.Class, picture, xai.Map{Width: heat.Width, Cells: heat.Cells}.Over(picture)))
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
	case health.Count == 0:
		return fmt.Errorf("the trainer of %s has no case to train on; use fewer --sites, or more data", siteName(site))
	case s.shares == nil && health.Count > (s.Sites-1)*s.counts[0] && site == 0:
		s.watcher.note("Warning: a site's trainer has as many cases as all sites together, so each may be training on all of them. Have it take its site.part.")
	}
	return nil
}
