package classify

import (
	"cmp"

	"consilium/aggregate/codec"
	"consilium/model"
	"consilium/node/charter"
	"consilium/node/task"
	"consilium/node/task/keys"
	"consilium/xai"
)

// Kind is this task's entry in the list.
var Kind = task.Kind{
	Models: model.Catalogue(), New: New,
	Shares:        []string{keys.Images, keys.Optimiser, keys.Network, keys.Privacy, keys.Decision, keys.Labels},
	ApplyDefaults: applyDefaults, CheckSettings: checkSettings, Adapt: adaptToWeights,
	ToFetch: toFetch, Describe: describe,
}

func toFetch(s *charter.Settings) []string {
	spec := task.SpecForSettings(s)
	s.Model.Size = cmp.Or(spec.DefaultSize(), s.Model.Size) // at which the files are checked
	return spec.Backbones()
}

func applyDefaults(s *charter.Settings, chosen keys.Chosen) {
	if s.Private() {
		applyPrivateDefaults(s, chosen)
	}
	spec := task.SpecForSettings(s)
	keys.Unless(chosen["model.size"], &s.Model.Size, cmp.Or(spec.DefaultSize(), s.Model.Size))
	switch rate := spec.LearningRate(s.Model.Init != ""); {
	case chosen["train.lr"]:
	case s.Train.Optimiser != "sgd":
		s.Train.LR = rate
	case s.Private(): // clipping keeps the steps small
		s.Train.LR = 0.25
	default:
		s.Train.LR = 25 * rate
	}
}

// applyPrivateDefaults sets values that learn under noise.
func applyPrivateDefaults(s *charter.Settings, chosen keys.Chosen) {
	keys.Unless(chosen["train.batch"], &s.Train.Batch, 128)
	if s.Model.Init != "" {
		keys.Unless(chosen["model.norm"], &s.Model.Norm, "fixed")
		return
	}
	keys.Unless(chosen["model.name"], &s.Model.Name, "cnn_small")
	keys.Unless(chosen["model.norm"], &s.Model.Norm, "group")
	keys.Unless(chosen["train.optimiser"], &s.Train.Optimiser, "sgd")
	// A small model's update is small whole, and noise gives top-k nothing to choose by.
	keys.Unless(chosen["exchange.density"] || s.Model.Name != "cnn_small" || s.Exchange.Codec != codec.Ballots, &s.Exchange.Density, 1)
}

func checkSettings(s *charter.Settings) error {
	spec := task.SpecForSettings(s)
	if err := cmp.Or(spec.Check(), xai.CheckMethod(s.Explain.Method, spec)); err != nil || !s.Private() {
		return err
	}
	return spec.CheckPrivate()
}
