package charter

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"consilium/model/external"
)

// External is what a charter says of a trainer's model. All but Best are taken from the file in model.init,
// so that a site can open its store before it has that file.
type External struct {
	Values int    `toml:"values,omitempty" cbor:"1,keyasint,omitempty"`
	Means  string `toml:"means,omitempty" cbor:"2,keyasint,omitempty"`
	Best   string `toml:"best,omitempty" cbor:"3,keyasint,omitempty"`
}

// hasTrainer reports whether each site's own program holds the model.
func (s *Settings) hasTrainer() bool { return s.Model.Name == external.Name }

// Means lists the means that the trainers score.
func (s *Settings) Means() []external.Mean {
	means, _ := external.ParseMeans(s.External.Means) // a charter's have been checked
	return means
}

func (s *Settings) externalKeys() []Setting {
	best := checked("external.best", &s.External.Best, "macro_f1, or the name of a mean that the trainer scores", nil,
		"the score that picks the best checkpoint of an external model; by default macro_f1, or with no classes the first mean")
	best.valid = func() bool { return true }
	return []Setting{best}
}

// trainersOwn are the keys, or their beginnings, for what a trainer decides itself.
var trainersOwn = []string{
	"model.size", "model.channels", "model.patch", "model.head", "model.norm", "model.freeze", "preprocess.", "augment.",
	"train.optimiser", "train.loss", "train.label_smoothing", "train.weight_decay", "strategy.mu",
}

func (s *Settings) checkExternal() error {
	switch {
	case s.Private():
		return errors.New("privacy.epsilon cannot go with an external trainer: the node cannot see whether another program clips and noises its gradients, " +
			"so it could not vouch for ε; leave out the privacy keys, or choose a built-in model")
	case s.Strategy.Name == "fedprox" || s.Strategy.Name == "scaffold":
		return fmt.Errorf("%s changes each step of training, which the node cannot do inside a trainer; choose fedavg or fedavgm", s.Strategy.Name)
	}
	return nil
}

func (c *Charter) checkTrainersModel() error {
	if !c.hasTrainer() && c.External != (External{}) {
		return fmt.Errorf("it has an [external] table, and its model is %s; delete the table", c.Model.Name)
	} else if !c.hasTrainer() {
		return nil
	}
	means, err := external.ParseMeans(c.External.Means)
	if err != nil {
		return fmt.Errorf("external.means: %w", err)
	}
	if len(c.Pretrained()) != 1 || c.External.Values < 1 || c.External.Values > external.MaxValues {
		return errors.New("it does not say which model the trainers start from; write it with 'consilium charter new', from a card of 'consilium init --trainer'")
	}
	if scores := scoreNames(c.Classes, means); !slices.Contains(scores, c.External.Best) {
		return fmt.Errorf("external.best is %q, which the trainer does not score; choose from: %s", c.External.Best, strings.Join(scores, ", "))
	}
	return nil
}

func scoreNames(classes []string, means []external.Mean) (names []string) {
	if len(classes) > 0 {
		names = append(names, external.MacroF1)
	}
	for _, mean := range means {
		names = append(names, mean.Name)
	}
	return names
}

// A TrainersModel names the file with which a trainer starts. A site's card may hold one.
type TrainersModel struct {
	Hash    string   `toml:"sha256"`
	Values  int      `toml:"values"`
	Classes []string `toml:"classes"`
	Means   string   `toml:"means"`
}

// DescribeModel reads a file of a trainer's model.
func DescribeModel(path string) (TrainersModel, error) {
	m, err := external.Load(path)
	if err != nil {
		return TrainersModel{}, err
	}
	hash, err := HashFile(path)
	return TrainersModel{hash, len(m.State()), m.ClassNames(), external.FormatMeans(m.NamedMeans())}, err
}

// StartFrom makes the settings name a trainer's model, and returns the charter's classes.
// Names, which may be nil, replace those of a trainer that only numbers its classes.
func (s *Settings) StartFrom(t TrainersModel, names []string) (classes []string, err error) {
	s.Model.Init, s.External.Values, s.External.Means = hashPrefix+t.Hash, t.Values, t.Means
	if scores := scoreNames(t.Classes, s.Means()); len(scores) > 0 {
		s.External.Best = cmp.Or(s.External.Best, scores[0])
	}
	numbered := true
	for i, class := range t.Classes {
		numbered = numbered && class == strconv.Itoa(i)
	}
	switch {
	case len(names) == 0 || slices.Equal(names, t.Classes):
		return t.Classes, nil
	case numbered && len(names) == len(t.Classes):
		return names, nil
	}
	return nil, fmt.Errorf("the trainer's classes are %q, not %q; leave out --classes, or change the trainer", t.Classes, names)
}
