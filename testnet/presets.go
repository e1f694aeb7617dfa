package testnet

import (
	"fmt"
	"slices"
	"strings"

	"consilium/model/hub"
	"consilium/node/task"
	"consilium/node/task/tasks"
)

// A Preset is a published set-up, or a form of one that fits two cores. It names no data.
type Preset struct {
	Name  string
	Sites int
	// Vary is what a sweep varies unless it is told, as KEY=V1,V2.
	Vary       string
	settings   string
	pretrained bool
}

// In a preset's settings, as with --set, a later value replaces an earlier one.
const (
	// Plain FedAvg has no compression, and no gate.
	plain           = " exchange.density=1 trust.on_accuracy=warn train.schedule=constant"
	breastHistology = "model.name=resnet50 model.size=224 model.channels=3 rounds=100 exchange.participation=0.6 " +
		"train.epochs=3 train.optimiser=adam train.lr=1e-4 train.batch=32 explain.method=gradcam explain.probe=16" + plain
	lungCT = "model.name=cnn model.size=224 model.channels=1 rounds=20 " +
		"train.epochs=2 train.optimiser=adamw train.lr=1e-3 train.batch=16 explain.probe=16" + plain
	lungModels = "model.name=cnn,resnet50,densenet121,mobilenetv3_large_100,"
	// Noise on every weight ruins a pretrained ViT, so only its last stage trains.
	privateViT = "strategy.name=fedprox exchange.density=0.01 privacy.epsilon=2 model.freeze=3 train.lr=8e-3"
)

// Presets lists each set-up at full size, and then small.
func Presets() []Preset {
	return []Preset{
		{Name: "breast-histology", Sites: 5, pretrained: true, settings: breastHistology},
		{Name: "breast-histology-small", Sites: 5, pretrained: true, settings: breastHistology + " model.size=64 rounds=10 explain.probe=4"},
		{Name: "lung-ct", Sites: 4, Vary: lungModels + "hvr18,hsd121", settings: lungCT},
		// Four sites of hvr18 need more than a laptop's memory at any size, so a smaller ViT and ResNet-18 stand in.
		{Name: "lung-ct-small", Sites: 4, Vary: lungModels + "hybrid_vit,hsd121", settings: lungCT + " model.size=64 rounds=5 explain.probe=4"},
		{Name: "private-vit", Sites: 12, pretrained: true, settings: privateViT + " model.name=vit_base_patch16_224 model.size=224 rounds=50"},
		{Name: "private-vit-small", Sites: 12, pretrained: true, settings: privateViT + " model.name=vit_tiny_patch16_224 model.size=32 model.patch=8 rounds=10"},
	}
}

// PresetNames lists the presets for a message.
func PresetNames() string {
	var names []string
	for _, p := range Presets() {
		names = append(names, p.Name)
	}
	return strings.Join(names, ", ")
}

// FindPreset looks a preset up by name.
func FindPreset(name string) (Preset, error) {
	for _, p := range Presets() {
		if p.Name == name {
			return p, nil
		}
	}
	return Preset{}, fmt.Errorf("there is no preset %q; choose from %s", name, PresetNames())
}

// Settings gives the preset's KEY=VALUE assignments, but for the keys that the user's own assign.
// Those are left out and not overwritten, because privacy cannot be turned off once it is on.
func (p Preset) Settings(own []string) []string {
	settings := strings.Fields(p.settings)
	if files := weightsFor(slices.Concat(settings, own)); p.pretrained && files != "" {
		settings = append(settings, "model.init="+files)
	}
	return slices.DeleteFunc(settings, func(assignment string) bool {
		return slices.ContainsFunc(own, func(other string) bool { return KeyOf(other) == KeyOf(assignment) })
	})
}

// weightsFor names the files that 'models fetch' writes for the model that is assigned last.
func weightsFor(assignments []string) string {
	settings := Defaults()
	for _, assignment := range assignments {
		if KeyOf(assignment) == "model.name" {
			_, _ = tasks.Set(&settings, assignment) // a wrong name is reported when it is applied
		}
	}
	var files []string
	for _, backbone := range task.SpecForSettings(&settings).Backbones() {
		if hub.Published(backbone) {
			files = append(files, backbone+".safetensors")
		}
	}
	return strings.Join(files, ",")
}

// KeyOf is the key in a KEY=VALUE.
func KeyOf(assignment string) string {
	key, _, _ := strings.Cut(assignment, "=")
	return strings.TrimSpace(key)
}
