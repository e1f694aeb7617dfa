package classify

import (
	"cmp"
	"slices"

	"consilium/model"
	"consilium/node/charter"
	"consilium/node/task"
	"consilium/node/task/keys"
)

// adaptToWeights checks the pretrained files, and prepares images as they were for them.
func adaptToWeights(s *charter.Settings, chosen keys.Chosen) error {
	var origins []model.Origin
	for _, path := range s.InitFiles() {
		origin, err := model.ReadOrigin(path)
		if err != nil {
			return err
		}
		origins = append(origins, origin)
	}
	if origins == nil {
		return nil
	}
	if len(origins) == 2 && origins[1].Transformer {
		slices.Reverse(origins)
	}
	// In a hybrid it is the CNN that sees the image as it is.
	first, last := origins[0], origins[len(origins)-1]
	if exported := last.Exported; exported != nil && (exported.Name == s.Model.Name || len(origins) > 1) {
		chosen.KeepPreprocessing(s, *exported)
		keys.Unless(chosen["model.patch"] || len(origins) > 1, &s.Model.Patch, exported.Patch)
		keys.Unless(chosen["model.head"] || len(origins) > 1, &s.Model.Head, exported.Head)
		keys.Unless(chosen["model.norm"] || exported.Norm != "group", &s.Model.Norm, "group") // whose tensors fit no other
	}
	// What the data may yet decide does not bear on whether the weights fit.
	spec := task.SpecForSettings(s)
	spec.Size, spec.Channels, spec.Classes = cmp.Or(spec.Size, keys.Defaults().Model.Size), cmp.Or(spec.Channels, 3), []string{"\x00", "\x01"}
	m, err := model.New(spec, 0)
	if err == nil {
		err = m.Adopt(s.InitFiles()...)
	}
	if err == nil && len(origins) == 2 && spec.IsPair() {
		err = chosen.TakeNormalisation(s, keys.TransformerNormalise, first)
	}
	if err == nil {
		err = chosen.TakeNormalisation(s, keys.Normalise, last)
	}
	return err
}
