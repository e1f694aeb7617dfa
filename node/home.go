package node

import (
	"context"
	"errors"

	"filippo.io/age"

	"consilium/model"
	"consilium/model/data"
	"consilium/model/metrics"
	"consilium/node/admin"
	"consilium/node/charter"
	"consilium/node/internal/doctor"
	"consilium/node/internal/home"
	"consilium/node/internal/query"
	"consilium/node/task"
	"consilium/node/task/tasks"
)

type (
	// Settings is a site's own choices, which its admin may edit in site.toml.
	Settings = home.Settings
	// TrainerSettings name the program that holds an external model at a site.
	TrainerSettings = home.TrainerSettings
)

// NewTrainer splits a command line into words, to be run in the working directory.
func NewTrainer(commandLine string) (*TrainerSettings, error) { return home.NewTrainer(commandLine) }

// Init makes a home with fresh keys, and returns what its card says.
func Init(dir string, s Settings) (charter.Member, error) { return home.Init(dir, s) }

// IsHome reports whether dir holds a site.
func IsHome(dir string) bool { return home.IsHome(dir) }

// OfferModel names the model of a new home's trainer on its card, for a charter to start from.
func OfferModel(ctx context.Context, dir string) (charter.TrainersModel, error) {
	return home.OfferModel(ctx, dir)
}

// Join binds a home to a charter or an invitation. It keeps those of the files that are the charter's pretrained weights.
func Join(ctx context.Context, dir string, c *charter.Charter, files ...string) error {
	return home.Join(ctx, dir, c, files...)
}

// Restore makes a home from a backup, once that has passed an audit. One of the identities must open it, unless it is plain.
func Restore(ctx context.Context, dir, backup string, identities ...age.Identity) error {
	audit := func(s *home.Site) error { _, err := query.New(s).Audit(ctx); return err }
	return home.Restore(ctx, dir, backup, audit, identities...)
}

// ForLog withholds an error that may name a patient's file.
func ForLog(err error) error { return home.ForLog(err) }

// Images reads a home's images, split as its node splits them, for a model to be tested on. groupColumn is as in
// data.Options. The caller closes the source.
func Images(ctx context.Context, dir string, spec model.Spec, groupColumn string) (*data.Source, error) {
	h, err := home.ReadJoined(dir)
	if err != nil {
		return nil, err
	}
	h.GroupColumn = groupColumn
	return h.RequireImages(ctx, spec)
}

// TrainLocally trains the charter's model on a home's images alone, for the charter's rounds.
// The metrics are of the site's test images, and nil if it has none.
func TrainLocally(ctx context.Context, dir string, read func(admin.Images), progress func(round, rounds int, loss float64)) (_ task.Model, _ *metrics.Metrics, err error) {
	h, err := home.ReadJoined(dir)
	if err != nil {
		return nil, nil, err
	}
	images, err := h.RequireImages(ctx, task.Spec(h.Founding))
	if err != nil {
		return nil, nil, err
	}
	defer func() { err = errors.Join(err, images.Close()) }()
	read(home.DescribeImages(images))
	t, site := tasks.For(h.Founding), h.TaskSite(images)
	m, err := t.TrainLocally(ctx, site, task.Progress{Finished: func(round int, loss float64) { progress(round, h.Founding.Rounds, loss) }})
	if err != nil || images.Test.Len() == 0 {
		return m, nil, err
	}
	scores, _, err := t.Test(ctx, m, site)
	return m, &scores.Metrics, err
}

// Connect reaches the node that runs on a home, or else the home itself.
func Connect(ctx context.Context, dir string) (admin.Site, error) {
	h, err := home.ReadJoined(dir)
	if err != nil {
		return nil, err
	}
	return query.Connect(ctx, h)
}

// Doctor checks a home's keys, images, disk and store, and which members can be
// reached, and estimates a round's time. The node may be running or not.
func Doctor(ctx context.Context, dir string) ([]doctor.Check, error) {
	return doctor.Run(ctx, dir, roundConfig, sendingTime)
}

// LacksWeights reports whether a joined home has yet to get the charter's pretrained weights, without which it cannot start.
func LacksWeights(dir string) bool {
	h, err := home.ReadJoined(dir)
	return err == nil && len(h.MissingWeights()) > 0
}
