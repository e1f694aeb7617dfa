// Package cases lets a classifier answer for a whole case: a series, a volume or a folder of patches.
//
// It has no learner of its own. Package data makes each case one sample, and package model gives that one vector
// of features. So the classifier's rounds, privacy and closing steps take a case as they would an image.
package cases

import (
	"slices"

	"consilium/model"
	"consilium/model/data"
	"consilium/node/charter"
	"consilium/node/task"
	"consilium/node/task/keys"
)

// A case has many slices, so a step takes few cases, and is shorter. Under privacy the batch stays large, to outweigh the noise.
const batch, shortening = 4, 4

var unit = charter.Choice("data.unit", "", []string{data.ImageUnit, data.CaseUnit},
	"what has one label: an image, or a case, which is a series, a volume or a folder of patches").Or(data.ImageUnit)

// Of gives a kind of classifier the key data.unit.
func Of(classifier task.Kind) task.Kind {
	kind := classifier
	kind.Keys = append(slices.Clone(kind.Keys), unit)
	kind.ApplyDefaults = func(s *charter.Settings, chosen keys.Chosen) {
		if classifier.ApplyDefaults(s, chosen); task.SpecForSettings(s).OfCases() {
			applyDefaults(s, chosen)
		}
	}
	kind.CheckSettings = func(s *charter.Settings) error {
		spec := task.SpecForSettings(s)
		if err := classifier.CheckSettings(s); err != nil || !spec.OfCases() {
			return err
		}
		return spec.CheckCases()
	}
	kind.Adapt = func(s *charter.Settings, chosen keys.Chosen) error {
		if !chosen[unit.Key] && slices.ContainsFunc(s.InitFiles(), isOfCases) {
			s.Data.Unit = data.CaseUnit
			applyDefaults(s, chosen)
		}
		return classifier.Adapt(s, chosen)
	}
	return kind
}

// isOfCases leaves it to the classifier to report a file that cannot be read.
func isOfCases(weights string) bool {
	origin, _ := model.ReadOrigin(weights)
	return origin.Exported != nil && origin.Exported.OfCases()
}

func applyDefaults(s *charter.Settings, chosen keys.Chosen) {
	keys.Unless(chosen["train.batch"] || s.Private(), &s.Train.Batch, batch)
	keys.Unless(chosen["train.lr"] || s.Private(), &s.Train.LR, s.Train.LR/shortening)
	keys.Unless(chosen["model.norm"] || s.Model.Init == "", &s.Model.Norm, "fixed")
	keys.Unless(chosen["model.norm"] || s.Model.Init != "", &s.Model.Norm, "group")
}
