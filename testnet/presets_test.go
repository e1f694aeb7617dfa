package testnet

import (
	"slices"
	"strings"
	"testing"

	"consilium/node/task/tasks"
)

func TestEveryPresetIsValidWithEachOfItsModels(t *testing.T) {
	for _, preset := range Presets() {
		owns := [][]string{nil}
		if key, values, varies := strings.Cut(preset.Vary, "="); varies {
			for value := range strings.SplitSeq(values, ",") {
				owns = append(owns, []string{key + "=" + value})
			}
		}
		for _, own := range owns {
			own = append(own, "model.init=") // the weights are not here
			o := Options{Sites: preset.Sites, Split: "iid", Settings: Defaults()}
			if _, err := tasks.Configure(&o.Settings, append(preset.Settings(own), own...)...); err != nil {
				t.Fatalf("%s with %v: %v", preset.Name, own, err)
			}
			if err := o.Check(); err != nil {
				t.Errorf("%s with %v: %v", preset.Name, own, err)
			}
		}
	}
}

func TestAPresetYieldsToTheUsersKeys(t *testing.T) {
	preset, err := FindPreset("private-vit")
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct{ own, key, want string }{
		{"rounds=1", "privacy.epsilon", "privacy.epsilon=2"},
		{" privacy.epsilon =none", "privacy.epsilon", ""},
		{"rounds=1", "model.init", "model.init=vit_base_patch16_224.safetensors"},
		{"model.name=hvr18", "model.init", "model.init=vit_base_patch16_224.safetensors,resnet18.safetensors"},
		{"model.name=cnn", "model.init", ""},
		{"model.init=ours.safetensors", "model.init", ""},
	} {
		given := slices.DeleteFunc(preset.Settings([]string{c.own}), func(assignment string) bool { return KeyOf(assignment) != c.key })
		if got := strings.Join(given, " "); got != c.want {
			t.Errorf("with %s the preset gives %q, want %q", c.own, got, c.want)
		}
	}
}
