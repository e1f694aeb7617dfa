package keys

import (
	"fmt"
	"path/filepath"
	"slices"

	"consilium/aggregate/codec"
	"consilium/model"
	"consilium/model/hub"
	"consilium/node/charter"
)

// leanDensity is the default of the codecs without ballots. It sends a fiftieth of the default model's bytes.
const leanDensity = 0.08

// Chosen holds the keys that the user has set. No default replaces those.
type Chosen map[string]bool

// Defaults is what a new charter starts from.
func Defaults() (s charter.Settings) {
	Chosen{}.Reset(&s, slices.Concat(fixed(nil), movable))
	return s
}

// Reset gives those of the keys that were not chosen their declared defaults.
func (chosen Chosen) Reset(s *charter.Settings, keys []charter.Setting) {
	for _, key := range keys {
		if !chosen[key.Key] {
			key.Reset(s)
		}
	}
}

// ApplyDefaults sets the defaults that follow from the codec and from privacy.
func (chosen Chosen) ApplyDefaults(s *charter.Settings) {
	Unless(chosen["exchange.density"] || s.Exchange.Codec == codec.Ballots, &s.Exchange.Density, leanDensity)
	if s.Private() {
		chosen.Reset(s, private[1:]) // all but ε
	}
}

// Unless sets a field whose key was not chosen.
func Unless[T any](chosen bool, field *T, value T) {
	if !chosen {
		*field = value
	}
}

// KeepPreprocessing prepares images as they were for an exported model.
func (chosen Chosen) KeepPreprocessing(s *charter.Settings, exported model.Spec) {
	Unless(chosen["model.size"], &s.Model.Size, exported.Size)
	Unless(chosen["model.channels"], &s.Model.Channels, exported.Channels)
	Unless(chosen["preprocess.window"], &s.Preprocess.Window, exported.Window)
	Unless(chosen["preprocess.clahe"], &s.Preprocess.CLAHE, exported.CLAHE)
}

// TakeNormalisation sets a key to what pretrained weights were trained with.
func (chosen Chosen) TakeNormalisation(s *charter.Settings, key string, origin model.Origin) error {
	if chosen[key] {
		return nil
	}
	normalise, err := origin.Normalise()
	if err != nil {
		return fmt.Errorf("weights %s: %w; put their config.json or preprocessor_config.json beside them as %s, "+
			"or add --set %s=MEAN/STD from their makers' notes (imagenet for torchvision's)", origin.Path, err, filepath.Base(hub.ConfigPath(origin.Path)), key)
	}
	_, err = s.Set(fixed(nil), key+"="+normalise)
	return err
}
