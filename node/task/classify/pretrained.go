package classify

import (
	"cmp"
	"slices"

	"consilium/model"
	"consilium/node/charter"
)

// AdaptToWeights checks the pretrained files, and prepares images as they were for them.
func (classifier) AdaptToWeights(s *charter.Settings, chosen map[string]bool) error {
	var origins []model.Origin
	for _, path := range s.InitFiles() {
		origin, err := model.ReadOrigin(path)
		if err != nil {
			return err
		}
		origins = append(origins, origin)
	}
	if len(origins) == 2 && origins[1].Transformer {
		slices.Reverse(origins)
	}
	// In a hybrid it is the CNN that sees the image as it is.
	first, last := origins[0], origins[len(origins)-1]
	if exported := last.Exported; exported != nil && (exported.Name == s.Model.Name || len(origins) > 1) {
		s.KeepPreprocessing(*exported, chosen)
		if len(origins) == 1 && !chosen["model.patch"] {
			s.Model.Patch = exported.Patch
		}
		if len(origins) == 1 && !chosen["model.head"] {
			s.Model.Head = exported.Head
		}
		if exported.Norm == "group" && !chosen["model.norm"] { // whose tensors fit no other
			s.Model.Norm = "group"
		}
	}
	// What the data may yet decide does not bear on whether the weights fit.
	spec := s.Spec()
	spec.Size, spec.Channels, spec.Classes = cmp.Or(spec.Size, charter.Defaults().Model.Size), cmp.Or(spec.Channels, 3), []string{"\x00", "\x01"}
	m, err := model.New(spec, 0)
	if err == nil {
		err = m.Adopt(s.InitFiles()...)
	}
	if err == nil && len(origins) == 2 && spec.IsPair() {
		err = s.TakeNormalisation(charter.TransformerNormaliseKey, first, chosen)
	}
	if err == nil {
		err = s.TakeNormalisation(charter.NormaliseKey, last, chosen)
	}
	return err
}
