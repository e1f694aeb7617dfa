package charter

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"

	"consilium/aggregate"
	"consilium/aggregate/codec"
	"consilium/model/data"
	"consilium/model/privacy"
)

// Privacy is all zero, and absent from the file, when it is off.
type Privacy struct {
	Epsilon float64 `toml:"epsilon" cbor:"1,keyasint,omitempty"`
	Delta   float64 `toml:"delta" cbor:"2,keyasint,omitempty"`
	Clip    float64 `toml:"clip" cbor:"3,keyasint,omitempty"`
	Scores  float64 `toml:"scores" cbor:"4,keyasint,omitempty"`
	// Unit is empty in a charter that leaves it to each site's data.
	Unit string `toml:"unit,omitempty" cbor:"5,keyasint,omitempty"`
}

// Protects says in words what ε is for.
func (p Privacy) Protects() string {
	return cmp.Or(p.Unit, "patient, or image that has no patient id")
}

// Units returns a site's images in the units that privacy protects, and names those.
func (s *Settings) Units(images *data.Source) (*data.Source, string, error) {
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

// Private reports whether differential privacy is on.
func (s *Settings) Private() bool { return s.Privacy != Privacy{} }

func (s *Settings) privacyKeys() []Setting {
	const none = "none"
	p := &s.Privacy
	keys := []Setting{
		number("privacy.epsilon", &p.Epsilon, 1e-9, privacy.MaxEpsilon, "the most that a site spends of differential privacy; setting it turns privacy on"),
		number("privacy.delta", &p.Delta, 1e-30, 1-1e-9, "the chance that the bound of ε fails; with privacy, 1e-5 unless set"),
		number("privacy.clip", &p.Clip, 1e-4, 1e4, "the largest norm of one patient's gradient; with privacy, 1 unless set"),
		number("privacy.scores", &p.Scores, 0.01, 0.9, "the share of the budget for validation, test and explanation scores; with privacy, 0.2 unless set"),
	}
	keys[0].Takes, keys[1].Takes = "a number above 0 and at most 100, such as 2", "a number between 0 and 1, such as 1e-5"
	for i := range keys {
		key := &keys[i]
		parse, inRange := key.parse, key.valid
		key.valid = func() bool { return !s.Private() || inRange() }
		// Zero is how a file has privacy off, but typed it would seem to ask for the most.
		key.parse = func(text string) error {
			if text == none && !s.Private() || parse(text) == nil && inRange() {
				return nil
			}
			return strconv.ErrRange
		}
		if !s.Private() {
			key.Value = none
		}
	}
	unit := choice("privacy.unit", &p.Unit, []string{privacy.Patient, privacy.Image}, "what ε protects: a patient with all their images, or one image; charter new writes patient, and the simulator goes by the data")
	if p.Unit == "" {
		unit.Value = none
	}
	unit.parse = func(text string) error {
		if text == none && p.Unit == "" {
			return nil
		}
		if p.Unit = text; text != privacy.Patient && text != privacy.Image {
			return strconv.ErrRange
		}
		return nil
	}
	unit.valid = func() bool { return p.Unit == "" || p.Unit == privacy.Patient || p.Unit == privacy.Image }
	return append(keys, unit)
}

// suitPrivacy gives the keys that were not chosen values that learn under noise.
func (s *Settings) suitPrivacy(chosen map[string]bool) {
	unless(chosen["privacy.delta"], &s.Privacy.Delta, 1e-5)
	unless(chosen["privacy.clip"], &s.Privacy.Clip, 1)
	unless(chosen["privacy.scores"], &s.Privacy.Scores, 0.2)
	unless(chosen["train.batch"], &s.Train.Batch, 128)
	if s.Model.Init != "" {
		unless(chosen["model.norm"], &s.Model.Norm, "fixed")
		return
	}
	unless(chosen["model.name"], &s.Model.Name, "cnn_small")
	unless(chosen["model.norm"], &s.Model.Norm, "group")
	unless(chosen["train.optimiser"], &s.Train.Optimiser, "sgd")
	// A small model's update is small whole, and noise gives top-k nothing to choose by.
	unless(chosen["exchange.density"] || s.Model.Name != "cnn_small" || s.Exchange.Codec != codec.Ballots, &s.Exchange.Density, 1)
}

func unless[T any](chosen bool, field *T, value T) {
	if !chosen {
		*field = value
	}
}

// Budget is each site's, for a federation that was founded with these settings and this many members.
func (s *Settings) Budget(members int) privacy.Budget {
	participations := s.Rounds * aggregate.CohortSize(s.Exchange.Participation, members)
	return privacy.Budget{Epsilon: s.Privacy.Epsilon, Delta: s.Privacy.Delta, Scores: s.Privacy.Scores, Rounds: (participations-1)/members + 1}
}

// checkPrivacy refuses the pairings that would be unsound, or that noise would decide.
func (s *Settings) checkPrivacy() error {
	switch {
	case !s.Private():
		return nil
	case s.Privacy.Epsilon == 0:
		return errors.New("the other privacy keys do nothing by themselves; add privacy.epsilon, such as 2")
	case s.Train.Schedule == "plateau" || s.Train.Patience > 0 || s.Trust.Floor > -1:
		return errors.New("with privacy on, a round's validation score is too noisy to steer by; leave out train.patience and trust.faithfulness_floor, and choose train.schedule=cosine or constant")
	}
	return s.Spec().CheckPrivate()
}
