package external

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"consilium/model"
	"consilium/model/external"
	"consilium/model/head"
	"consilium/node/charter"
	"consilium/node/task"
	"consilium/node/task/keys"
	"consilium/xai"
)

// Kind is this task's entry in the list.
var Kind = task.Kind{
	Models: []model.Info{{Name: external.Name, Description: "your own PyTorch model, trained by the program that --trainer names"}},
	New:    New, Noun: "external model",
	Shares: []string{keys.Decision, keys.Labels}, Blank: map[string]string{keys.DecisionRule: charter.None},
	Keys: []charter.Setting{charter.Checked("external.best", "", "macro_f1, auc for findings, or the name of a mean that the trainer scores", nil,
		"the score that picks the best checkpoint of an external model; by default macro_f1, with findings auc, or with neither the first mean")},
	WhyNot:        "an external model; set that in the trainer",
	ApplyDefaults: applyDefaults, CheckSettings: checkSettings, CheckCharter: checkCharter,
	Describe: func(*charter.Settings, string) ([]string, error) { return nil, nil }, // which is left to StartFrom
}

// applyDefaults spells out a balanced rule that was chosen before model.name was, and so was left blank.
func applyDefaults(s *charter.Settings, chosen keys.Chosen) {
	if chosen[keys.DecisionRule] {
		s.Decision.Rule = cmp.Or(s.Decision.Rule, head.Balanced)
	}
}

func checkSettings(s *charter.Settings) error {
	switch {
	case s.Private():
		return errors.New("privacy.epsilon cannot go with an external trainer: the node cannot see whether another program clips and noises its gradients, " +
			"so it could not vouch for ε; leave out the privacy keys, or choose a built-in model")
	case s.Strategy.Name == "fedprox" || s.Strategy.Name == "scaffold":
		return fmt.Errorf("%s changes each step of training, which the node cannot do inside a trainer; choose fedavg or fedavgm", s.Strategy.Name)
	}
	return xai.CheckMethod(s.Explain.Method, model.Spec{Name: s.Model.Name})
}

func checkCharter(c *charter.Charter) error {
	if _, err := external.ParseMeans(c.External.Means); err != nil {
		return fmt.Errorf("external.means: %w", err)
	}
	if len(c.Pretrained()) != 1 || c.External.Values < 1 || c.External.Values > external.MaxValues {
		return errors.New("it does not say which model the trainers start from; write it with 'consilium charter new', from a card of 'consilium init --trainer'")
	}
	if scores := scoreNames(c.Classes, &c.Settings); !slices.Contains(scores, c.External.Best) {
		return fmt.Errorf("external.best is %q, which the trainer does not score; choose from: %s", c.External.Best, strings.Join(scores, ", "))
	}
	return nil
}

// means lists the means that the trainers score.
func means(table charter.External) []external.Mean {
	means, _ := external.ParseMeans(table.Means) // a charter's have been checked
	return means
}

func scoreNames(classes []string, s *charter.Settings) (names []string) {
	if s.Task == charter.Multilabel {
		names = append(names, meanAUC)
	} else if len(classes) > 0 {
		names = append(names, external.MacroF1)
	}
	for _, mean := range means(s.External) {
		names = append(names, mean.Name)
	}
	return names
}

func (delegator) StartFrom(s *charter.Settings, t charter.TrainersModel, names []string) (classes []string, err error) {
	if t.Multilabel {
		s.Task = charter.Multilabel
	} else if s.Task != "" {
		return nil, errors.New("task is multilabel, and the trainer names no findings; give its site.serve findings in the place of classes")
	}
	s.Model.Init, s.External.Values, s.External.Means = charter.HashPrefix+t.Hash, t.Values, t.Means
	if scores := scoreNames(t.Classes, s); len(scores) > 0 {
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
