package charter

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/agnivade/levenshtein"

	"consilium/aggregate"
	"consilium/aggregate/codec"
	"consilium/model"
	"consilium/model/data"
	"consilium/model/external"
	"consilium/model/report"
	"consilium/xai"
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
		Patch    int    `toml:"patch" cbor:"4,keyasint,omitempty"`
		Head     string `toml:"head" cbor:"5,keyasint,omitempty"`
		Freeze   int    `toml:"freeze" cbor:"6,keyasint,omitempty"`
		Init     string `toml:"init" cbor:"7,keyasint,omitempty"`
		Norm     string `toml:"norm" cbor:"8,keyasint,omitempty"`
	} `toml:"model" cbor:"3,keyasint,omitempty"`
	Train struct {
		Epochs      int     `toml:"epochs" cbor:"1,keyasint,omitempty"`
		Batch       int     `toml:"batch" cbor:"2,keyasint,omitempty"`
		LR          float64 `toml:"lr" cbor:"3,keyasint,omitempty"`
		WeightDecay float64 `toml:"weight_decay" cbor:"4,keyasint,omitempty"`
		Optimiser   string  `toml:"optimiser" cbor:"5,keyasint,omitempty"`
		Schedule    string  `toml:"schedule" cbor:"6,keyasint,omitempty"`
		Loss        string  `toml:"loss" cbor:"7,keyasint,omitempty"`
		Smoothing   float64 `toml:"label_smoothing" cbor:"8,keyasint,omitempty"`
		Patience    int     `toml:"patience" cbor:"9,keyasint,omitempty"`
	} `toml:"train" cbor:"4,keyasint,omitempty"`
	Exchange struct {
		Density       float64  `toml:"density" cbor:"1,keyasint,omitempty"`
		MinSites      int      `toml:"min_sites" cbor:"2,keyasint,omitempty"`
		RoundTimeout  Duration `toml:"round_timeout" cbor:"3,keyasint,omitempty"`
		DropoutAfter  Duration `toml:"dropout_after" cbor:"4,keyasint,omitempty"`
		Participation float64  `toml:"participation" cbor:"5,keyasint,omitempty"`
		Summing       string   `toml:"summing,omitempty" cbor:"7,keyasint,omitempty"`

		Codec codec.Kind `toml:"codec,omitempty" cbor:"6,keyasint,omitempty"`
	} `toml:"exchange" cbor:"5,keyasint,omitempty"`
	Strategy struct {
		Name     string  `toml:"name" cbor:"1,keyasint,omitempty"`
		Mu       float64 `toml:"mu" cbor:"2,keyasint,omitempty"`
		Momentum float64 `toml:"momentum" cbor:"3,keyasint,omitempty"`
	} `toml:"strategy" cbor:"6,keyasint,omitempty"`
	Explain struct {
		Probe  int    `toml:"probe" cbor:"1,keyasint,omitempty"`
		Method string `toml:"method" cbor:"2,keyasint,omitempty"`
	} `toml:"explain" cbor:"7,keyasint,omitempty"`
	Preprocess struct {
		Window    string  `toml:"window" cbor:"1,keyasint,omitempty"`
		CLAHE     float64 `toml:"clahe" cbor:"2,keyasint,omitempty"`
		Normalise string  `toml:"normalise" cbor:"3,keyasint,omitempty"`

		TransformerNormalise string `toml:"transformer_normalise,omitempty" cbor:"4,keyasint,omitempty"`
	} `toml:"preprocess" cbor:"8,keyasint,omitempty"`
	Augment struct {
		Flip       string  `toml:"flip" cbor:"1,keyasint,omitempty"`
		Turn       float64 `toml:"turn" cbor:"2,keyasint,omitempty"`
		Shift      float64 `toml:"shift" cbor:"3,keyasint,omitempty"`
		Brightness float64 `toml:"brightness" cbor:"4,keyasint,omitempty"`
		Contrast   float64 `toml:"contrast" cbor:"5,keyasint,omitempty"`
	} `toml:"augment" cbor:"9,keyasint,omitempty"`
	Trust struct {
		OnAccuracy     string  `toml:"on_accuracy" cbor:"1,keyasint,omitempty"`
		OnFaithfulness string  `toml:"on_faithfulness" cbor:"2,keyasint,omitempty"`
		Floor          float64 `toml:"faithfulness_floor" cbor:"3,keyasint,omitempty"`
	} `toml:"trust" cbor:"11,keyasint,omitempty"`
	Privacy  Privacy  `toml:"privacy,omitempty" cbor:"10,keyasint,omitempty"`
	External External `toml:"external,omitempty" cbor:"12,keyasint,omitempty"`
	Report   Report   `toml:"report,omitempty" cbor:"13,keyasint,omitempty"`
	Decision struct {
		Rule string `toml:"rule" cbor:"1,keyasint,omitempty"`
	} `toml:"decision,omitempty" cbor:"14,keyasint,omitempty"`
}

// Defaults is what a new charter starts from.
func Defaults() Settings {
	s := Settings{Rounds: 50}
	s.Model.Name, s.Model.Size, s.Model.Channels = "cnn", 64, 3
	s.Model.Patch, s.Model.Head, s.Model.Norm = model.DefaultPatch, "linear", "batch"
	s.Train.Epochs, s.Train.Batch, s.Train.LR, s.Train.WeightDecay = 1, 32, 2e-3, 1e-4
	s.Train.Optimiser, s.Train.Schedule, s.Train.Loss = "adamw", "cosine", "cross-entropy"
	s.Exchange.Density, s.Exchange.MinSites, s.Exchange.Participation = 0.25, 3, 1
	s.Exchange.RoundTimeout, s.Exchange.DropoutAfter = Duration{2 * time.Hour}, Duration{time.Minute}
	s.Strategy.Name, s.Strategy.Mu, s.Strategy.Momentum = "fedavg", 0.01, 0.5
	s.Explain.Probe, s.Explain.Method = 4, xai.GradCAM
	s.Trust.OnAccuracy, s.Trust.OnFaithfulness, s.Trust.Floor = aggregate.Rollback, aggregate.Warn, -1
	s.Preprocess.Window, s.Preprocess.Normalise = data.DefaultWindow, model.DefaultNormalise
	s.Augment.Flip = "none" // left and right can matter in anatomy
	s.Augment.Turn, s.Augment.Shift, s.Augment.Brightness, s.Augment.Contrast = 5, 0.035, 0.04, 0.075
	return s
}

// unset is out of range wherever zero is not, so that a line lost from a file is refused.
func unset() Settings {
	s := Settings{Seed: -1}
	s.Train.Smoothing, s.Train.Patience, s.Trust.Floor = -1, -1, -2
	s.Model.Freeze, s.Train.WeightDecay, s.Preprocess.CLAHE = -1, -1, -1
	s.Augment.Turn, s.Augment.Shift, s.Augment.Brightness, s.Augment.Contrast = -1, -1, -1, -1
	return s
}

// Spec is the model that the settings describe, with no classes yet. Of a model that drafts reports, it is the encoder with the class head.
func (s *Settings) Spec() model.Spec {
	if s.drafts() {
		return s.reportSpec().Image()
	}
	return model.Spec{
		Name: s.Model.Name, Size: s.Model.Size, Channels: s.Model.Channels, Patch: s.Model.Patch, Head: s.Model.Head, Freeze: s.Model.Freeze,
		Norm: s.Model.Norm, Window: s.Preprocess.Window, CLAHE: s.Preprocess.CLAHE, Normalise: s.Preprocess.Normalise,
		TransformerNormalise: s.Preprocess.TransformerNormalise,
	}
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

// Setting describes one key.
type Setting struct {
	Key     string `json:"key"`
	Value   string `json:"value"`
	Takes   string `json:"takes"`
	Meaning string `json:"meaning"`
	// Movable says that a motion can change it in a running federation.
	Movable bool `json:"movable"`

	parse func(text string) error
	valid func() bool
}

func whole[T int | int64](key string, field *T, low, high T, meaning string) Setting {
	return Setting{
		Key: key, Value: fmt.Sprint(*field), Takes: fmt.Sprintf("a whole number from %d to %d", low, high), Meaning: meaning,
		parse: func(text string) error {
			value, err := strconv.ParseInt(text, 10, 64)
			*field = T(value)
			return err
		},
		valid: func() bool { return low <= *field && *field <= high },
	}
}

func number(key string, field *float64, low, high float64, meaning string) Setting {
	return Setting{
		Key: key, Value: fmt.Sprint(*field), Takes: fmt.Sprintf("a number from %g to %g", low, high), Meaning: meaning,
		parse: func(text string) (err error) { *field, err = strconv.ParseFloat(text, 64); return err },
		valid: func() bool { return low <= *field && *field <= high },
	}
}

func duration(key string, field *Duration, meaning string) Setting {
	return Setting{
		Key: key, Value: field.Value.String(), Takes: "a duration such as 30s or 2h, from 1s to 720h", Meaning: meaning,
		parse: func(text string) error { return field.UnmarshalText([]byte(text)) },
		valid: func() bool { return time.Second <= field.Value && field.Value <= 720*time.Hour },
	}
}

func choice(key string, field *string, choices []string, meaning string) Setting {
	return Setting{
		Key: key, Value: *field, Takes: "one of: " + strings.Join(choices, ", "), Meaning: meaning,
		parse: func(text string) error { *field = text; return nil },
		valid: func() bool { return slices.Contains(choices, *field) },
	}
}

func checked(key string, field *string, takes string, check func(string) error, meaning string) Setting {
	return Setting{
		Key: key, Value: *field, Takes: takes, Meaning: meaning,
		parse: func(text string) error { *field = text; return nil },
		valid: func() bool { return *field != "" && check(*field) == nil },
	}
}

// Keys lists every key, with its value in these settings.
func (s *Settings) Keys() []Setting {
	catalogue := model.Catalogue()
	names, chosen := make([]string, len(catalogue)), catalogue[0]
	for i, info := range catalogue {
		if names[i] = info.Name; info.Name == s.Spec().Name {
			chosen = info
		}
	}
	channels := whole("model.channels", &s.Model.Channels, 1, 3, "what images are converted to")
	channels.Takes, channels.valid = "1 (grey) or 3 (colour)", func() bool { return s.Model.Channels == 1 || s.Model.Channels == 3 }
	patch := whole("model.patch", &s.Model.Patch, 4, 32, "the side in pixels of a ViT's patches")
	patch.Takes, patch.valid = "4, 8, 16 or 32", func() bool { return slices.Contains([]int{4, 8, 16, 32}, s.Model.Patch) }
	init := checked("model.init", &s.Model.Init, "a safetensors file, or for a hybrid or vit_gpt2 several with commas between", nil,
		"pretrained weights to start from, which the charter names by hash")
	init.valid = func() bool { return true }
	fixed := []Setting{
		whole("rounds", &s.Rounds, 1, MaxRounds, "how many rounds train the model"),
		whole("seed", &s.Seed, 0, 1<<63-1, "seeds the initial weights, the splits and the training"),
		choice("model.name", &s.Model.Name, append(names, report.Name, external.Name), "the architecture, or external for the model of each site's own trainer"),
		whole("model.size", &s.Model.Size, chosen.MinSize, chosen.MaxSize, "the side in pixels that images are resized to"),
		channels,
		patch,
		choice("model.head", &s.Model.Head, []string{"linear", "mlp"}, "a backbone's classifier: one layer, or three"),
		choice("model.norm", &s.Model.Norm, model.Norms, "BatchNorm, BatchNorm with fixed statistics, or GroupNorm in its place"),
		whole("model.freeze", &s.Model.Freeze, 0, model.Stages, "how many stages, from the first, do not train; 4 leaves only the head"),
		init,
		checked("preprocess.window", &s.Preprocess.Window, data.Windows, func(window string) error { return data.Options{Window: window}.Check() },
			"how deep values become grey levels; auto shows all CT alike, and file follows each file's header"),
		number("preprocess.clahe", &s.Preprocess.CLAHE, 0, data.MaxCLAHE, "the clip limit of local contrast equalisation; 0 is off, and 2 is usual"),
		checked("preprocess.normalise", &s.Preprocess.Normalise, model.Normalisations, model.CheckNormalise, "the network sees (pixel − MEAN) / STD"),
		s.transformerNormaliseSetting(),
		s.codecKey(),
		s.decisionKey(),
	}
	actions := []string{aggregate.Warn, aggregate.Pause, aggregate.Rollback}
	movable := []Setting{
		whole("train.epochs", &s.Train.Epochs, 1, 1000, "passes over a site's images in a round"),
		whole("train.batch", &s.Train.Batch, 1, 4096, "images in a step"),
		number("train.lr", &s.Train.LR, 1e-8, 10, "the learning rate in the first round. The default suits the optimiser, the model and its pretrained weights"),
		choice("train.optimiser", &s.Train.Optimiser, model.Optimisers, "how a gradient moves the weights"),
		choice("train.schedule", &s.Train.Schedule, model.Schedules, "how the learning rate falls; plateau halves it after 3 rounds with no better validation macro-F1"),
		choice("train.loss", &s.Train.Loss, []string{"cross-entropy", "focal"}, "focal, with γ = 2, makes easy images count for less"),
		number("train.label_smoothing", &s.Train.Smoothing, 0, 0.5, "the share of a label that is spread over all classes"),
		whole("train.patience", &s.Train.Patience, 0, MaxRounds, "rounds with no better validation macro-F1 that end the run early; 0 is never"),
		number("train.weight_decay", &s.Train.WeightDecay, 0, 1, "the weight decay"),
		choice("augment.flip", &s.Augment.Flip, []string{"none", "horizontal", "vertical", "both"}, "which ways training images are mirrored at random"),
		number("augment.turn", &s.Augment.Turn, 0, 180, "the most that a training image is turned, in degrees"),
		number("augment.shift", &s.Augment.Shift, 0, 0.5, "the most that it is shifted, as a share of its side"),
		number("augment.brightness", &s.Augment.Brightness, 0, 0.5, "the most that it is brightened or darkened, as a share of the full range"),
		number("augment.contrast", &s.Augment.Contrast, 0, 0.9, "the most that its contrast changes, as a share"),
		number("exchange.density", &s.Exchange.Density, 1e-4, 1, "the share of the large tensors sent in a round; 1 is uncompressed"),
		number("exchange.participation", &s.Exchange.Participation, 1e-3, 1, "the share of the sites that train in a round"),
		whole("exchange.min_sites", &s.Exchange.MinSites, 3, MaxMembers, "the fewest sites whose sum may be revealed"),
		duration("exchange.round_timeout", &s.Exchange.RoundTimeout, "how long a round waits for a slow site"),
		duration("exchange.dropout_after", &s.Exchange.DropoutAfter, "how long a round waits for a silent site"),
		s.summingKey(),
		choice("strategy.name", &s.Strategy.Name, []string{"fedavg", "fedprox", "fedavgm", "scaffold"}, "how unlike sites are kept together"),
		number("strategy.mu", &s.Strategy.Mu, 1e-6, 100, "fedprox's pull towards the shared model"),
		number("strategy.momentum", &s.Strategy.Momentum, 0.01, 0.99, "fedavgm's momentum on the mean update"),
		whole("explain.probe", &s.Explain.Probe, 1, 1024, "validation images whose heat maps each site scores in a round"),
		choice("explain.method", &s.Explain.Method, xai.Methods, "how those heat maps are made"),
		choice("trust.on_accuracy", &s.Trust.OnAccuracy, actions, "what the gate does when validation macro-F1 falls by more than its noise"),
		choice("trust.on_faithfulness", &s.Trust.OnFaithfulness, actions, "what it does when faithfulness does"),
		number("trust.faithfulness_floor", &s.Trust.Floor, -1, 1, "the least faithfulness of the best checkpoint; -1 asks for none"),
	}
	for i := range movable {
		movable[i].Movable = true
	}
	return slices.Concat(fixed, s.reportKeys(), s.externalKeys(), s.privacyKeys(), movable)
}

// Set applies one KEY=VALUE, and returns the key with the value in its one
// spelling. After an error the settings are as they were.
func (s *Settings) Set(assignment string) (Setting, error) {
	key, text, found := strings.Cut(assignment, "=")
	if !found {
		return Setting{}, fmt.Errorf("the setting %q has no value; write KEY=VALUE, as in train.lr=0.001", assignment)
	}
	key, text = strings.TrimSpace(key), strings.TrimSpace(text)
	changed := *s
	table := changed.Keys()
	i := slices.IndexFunc(table, func(entry Setting) bool { return entry.Key == key })
	if i < 0 {
		return Setting{}, unknownKey(key, table)
	}
	if table[i].parse(text) != nil || !table[i].valid() {
		return Setting{}, fmt.Errorf("%s cannot be %q; give it %s", key, text, table[i].Takes)
	}
	*s = changed
	return s.Keys()[i], nil
}

func unknownKey(key string, table []Setting) error {
	key = key[:min(len(key), 100)]
	// The last word alone counts too, so that "lr" finds train.lr.
	distance := func(known string) int {
		last := known[strings.LastIndex(known, ".")+1:]
		return min(levenshtein.ComputeDistance(strings.ToLower(key), known), levenshtein.ComputeDistance(strings.ToLower(key), last))
	}
	keys := make([]string, len(table))
	for i, entry := range table {
		keys[i] = entry.Key
	}
	nearest := slices.MinFunc(keys, func(a, b string) int { return distance(a) - distance(b) })
	return fmt.Errorf("there is no setting %q; the nearest is %s (all: %s)", key, nearest, strings.Join(keys, ", "))
}

func (s *Settings) validate() error {
	var problems []error
	for _, entry := range s.Keys() {
		if !entry.valid() {
			problems = append(problems, fmt.Errorf("%s is missing or out of range; give it %s", entry.Key, entry.Takes))
		}
	}
	return errors.Join(problems...)
}

// Check finds the settings that do not suit each other, or a federation of this many members.
func (s *Settings) Check(members int) error {
	if cohort, least := aggregate.CohortSize(s.Exchange.Participation, members), s.Exchange.MinSites; cohort < least && members >= least {
		return fmt.Errorf("a participation of %g leaves %d of the %d sites in a round, and exchange.min_sites is %d; set exchange.participation=%g or more",
			s.Exchange.Participation, cohort, members, least, float64(1000*least/members)/1000)
	}
	if err := cmp.Or(s.CheckModel(), xai.CheckMethod(s.Explain.Method, s.Spec())); err != nil {
		return err
	}
	return s.checkPrivacy()
}

// CheckModel finds the settings that do not suit the chosen model.
func (s *Settings) CheckModel() error {
	if s.hasTrainer() {
		return s.checkExternal()
	}
	if s.drafts() {
		return s.checkReport()
	}
	return s.Spec().Check()
}

// CheckUse refuses a key that has no effect on the chosen model.
func (s *Settings) CheckUse(key string) error {
	among := func(beginnings ...string) bool {
		return slices.ContainsFunc(beginnings, func(beginning string) bool { return strings.HasPrefix(key, beginning) })
	}
	switch {
	case s.hasTrainer() && among(trainersOwn...):
		return fmt.Errorf("%s has no effect on an external model; set that in the trainer", key)
	case s.drafts() && among(notForReports...):
		return fmt.Errorf("%s has no effect on %s, whose encoder is frozen and sees each image once; leave it out", key, s.Model.Name)
	case s.drafts() && key == DecisionKey:
		return fmt.Errorf("%s has no effect on %s; leave it out", key, s.Model.Name)
	case key == TransformerNormaliseKey && (!s.Spec().IsPair() || s.Model.Init == ""):
		return fmt.Errorf("%s has an effect only on hvr18 and hsd121 with pretrained weights; leave it out", key)
	case !s.hasTrainer() && among("external."):
		return fmt.Errorf("%s has no effect on %s; leave it out, or set model.name=external", key, s.Model.Name)
	case !s.drafts() && among("report."):
		return fmt.Errorf("%s has no effect on %s; leave it out, or set model.name=%s", key, s.Model.Name, report.Name)
	}
	return nil
}
