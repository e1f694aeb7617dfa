// Package testnet runs many nodes on one machine. They are the nodes that a
// hospital runs, each with its own libp2p host, store and share of the images.
package testnet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"time"

	"consilium/model/data"
	"consilium/model/external"
	"consilium/model/metrics"
	"consilium/model/privacy"
	"consilium/node"
	"consilium/node/admin"
	"consilium/node/charter"
	"consilium/node/task"
	"consilium/node/task/tasks"
	"consilium/testnet/partition"
)

const (
	phantomCount = 1200
	phantomSize  = 32
)

// Options describes a simulation.
type Options struct {
	Data        string // empty for generated phantoms
	Arrangement data.Arrangement
	Classes     []string // those to learn; nil for all that the data has
	TaskChosen  bool     // or else the labels decide whether it is multilabel
	Sites       int      // zero leaves it to a by:COLUMN split
	ValidateAt  int      // how many of the last sites only validate
	Split       string
	Settings    charter.Settings // a model size or channels of zero is taken from the data
	Compare     []string         // of pooled, alone and dense
	Out         string           // empty to keep nothing
	Force       bool             // replace a run that Out holds
	Watcher     Watcher
	Trainer     string // the command line of an external model's program, or of one that takes a built-in model's steps
	TrainerAt   int    // how many of the first sites have the latter; zero for all
	Cache       string // a folder that keeps a frozen encoder's features for later runs
}

// Defaults is a new charter's settings, with the model's size and channels left to the data.
func Defaults() charter.Settings {
	settings := tasks.Defaults()
	settings.Model.Size, settings.Model.Channels = 0, 0
	return settings
}

// Watcher hears how a simulation goes, one call at a time. Any field may be
// nil. A run is "federation" or the name of a comparison.
type Watcher struct {
	Ready    func(Setup)
	Progress func(run string, done float64)
	Step     func(run string, step node.Step)
	Note     func(text string)
}

// Setup is what a simulation runs on.
type Setup struct {
	Data            string         `json:"data"`
	Synthetic       bool           `json:"synthetic"`
	Cases           bool           `json:"cases,omitempty"` // each count is of cases, and not of images
	Task            string         `json:"task"`
	Classes         []string       `json:"classes"`
	Split           string         `json:"split"`
	Rounds          int            `json:"rounds"`
	Seed            int64          `json:"seed"`
	Model           string         `json:"model"`
	Size            int            `json:"size"`
	Density         float64        `json:"density"`
	Strategy        string         `json:"strategy"`
	Epsilon         float64        `json:"epsilon,omitempty"`
	Delta           float64        `json:"delta,omitempty"`
	Unit            string         `json:"unit,omitempty"`
	TrainCounts     []int          `json:"-"`
	ValidationCount int            `json:"validation_count"`
	Skipped         []data.Skipped `json:"skipped"`
	Warnings        []string       `json:"warnings"`
	SiteValues      []string       `json:"site_values,omitempty"` // what a by:COLUMN split gave each site
}

// Result is the outcome of a simulation, and the contents of result.json.
type Result struct {
	Format      int                        `json:"format"`
	Setup       Setup                      `json:"setup"`
	Test        metrics.Result             `json:"test"`
	LastTest    *metrics.Metrics           `json:"last_test"` // of the last round as it was trained, unless it is the chosen one; nil in a first release's file
	Warnings    []string                   `json:"warnings"`
	Sites       []Site                     `json:"sites"`
	History     []admin.Round              `json:"history"`
	BestRound   int                        `json:"best_round"`
	ChosenRound int                        `json:"chosen_round"` // of Test, and of the model that is written
	Parameters  int                        `json:"parameters"`
	UpdateBytes int                        `json:"update_bytes"`
	DenseBytes  int                        `json:"dense_bytes"`
	Compare     map[string]metrics.Metrics `json:"compare"`
	Corrections []Corrections              `json:"corrections,omitempty"` // with the comparison alone
	HeatMaps    map[string]HeatMaps        `json:"heat_maps,omitempty"`   // with pooled: its own and the federation's
	Nodules     *Nodules                   `json:"nodules,omitempty"`
	Seconds     float64                    `json:"seconds"`
}

const resultFormat = 1

// Site is one site at the end of a run.
type Site struct {
	Name          string   `json:"name"`
	TrainCount    int      `json:"train_count"`
	StateHash     string   `json:"state_hash"`
	BytesSent     int64    `json:"bytes_sent"`
	BytesReceived int64    `json:"bytes_received"`
	Epsilon       *float64 `json:"epsilon"` // null without privacy
	Notices       []string `json:"notices"` // what its admin alone would be told
	// Trainer is there if one took the steps of its built-in model.
	Trainer *external.Health `json:"trainer,omitempty"`
}

// Check finds the mistakes in the options that need no look at the disk.
func (o Options) Check() error {
	rule, err := partition.Parse(o.Split)
	switch least := o.Settings.Exchange.MinSites; {
	case err != nil:
		return err
	case o.Force && o.Out == "":
		return errors.New("--force replaces the run in --out, and there is no --out; add one or drop --force")
	case o.Data == "" && (rule.Column != "" || !reflect.ValueOf(o.Arrangement).IsZero()):
		return errors.New("the synthetic images have no folders or columns; add --data, or drop the flags that describe it")
	case o.Data == "" && !task.Can[task.Delegator](o.task()) && (o.Classes != nil || o.Settings.Task != ""):
		return errors.New("the synthetic images have one class each; add --data, or drop --classes and task")
	case len(o.Settings.Pretrained()) > 0:
		return errors.New("model.init gives a hash, and no site here has that file; give it the file's path")
	case o.Sites == 0 && rule.Column != "":
	case o.Sites < 3:
		return fmt.Errorf("%d sites are too few, as a sum over fewer than three hides no one's update; use --sites 3 or more", o.Sites)
	case o.Sites < least:
		return fmt.Errorf("%d sites can never meet exchange.min_sites, which is %d; add sites or lower it", o.Sites, least)
	case o.Sites > charter.MaxMembers:
		return fmt.Errorf("%d sites are too many; use at most %d", o.Sites, charter.MaxMembers)
	}
	for _, name := range o.Compare {
		if baselines[name] == nil {
			return fmt.Errorf("there is no comparison %q; choose from pooled, alone and dense", name)
		}
	}
	if err := cmp.Or(o.checkValidators(), o.checkTrainer(), o.checkDrafts(), o.Arrangement.Check(), tasks.Check(&o.Settings, o.Sites)); err != nil || !o.Settings.Private() || o.Sites == 0 {
		return err
	}
	return task.Budget(&o.Settings, o.Sites).Check()
}

// simulation is a data set dealt out to sites.
type simulation struct {
	Options
	host       host
	start      task.Model   // a trainer's first model, or what keeps frozen weights in memory once for all sites
	source     *data.Source // nil, as shares is, where only trainers can read the data
	shares     []*data.Source
	classes    []string
	counts     []int  // of each site's training images
	scratch    string // a folder, if the host needs one
	siteValues []string
	watcher    *watcher
}

// Simulate trains one model across the sites, then each comparison.
func Simulate(ctx context.Context, o Options) (_ *Result, err error) {
	started := time.Now()
	if err := o.Check(); err != nil {
		return nil, err
	}
	if task.Can[task.Observer](o.task()) {
		return nil, fmt.Errorf("a simulation trains a model; for study.kind=%s, give the same flags to 'consilium testnet init' and run 'consilium testnet up'", o.Settings.StudyKind())
	}
	if err := checkOut(o.Out, o.Force); err != nil {
		return nil, err
	}
	s, err := prepare(ctx, o)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, s.close()) }()
	if err := s.checkMemory(); err != nil {
		return nil, err
	}
	out, err := newOutput(o.Out)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, out.discard()) }()
	if s.Cache, err = filepath.Abs(cmp.Or(s.Cache, out.path("features"))); err != nil { // the sites and the comparisons share one
		return nil, err
	}

	result := &Result{Format: resultFormat, Setup: s.setup((*data.Source).Anonymous), Compare: map[string]metrics.Metrics{}}
	if o.Watcher.Ready != nil {
		o.Watcher.Ready(s.setup(findings))
	}
	run, err := s.federate(ctx, "federation", out.path(sitesDir), s.Settings)
	if err != nil {
		return nil, err
	}
	if err := s.describe(ctx, run, result); err != nil {
		return nil, err
	}
	for _, name := range o.Compare {
		if _, done := result.Compare[name]; done {
			continue
		}
		if result.Compare[name], err = baselines[name](ctx, s, run, result, out.path("compare")); err != nil {
			return nil, fmt.Errorf("the %s comparison: %w", name, err)
		}
	}
	result.Seconds = time.Since(started).Seconds()
	if o.Out != "" {
		err = s.write(ctx, out, run, result)
	}
	return result, err
}

// prepare reads and deals the images. The caller closes the simulation.
func prepare(ctx context.Context, o Options) (*simulation, error) {
	rule, err := partition.Parse(o.Split)
	if err != nil {
		return nil, err
	}
	s := &simulation{Options: o, watcher: &watcher{Watcher: o.Watcher}}
	switch t := o.task().(type) {
	case task.Delegator:
		err = s.prepareTrainers(ctx, t, rule)
	case task.ImageReader:
		s.host = inProcess{s}
		if err = s.tryDevice(ctx); err == nil {
			err = s.prepareImages(ctx, rule)
		}
	}
	if err == nil {
		err = s.setValidatorsApart()
	}
	if drafter, ok := s.task().(task.Drafter); ok && err == nil {
		err = s.prepareDrafts(drafter)
	}
	if err != nil {
		return nil, errors.Join(err, s.close())
	}
	return s, nil
}

func (s *simulation) prepareImages(ctx context.Context, rule partition.Rule) (err error) {
	evaluated, err := tasks.EvaluatedClasses(&s.Settings)
	if err != nil {
		return err
	}
	if evaluated != nil {
		s.Classes, s.TaskChosen = evaluated, true
	}
	reading := task.SpecForSettings(&s.Settings).DataOptions()
	reading.Seed, reading.Arrangement, reading.SiteColumn = uint64(s.Settings.Seed), s.Arrangement, rule.Column
	if s.synthetic() {
		reading.Size, reading.Channels = cmp.Or(reading.Size, phantomSize), cmp.Or(reading.Channels, 1)
		s.source = phantoms(ctx, reading)
	} else {
		warnings, err := task.Split(&s.Settings, &reading)
		if err != nil {
			return err
		}
		if s.source, err = s.OpenData(ctx, reading); err != nil {
			return err
		}
		s.source.Warnings = append(s.source.Warnings, warnings...)
	}
	s.Settings.Model.Size, s.Settings.Model.Channels = s.source.Train.Size(), s.source.Train.Channels()
	if s.Settings.Private() {
		if s.source.Unidentified() > 0 {
			s.Settings.Privacy.Unit = cmp.Or(s.Settings.Privacy.Unit, privacy.Image)
		}
		if _, s.Settings.Privacy.Unit, err = task.Units(&s.Settings, s.source); err != nil {
			return err
		}
	}
	return cmp.Or(ctx.Err(), s.partition(rule))
}

// rounds counts a fit with no training as one.
func (s *simulation) rounds() int {
	if !s.task().Steps().Trains {
		return 1
	}
	return s.Settings.Rounds
}

func (s *simulation) synthetic() bool { return s.Data == "" && task.Can[task.ImageReader](s.task()) }

func (s *simulation) close() (err error) {
	if s.source != nil {
		err = s.source.Close()
	}
	return errors.Join(err, os.RemoveAll(s.scratch))
}

func (s *simulation) checkMemory() error {
	if checker, ok := s.task().(task.MemoryChecker); ok {
		most := slices.Max(s.counts)
		if s.offloads(s.Sites-1) && !s.Settings.Private() { // every batch is in a trainer's memory
			most = 1
		}
		return checker.CheckMemory(s.source.Train, most, s.Sites)
	}
	return nil
}

func (s *simulation) partition(rule partition.Rule) (err error) {
	if err := s.source.Trainable(); err != nil {
		return fmt.Errorf("%s %w", s.Data, err)
	}
	if s.source.Test.Len() == 0 {
		return fmt.Errorf("%s leaves no image to test on; add images of more patients, or name a test split", s.Data)
	}
	if rule.Column != "" {
		s.siteValues = partition.SiteValues(s.source.All)
		switch found, least := len(s.siteValues), s.Settings.Exchange.MinSites; {
		case found < least || found > charter.MaxMembers:
			return fmt.Errorf("the column %q names %d sites, and a federation needs from %d to %d; choose another column", rule.Column, found, least, charter.MaxMembers)
		case s.Sites != 0 && s.Sites != found:
			return fmt.Errorf("the column %q names %d sites, not %d; leave out --sites", rule.Column, found, s.Sites)
		}
		s.Sites = len(s.siteValues)
	}
	s.classes = s.source.Train.Classes()
	s.shares, err = rule.Apply(s.source, s.Sites, uint64(s.Settings.Seed))
	for _, share := range s.shares {
		s.counts = append(s.counts, share.Train.Len())
	}
	return err
}

// findings name files, and so are for the terminal alone.
func findings(s *data.Source) ([]data.Skipped, []string) { return s.Skipped, s.Warnings }

func (s *simulation) setup(findings func(*data.Source) ([]data.Skipped, []string)) Setup {
	setup := Setup{
		Data: s.Data, Synthetic: s.synthetic(), Task: cmp.Or(s.Settings.Task, charter.Classify), Classes: s.classes, Split: s.Split, Rounds: s.rounds(), Seed: s.Settings.Seed,
		Model: s.Settings.Model.Name, Density: s.Settings.Exchange.Density, Strategy: s.Settings.Strategy.Name,
		TrainCounts: slices.Clone(s.counts), Skipped: []data.Skipped{}, Warnings: []string{}, SiteValues: s.siteValues,
	}
	if s.source != nil {
		setup.Size, setup.ValidationCount = s.source.Train.Size(), s.source.Validation.Len()
		setup.Cases = s.source.Train.OfCases()
		skipped, warnings := findings(s.source)
		setup.Skipped, setup.Warnings = append(setup.Skipped, skipped...), append(setup.Warnings, warnings...)
	}
	if s.Settings.Private() {
		setup.Epsilon, setup.Delta, setup.Unit = s.Settings.Privacy.Epsilon, s.Settings.Privacy.Delta, s.Settings.Privacy.Unit
		setup.Warnings = append(setup.Warnings, task.Budget(&s.Settings, s.Sites).Warnings(s.source.All.Patients())...)
	}
	return setup
}

func (s *simulation) describe(ctx context.Context, run *finishedRun, r *Result) (err error) {
	r.History, r.BestRound, r.Parameters, r.DenseBytes = run.report.History, run.report.BestRound, run.model.Parameters(), 4*len(run.model.State())
	for i, status := range run.statuses {
		r.UpdateBytes = max(r.UpdateBytes, status.UpdateBytes)
		r.Sites = append(r.Sites, Site{
			Name: status.Name, TrainCount: s.counts[i], StateHash: status.StateHash,
			BytesSent: status.BytesSent, BytesReceived: status.BytesReceived, Epsilon: status.Epsilon, Notices: status.Notices,
		})
		if status.Trainer != nil && status.Trainer.Device != "" {
			r.Sites[i].Trainer, status.Trainer.LastLines = status.Trainer, []string{}
		} else if status.Trainer != nil && i < s.trainers() {
			r.Sites[i].TrainCount = status.Trainer.Count
		}
	}
	r.ChosenRound, r.Warnings = run.report.Status.ChosenRound, run.report.Status.Warnings
	var tally metrics.Tally
	if r.Test, tally, err = s.test(ctx, run.model); err != nil {
		return err
	}
	run.roc, r.LastTest = tally.ROC(r.Setup.Classes), new(r.Test.Metrics)
	if r.Test.Multilabel() { // whose curves only the sites' sum holds
		run.roc = run.report.ROC
	}
	if r.ChosenRound < len(r.History) {
		var last metrics.Result
		last, _, err = s.test(ctx, run.last)
		r.LastTest = &last.Metrics
	}
	trained := slices.DeleteFunc(slices.Clone(run.report.Members), func(name string) bool {
		return slices.ContainsFunc(run.statuses[s.trainers():], func(status admin.Status) bool { return status.Name == name })
	})
	if r.Test.Sites, r.LastTest.Sites = trained, trained; err == nil {
		r.Test.BySite, err = s.bySite(ctx, run)
	}
	if explainer, ok := s.task().(task.Explainer); ok && err == nil && r.Setup.Synthetic {
		r.Nodules, err = s.findNodules(ctx, explainer, run.model)
	}
	return err
}
