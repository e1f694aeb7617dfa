package task

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"fmt"

	"consilium/aggregate"
	"consilium/model"
	"consilium/model/data"
	"consilium/model/external"
	"consilium/model/privacy"
	"consilium/node/charter"
)

// Spec is a charter's model and preprocess keys, as package model takes them. Its DataOptions suit any ImageReader.
func Spec(c *charter.Charter) model.Spec {
	spec := SpecForSettings(&c.Settings)
	spec.Classes = c.Classes
	return spec
}

// SpecForSettings is Spec with no classes yet.
func SpecForSettings(s *charter.Settings) model.Spec {
	return model.Spec{
		Name: s.Model.Name, Size: s.Model.Size, Channels: s.Model.Channels, Patch: s.Model.Patch, Head: s.Model.Head, Freeze: s.Model.Freeze,
		Norm: s.Model.Norm, Window: s.Preprocess.Window, CLAHE: s.Preprocess.CLAHE, Normalise: s.Preprocess.Normalise,
		TransformerNormalise: s.Preprocess.TransformerNormalise, Unit: s.Data.Unit, Multilabel: s.Task == charter.Multilabel,
	}
}

// Training is how the named site trains. Each site draws from a stream of its own. The plan is nil without privacy.
func Training(c *charter.Charter, site string, plan *privacy.Plan) model.Training {
	digest, a := sha256.Sum256(fmt.Appendf(nil, "%d %s", c.Seed, site)), c.Augment
	t := model.Training{
		Epochs: c.Train.Epochs, Batch: c.Train.Batch, Rounds: c.Rounds, LR: c.Train.LR, WeightDecay: c.Train.WeightDecay,
		Optimiser: c.Train.Optimiser, Schedule: c.Train.Schedule, Focal: c.Train.Loss == "focal", Smoothing: c.Train.Smoothing,
		Seed: binary.BigEndian.Uint64(digest[:]), Privacy: plan,
		Augment: model.Augmentation{
			FlipAcross: a.Flip == "horizontal" || a.Flip == "both", FlipDown: a.Flip == "vertical" || a.Flip == "both",
			Turn: a.Turn, Shift: a.Shift, Brightness: a.Brightness, Contrast: a.Contrast,
		},
	}
	switch c.Strategy.Name {
	case "fedprox":
		t.Strategy.Mu = c.Strategy.Mu
	case "scaffold":
		t.Strategy.Renewal = c.Exchange.Density
	}
	return t
}

// Budget is each site's, for a federation that was founded with these settings and this many members.
func Budget(s *charter.Settings, members int) privacy.Budget {
	seats := s.Rounds * aggregate.CohortSize(s.Exchange.Participation, members)
	return privacy.Budget{Epsilon: s.Privacy.Epsilon, Delta: s.Privacy.Delta, Scores: s.Privacy.Scores, Rounds: (seats-1)/members + 1}
}

// Units returns a site's images in the units that privacy protects, and names those.
func Units(s *charter.Settings, images *data.Source) (*data.Source, string, error) {
	unit, lacking := s.Privacy.Protects(), images.Unidentified()
	if lacking > 0 && unit == privacy.Patient {
		return nil, "", fmt.Errorf("privacy.unit is patient, and %d images have no patient id (--blocks only guesses at one); "+
			"give ids in a manifest or by --layout, or found the federation with --set privacy.unit=image", lacking)
	}
	if lacking == 0 {
		unit = cmp.Or(s.Privacy.Unit, privacy.Patient)
	}
	return images.InUnits(unit != privacy.Image), unit, nil
}

// DescribeModel reads a file of a trainer's model.
func DescribeModel(path string) (charter.TrainersModel, error) {
	m, err := external.Load(path)
	if err != nil {
		return charter.TrainersModel{}, err
	}
	hash, err := charter.HashFile(path)
	return charter.TrainersModel{Hash: hash, Values: len(m.State()), Classes: m.ClassNames(), Means: external.FormatMeans(m.NamedMeans()), Multilabel: m.Multilabel}, err
}
