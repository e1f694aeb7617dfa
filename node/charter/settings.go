package charter

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/agnivade/levenshtein"

	"consilium/model"
)

// Settings is what the members have agreed on about the training.
//
// The charter's hash covers the CBOR keys and leaves zero values out. So a key
// added later must treat zero as the behaviour from before it existed.
type Settings struct {
	Rounds int   `toml:"rounds" cbor:"1,keyasint,omitempty"`
	Seed   int64 `toml:"seed" cbor:"2,keyasint,omitempty"`
	Model  struct {
		Name     string `toml:"name" cbor:"1,keyasint,omitempty"`
		Size     int    `toml:"size" cbor:"2,keyasint,omitempty"`
		Channels int    `toml:"channels" cbor:"3,keyasint,omitempty"`
	} `toml:"model" cbor:"3,keyasint,omitempty"`
	Train struct {
		Epochs      int     `toml:"epochs" cbor:"1,keyasint,omitempty"`
		Batch       int     `toml:"batch" cbor:"2,keyasint,omitempty"`
		LR          float64 `toml:"lr" cbor:"3,keyasint,omitempty"`
		WeightDecay float64 `toml:"weight_decay" cbor:"4,keyasint,omitempty"`
	} `toml:"train" cbor:"4,keyasint,omitempty"`
	Exchange struct {
		Density      float64  `toml:"density" cbor:"1,keyasint,omitempty"`
		MinSites     int      `toml:"min_sites" cbor:"2,keyasint,omitempty"`
		RoundTimeout Duration `toml:"round_timeout" cbor:"3,keyasint,omitempty"`
		DropoutAfter Duration `toml:"dropout_after" cbor:"4,keyasint,omitempty"`
	} `toml:"exchange" cbor:"5,keyasint,omitempty"`
	Strategy struct {
		Name string `toml:"name" cbor:"1,keyasint,omitempty"`
	} `toml:"strategy" cbor:"6,keyasint,omitempty"`
	Explain struct {
		Probe int `toml:"probe" cbor:"1,keyasint,omitempty"`
	} `toml:"explain" cbor:"7,keyasint,omitempty"`
}

// Defaults leaves the model's size and channels at zero, to be taken from the data.
func Defaults() Settings {
	s := Settings{Rounds: 30}
	s.Model.Name = "cnn"
	s.Train.Epochs, s.Train.Batch, s.Train.LR, s.Train.WeightDecay = 1, 32, 2e-3, 1e-4
	s.Exchange.Density, s.Exchange.MinSites = 0.2, 3
	s.Exchange.RoundTimeout, s.Exchange.DropoutAfter = Duration{2 * time.Hour}, Duration{time.Minute}
	s.Strategy.Name = "fedavg"
	s.Explain.Probe = 4
	return s
}

// Duration is written as 30s or 2h. It is a struct so that a bare number in a
// file is refused, not read as nanoseconds.
type Duration struct {
	Value time.Duration `cbor:"1,keyasint"`
}

// MarshalText writes the duration with its unit.
func (d Duration) MarshalText() ([]byte, error) { return []byte(d.Value.String()), nil }

// UnmarshalText reads a duration with its unit.
func (d *Duration) UnmarshalText(text []byte) (err error) {
	d.Value, err = time.ParseDuration(string(text))
	return err
}

// setting is one key of a particular Settings.
type setting struct {
	key   string
	takes string
	parse func(text string) error
	valid func() bool
}

func whole[T int | int64](key string, field *T, low, high T) setting {
	return setting{key, fmt.Sprintf("a whole number from %d to %d", low, high), func(text string) error {
		value, err := strconv.ParseInt(text, 10, 64)
		*field = T(value)
		return err
	}, func() bool { return low <= *field && *field <= high }}
}

func number(key string, field *float64, low, high float64) setting {
	return setting{key, fmt.Sprintf("a number from %g to %g", low, high), func(text string) (err error) {
		*field, err = strconv.ParseFloat(text, 64)
		return err
	}, func() bool { return low <= *field && *field <= high }}
}

func duration(key string, field *Duration) setting {
	return setting{key, "a duration such as 30s or 2h, from 1s to 720h",
		func(text string) error { return field.UnmarshalText([]byte(text)) },
		func() bool { return time.Second <= field.Value && field.Value <= 720*time.Hour }}
}

func choice(key string, field *string, choices ...string) setting {
	return setting{key, "one of: " + strings.Join(choices, ", "),
		func(text string) error { *field = text; return nil },
		func() bool { return slices.Contains(choices, *field) }}
}

func (s *Settings) table() []setting {
	catalogue := model.Catalogue()
	names, chosen := make([]string, len(catalogue)), catalogue[0]
	for i, info := range catalogue {
		if names[i] = info.Name; info.Name == s.Model.Name {
			chosen = info
		}
	}
	channels := whole("model.channels", &s.Model.Channels, 1, 3)
	channels.takes, channels.valid = "1 (grey) or 3 (colour)", func() bool { return s.Model.Channels == 1 || s.Model.Channels == 3 }
	return []setting{
		whole("rounds", &s.Rounds, 1, 1_000_000),
		whole("seed", &s.Seed, 0, 1<<63-1),
		choice("model.name", &s.Model.Name, names...),
		whole("model.size", &s.Model.Size, chosen.MinSize, chosen.MaxSize),
		channels,
		whole("train.epochs", &s.Train.Epochs, 1, 1000),
		whole("train.batch", &s.Train.Batch, 1, 4096),
		number("train.lr", &s.Train.LR, 1e-8, 10),
		number("train.weight_decay", &s.Train.WeightDecay, 0, 1),
		number("exchange.density", &s.Exchange.Density, 1e-4, 1),
		whole("exchange.min_sites", &s.Exchange.MinSites, 3, MaxMembers),
		duration("exchange.round_timeout", &s.Exchange.RoundTimeout),
		duration("exchange.dropout_after", &s.Exchange.DropoutAfter),
		choice("strategy.name", &s.Strategy.Name, "fedavg"),
		whole("explain.probe", &s.Explain.Probe, 1, 1024),
	}
}

// Set applies one KEY=VALUE. After an error the settings are as they were.
func (s *Settings) Set(assignment string) error {
	key, text, found := strings.Cut(assignment, "=")
	if !found {
		return fmt.Errorf("the setting %q has no value; write KEY=VALUE, as in train.lr=0.001", assignment)
	}
	key, text = strings.TrimSpace(key), strings.TrimSpace(text)
	changed := *s
	table := changed.table()
	i := slices.IndexFunc(table, func(entry setting) bool { return entry.key == key })
	if i < 0 {
		return unknownKey(key, table)
	}
	if table[i].parse(text) != nil || !table[i].valid() {
		return fmt.Errorf("%s cannot be %q; give it %s", key, text, table[i].takes)
	}
	*s = changed
	return nil
}

func unknownKey(key string, table []setting) error {
	key = key[:min(len(key), 100)]
	// The last word alone counts too, so that "lr" finds train.lr.
	distance := func(known string) int {
		last := known[strings.LastIndex(known, ".")+1:]
		return min(levenshtein.ComputeDistance(strings.ToLower(key), known), levenshtein.ComputeDistance(strings.ToLower(key), last))
	}
	keys := make([]string, len(table))
	for i, entry := range table {
		keys[i] = entry.key
	}
	nearest := slices.MinFunc(keys, func(a, b string) int { return distance(a) - distance(b) })
	return fmt.Errorf("there is no setting %q; the nearest is %s (all: %s)", key, nearest, strings.Join(keys, ", "))
}

func (s *Settings) validate() error {
	var problems []error
	for _, entry := range s.table() {
		if !entry.valid() {
			problems = append(problems, fmt.Errorf("%s is missing or out of range; give it %s", entry.key, entry.takes))
		}
	}
	return errors.Join(problems...)
}
