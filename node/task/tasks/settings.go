package tasks

import (
	"cmp"
	"fmt"
	"slices"
	"sync"

	"consilium/model"
	"consilium/model/hub"
	"consilium/node/charter"
	"consilium/node/task"
	"consilium/node/task/keys"
)

// Defaults is what a new charter starts from.
func Defaults() charter.Settings { return keys.Defaults() }

var declared = sync.OnceValue(func() []charter.Setting {
	var names []string
	for _, m := range Models() {
		names = append(names, m.Name)
	}
	var own []charter.Setting
	for _, kind := range List {
		for _, key := range kind.Keys {
			if kind.Task == "" { // or else an earlier kind has it
				own = append(own, key.Of(kind.Models[0].Name))
			}
		}
	}
	return keys.All(names, own)
})

// Keys lists every key, with its value in these settings.
func Keys(s *charter.Settings) []charter.Setting {
	all, blank := slices.Clone(declared()), kindFor(s).Blank
	for i, key := range all {
		all[i] = key.Or(cmp.Or(blank[key.Key], key.Blank)).In(s)
	}
	return all
}

// Used lists the keys that CheckUse allows.
func Used(s *charter.Settings) []charter.Setting {
	return slices.DeleteFunc(Keys(s), func(key charter.Setting) bool { return CheckUse(s, key) != nil })
}

// CheckUse refuses a key that has no effect on the chosen model, unless it is off.
func CheckUse(s *charter.Settings, key charter.Setting) error {
	kind, name := kindFor(s), s.Model.Name
	switch applies := key.Owner == "" || key.Owner == kind.Models[0].Name || slices.Contains(kind.Shares, key.Owner); {
	case applies && key.Needs != nil:
		return key.Needs(s)
	case applies || isOff(key):
		return nil
	case KindOf(key.Owner).Models[0].Name == key.Owner:
		return fmt.Errorf("%s has no effect on %s; leave it out, or set model.name=%s", key.Key, name, key.Owner)
	}
	return fmt.Errorf("%s has no effect on %s", key.Key, cmp.Or(kind.WhyNot, name+"; leave it out"))
}

func isOff(key charter.Setting) bool { return key.Value == charter.None && key.Blank == charter.None }

// Set applies one KEY=VALUE, and returns the key with its new value.
func Set(s *charter.Settings, assignment string) (charter.Setting, error) {
	return s.Set(Keys(s), assignment)
}

// Configure applies each KEY=VALUE, gives the other keys the defaults that suit those, and refuses what does not suit the model.
// It reads no file: Adapt comes next.
func Configure(s *charter.Settings, assignments ...string) (keys.Chosen, error) {
	chosen := keys.Chosen{}
	for _, assignment := range assignments {
		key, err := Set(s, assignment)
		if err != nil {
			return nil, err
		}
		chosen[key.Key] = !isOff(key)
	}
	kind := kindFor(s)
	chosen.ApplyDefaults(s)
	if chosen.Reset(s, kind.Keys); kind.ApplyDefaults != nil {
		kind.ApplyDefaults(s, chosen)
	}
	err := optional(kind.CheckSettings, s)
	for _, key := range Keys(s) {
		if chosen[key.Key] {
			err = cmp.Or(err, CheckUse(s, key))
		}
	}
	return chosen, err
}

// Adapt gives the keys that were not chosen the values that suit the files that the settings name.
func Adapt(s *charter.Settings, chosen keys.Chosen) error {
	if s.StudyKind() == charter.Evaluate {
		return adaptToEvaluated(s, chosen)
	}
	if adapt := kindFor(s).Adapt; adapt != nil {
		return adapt(s, chosen)
	}
	return nil
}

func optional[T any](check func(T) error, value T) error {
	if check == nil {
		return nil
	}
	return check(value)
}

// ToFetch lists what hub.Fetch must get for a model or for a part of one, and returns the settings that use it.
func ToFetch(name string) (s charter.Settings, files []string, err error) {
	s = Defaults()
	s.Model.Name = name
	for _, kind := range List {
		if kind.ToFetch != nil && files == nil {
			files = kind.ToFetch(&s)
		}
	}
	if files == nil {
		err = model.Spec{Name: name}.Check()
	}
	return s, files, err
}

// CheckFetched checks the files in model.init of settings from ToFetch.
func CheckFetched(s charter.Settings) error {
	if s.Model.Name == hub.Vocabulary { // which is checked with its encoder
		return nil
	}
	err := Adapt(&s, keys.Chosen{keys.Normalise: true, keys.TransformerNormalise: true})
	if t := ForSettings(s, "a", "b"); err == nil && task.Can[task.Drafter](t) { // whose files only a whole model can check
		_, err = t.Start(s.InitFiles()...)
	}
	return err
}
