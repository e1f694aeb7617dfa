package tasks

import (
	"consilium/model"
	"consilium/node/charter"
	"consilium/node/task"
)

// ApplyDefaults gives the keys that were not chosen the values that suit the others and the pretrained weights.
func ApplyDefaults(s *charter.Settings, chosen map[string]bool) error {
	if err := s.ApplyDefaults(chosen); err != nil || s.InitFiles() == nil {
		return err
	}
	if adapter, ok := ForSettings(*s).(task.Adapter); ok {
		return adapter.AdaptToWeights(s, chosen)
	}
	return nil
}

// CheckFetched checks the files in model.init of settings from charter.ToFetch.
func CheckFetched(s charter.Settings) error {
	if s.Model.Name == model.Vocabulary { // which is checked with its encoder
		return nil
	}
	err := ApplyDefaults(&s, map[string]bool{"report.decoder": s.Report.Decoder != "", charter.NormaliseKey: true, charter.TransformerNormaliseKey: true})
	if t := ForSettings(s, "a", "b"); err == nil && task.Can[task.Drafter](t) { // whose files only a whole model can check
		_, err = t.Start(s.InitFiles()...)
	}
	return err
}
