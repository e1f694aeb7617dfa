// Package testnet runs many nodes on one machine. They are the nodes that a
// hospital runs, each with its own libp2p host, store and share of the images.
package testnet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"consilium/model"
	"consilium/model/data"
	"consilium/node"
	"consilium/node/admin"
	"consilium/node/charter"
)

const (
	phantomCount = 1200
	phantomSize  = 32
)

// Options describes a simulation.
type Options struct {
	Data     string // empty for generated phantoms
	Sites    int
	Split    string
	Settings charter.Settings // a model size or channels of zero is taken from the data
	Compare  []string         // of pooled, alone and dense
	Out      string           // empty to keep nothing
	Force    bool             // replace a run that Out holds
	Watcher  Watcher
}

// Defaults is a new charter's settings, with the model's size and channels left to the data.
func Defaults() charter.Settings {
	settings := charter.Defaults()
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
	Classes         []string       `json:"classes"`
	Split           string         `json:"split"`
	Rounds          int            `json:"rounds"`
	Seed            int64          `json:"seed"`
	Model           string         `json:"model"`
	Size            int            `json:"size"`
	Density         float64        `json:"density"`
	TrainCounts     []int          `json:"-"`
	ValidationCount int            `json:"validation_count"`
	Skipped         []data.Skipped `json:"skipped"`
}

// Result is the outcome of a simulation, and the contents of result.json.
type Result struct {
	Format      int                      `json:"format"`
	Setup       Setup                    `json:"setup"`
	Test        model.Metrics            `json:"test"`
	Sites       []Site                   `json:"sites"`
	History     []admin.Round            `json:"history"`
	BestRound   int                      `json:"best_round"`
	Parameters  int                      `json:"parameters"`
	UpdateBytes int                      `json:"update_bytes"`
	DenseBytes  int                      `json:"dense_bytes"`
	Compare     map[string]model.Metrics `json:"compare"`
	Nodules     *Nodules                 `json:"nodules,omitempty"`
	Seconds     float64                  `json:"seconds"`
}

const resultFormat = 1

// Site is one site at the end of a run.
type Site struct {
	Name          string `json:"name"`
	TrainCount    int    `json:"train_count"`
	StateHash     string `json:"state_hash"`
	BytesSent     int64  `json:"bytes_sent"`
	BytesReceived int64  `json:"bytes_received"`
}

// Check finds the mistakes in the options that need no look at the disk.
func (o Options) Check() error {
	switch least := o.Settings.Exchange.MinSites; {
	case o.Sites < 3:
		return fmt.Errorf("%d sites are too few, as a sum over fewer than three hides no one's update; use --sites 3 or more", o.Sites)
	case o.Sites < least:
		return fmt.Errorf("%d sites can never meet exchange.min_sites, which is %d; add sites or lower it", o.Sites, least)
	case o.Sites > charter.MaxMembers:
		return fmt.Errorf("%d sites are too many; use at most %d", o.Sites, charter.MaxMembers)
	case o.Force && o.Out == "":
		return errors.New("--force replaces the run in --out, and there is no --out; add one or drop --force")
	}
	for _, name := range o.Compare {
		if baselines[name] == nil {
			return fmt.Errorf("there is no comparison %q; choose from pooled, alone and dense", name)
		}
	}
	_, err := parseSplit(o.Split)
	return err
}

// simulation is a data set dealt out to sites.
type simulation struct {
	Options
	source  *data.Source
	shares  []share
	watcher *watcher
}

// Simulate trains one model across the sites, then each comparison.
func Simulate(ctx context.Context, o Options) (_ *Result, err error) {
	started := time.Now()
	if err := o.Check(); err != nil {
		return nil, err
	}
	if err := checkOut(o.Out, o.Force); err != nil {
		return nil, err
	}
	s, err := prepare(ctx, o)
	if err != nil {
		return nil, err
	}
	out, err := newOutput(o.Out)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, out.discard()) }()

	result := &Result{Format: resultFormat, Setup: s.setup(), Compare: map[string]model.Metrics{}}
	if o.Watcher.Ready != nil {
		o.Watcher.Ready(result.Setup)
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
		if result.Compare[name], err = baselines[name](ctx, s, run.charter, out.path("compare")); err != nil {
			return nil, fmt.Errorf("the %s comparison: %w", name, err)
		}
	}
	result.Seconds = time.Since(started).Seconds()
	if o.Out != "" {
		err = s.write(out, run, result)
	}
	return result, err
}

func prepare(ctx context.Context, o Options) (*simulation, error) {
	s := &simulation{Options: o, watcher: &watcher{Watcher: o.Watcher}}
	shape, seed := &s.Settings.Model, uint64(o.Settings.Seed)
	var err error
	if o.Data == "" {
		s.source = phantoms(phantomCount, cmp.Or(shape.Size, phantomSize), cmp.Or(shape.Channels, 1), seed)
	} else {
		s.source, err = data.Open(ctx, o.Data, data.Options{Size: shape.Size, Channels: shape.Channels, Seed: seed})
	}
	if err != nil {
		return nil, err
	}
	if s.source.Test.Len() == 0 {
		return nil, fmt.Errorf("%s leaves no image to test on; add images, or a test folder", o.Data)
	}
	shape.Size, shape.Channels = s.source.Train.Size(), s.source.Train.Channels()
	rule, err := parseSplit(o.Split)
	if err != nil {
		return nil, err
	}
	s.shares, err = rule.deal(s.source, o.Sites, seed)
	return s, err
}

func (s *simulation) setup() Setup {
	setup := Setup{
		Data: s.Data, Synthetic: s.Data == "", Classes: s.source.Train.Classes(), Split: s.Split,
		Rounds: s.Settings.Rounds, Seed: s.Settings.Seed, Model: s.Settings.Model.Name, Size: s.Settings.Model.Size,
		Density: s.Settings.Exchange.Density, ValidationCount: s.source.Validation.Len(),
		Skipped: append([]data.Skipped{}, s.source.Skipped...),
	}
	for _, share := range s.shares {
		setup.TrainCounts = append(setup.TrainCounts, share.train.Len())
	}
	return setup
}

func (s *simulation) describe(ctx context.Context, run *finishedRun, r *Result) (err error) {
	r.History, r.Parameters, r.DenseBytes = run.history, run.model.Parameters(), 4*len(run.model.State())
	for _, checkpoint := range run.checkpoints {
		if checkpoint.Best {
			r.BestRound = checkpoint.Round
		}
	}
	for i, status := range run.statuses {
		r.UpdateBytes = max(r.UpdateBytes, status.UpdateBytes)
		r.Sites = append(r.Sites, Site{
			Name: status.Name, TrainCount: s.shares[i].train.Len(), StateHash: status.StateHash,
			BytesSent: status.BytesSent, BytesReceived: status.BytesReceived,
		})
	}
	if r.Test, err = s.test(ctx, run.model); err == nil && r.Setup.Synthetic {
		r.Nodules, err = s.findNodules(ctx, run.model)
	}
	return err
}

// test scores a model on all sites' test images at once. The sites' own secure
// sum has the same counts, but only a binned AUC.
func (s *simulation) test(ctx context.Context, m *model.Model) (model.Metrics, error) {
	metrics, _, err := m.Evaluate(ctx, s.source.Test)
	return metrics, err
}
