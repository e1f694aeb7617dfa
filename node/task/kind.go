package task

import (
	"consilium/model"
	"consilium/node/charter"
	"consilium/node/task/keys"
)

// A Kind is a task as it is known before there is a charter. It needs only Models and New.
type Kind struct {
	// Models are the values of model.name that choose it. One with no sizes is not built in.
	Models []model.Info
	// Task, if set, is the value of the key task that chooses it over an earlier kind with the same models.
	Task string
	New  func(*charter.Charter) Task
	// Noun, if set, stands for the model's name in a sentence.
	Noun string

	// Shares lists the owners whose keys apply to it. Keys are its own. Any other key is refused.
	Shares []string
	Keys   []charter.Setting
	// Blank gives the shared keys that mean something else here when a charter leaves them out.
	Blank map[string]string
	// WhyNot ends the sentence "KEY has no effect on".
	WhyNot string

	// ApplyDefaults sets the shared keys whose defaults differ here. It reads no file.
	ApplyDefaults func(*charter.Settings, keys.Chosen)
	// CheckSettings finds the settings that do not suit the model. The size may still be zero, and the files paths.
	CheckSettings func(*charter.Settings) error
	// Adapt reads the files that the settings name, and sets what follows from them, such as how to prepare images.
	Adapt func(*charter.Settings, keys.Chosen) error
	// Describe gives the settings what an exported model's file says, and returns its classes. Without it, no study can evaluate one.
	Describe func(s *charter.Settings, path string) (classes []string, err error)
	// CheckCharter finds what else is wrong with a finished charter.
	CheckCharter func(*charter.Charter) error
	// ToFetch lists the files that 'models fetch' gets for the name in model.name, if that is one of its own, and makes the settings use them.
	ToFetch func(*charter.Settings) []string
}
