package node

import (
	"context"
	"errors"

	"filippo.io/age"

	"consilium/model"
	"consilium/model/data"
	"consilium/node/admin"
	"consilium/node/charter"
	"consilium/node/internal/doctor"
	"consilium/node/internal/home"
	"consilium/node/internal/query"
)

type (
	// Settings is a site's own choices, which its admin may edit in site.toml.
	Settings = home.Settings
	// TrainerSettings name the program that holds an external model at a site.
	TrainerSettings = home.TrainerSettings
)

// A Place is a home and one of its studies: with no name, the newest that has begun.
type Place struct{ Dir, Study string }

func (p Place) read() (*home.Home, error) { return home.ReadStudy(p.Dir, p.Study) }

// Validate is the role of a site that only validates.
const Validate = home.Validate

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

// Images reads a home's images, split as its node splits them, for the models in some files to be tested on. Those who made
// the models in other studies are not among the held-out images, and the notes say so. groupColumn is as in data.Options.
// The caller closes the source.
func Images(ctx context.Context, place Place, spec model.Spec, groupColumn string, models ...string) (_ *data.Source, notes []string, err error) {
	h, err := place.read()
	if err != nil {
		return nil, nil, err
	}
	h.GroupColumn = groupColumn
	images, err := h.RequireImages(ctx, spec)
	if err != nil {
		return nil, nil, err
	}
	if notes, err = h.KeepApart(images, models...); err != nil {
		return nil, nil, errors.Join(err, images.Close())
	}
	return images, notes, nil
}

// Connect reaches the node that runs on a home, or else the home itself.
func Connect(ctx context.Context, place Place) (admin.Site, error) {
	h, err := place.read()
	if err != nil {
		return nil, err
	}
	return query.Connect(ctx, h)
}

// Doctor checks a home's keys, images, disk and store, and which members can be
// reached, and estimates a round's time. The node may be running or not.
func Doctor(ctx context.Context, place Place) ([]doctor.Check, error) {
	h, err := place.read()
	if err != nil {
		return nil, err
	}
	return doctor.Run(ctx, h, roundConfig, sendingTime)
}

// LacksWeights reports whether a joined home has yet to get the charter's pretrained weights, without which it cannot start.
func LacksWeights(dir string) bool {
	h, err := home.ReadJoined(dir)
	return err == nil && len(h.MissingWeights()) > 0
}
