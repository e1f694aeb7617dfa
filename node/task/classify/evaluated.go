package classify

import (
	"consilium/model"
	"consilium/node/charter"
)

// describe is the inverse of task.Spec.
func describe(s *charter.Settings, path string) (classes []string, err error) {
	m, err := model.Load(path)
	if err != nil {
		return nil, err
	}
	spec := m.Spec()
	s.Model.Name, s.Model.Size, s.Model.Channels, s.Model.Patch = spec.Name, spec.Size, spec.Channels, spec.Patch
	s.Model.Head, s.Model.Norm, s.Model.Freeze = spec.Head, spec.Norm, spec.Freeze
	s.Preprocess.Window, s.Preprocess.CLAHE, s.Preprocess.Normalise = spec.Window, spec.CLAHE, spec.Normalise
	s.Preprocess.TransformerNormalise = spec.TransformerNormalise
	s.Data.Unit, s.Task = spec.Unit, map[bool]string{true: charter.Multilabel}[spec.Multilabel]
	return spec.Classes, nil
}
