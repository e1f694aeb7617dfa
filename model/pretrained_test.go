package model

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"consilium/model/internal/weights"
)

const (
	resnet18 = "resnet18"
	dinov2   = "vit_small_patch14_dinov2"
	vitTiny  = "vit_tiny_patch16_224"
)

func named(name string, size, channels int) Spec {
	spec := testSpec(size, channels)
	spec.Name = name
	return spec
}

func writeTemporary(t testing.TB, contents []byte) string {
	path := filepath.Join(t.TempDir(), "weights.safetensors")
	if err := os.WriteFile(path, contents, 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func valuesOf(m *Model, name string) []float32 {
	for _, p := range m.params {
		if p.Name == name {
			return p.Of(m.state)
		}
	}
	panic("no tensor " + name)
}

func TestAdoptKeepsTheHeadOnlyForTheSameClasses(t *testing.T) {
	spec := named(resnet18, 32, 3)
	source := must(New(spec, 1))
	path := writeTemporary(t, savedBytes(t, source))

	same := must(New(named(resnet18, 64, 3), 2))
	if check(t, same.Adopt(path)); !slices.Equal(same.state, source.state) {
		t.Error("the model was not taken whole")
	}

	spec.Classes, spec.Channels = []string{"x", "y", "z"}, 1
	grey := must(New(spec, 2))
	head := slices.Clone(valuesOf(grey, "fc.weight"))
	check(t, grey.Adopt(path))
	expectNear(t, "head", valuesOf(grey, "fc.weight"), head, 0)
	expectNear(t, "last stage", valuesOf(grey, "layer4.1.conv2.weight"), valuesOf(source, "layer4.1.conv2.weight"), 0)
	var summed []float32
	for colours := range slices.Chunk(valuesOf(source, "conv1.weight"), 3) {
		summed = append(summed, colours[0]+colours[1]+colours[2])
	}
	expectNear(t, "first layer", valuesOf(grey, "conv1.weight"), summed, 1e-7)
}

func TestHybridTakesAFileForEachBranchInAnyOrder(t *testing.T) {
	transformer, cnn := must(New(named(vitTiny, 32, 3), 1)), must(New(named(resnet18, 32, 3), 2))
	first, second := writeTemporary(t, savedBytes(t, transformer)), writeTemporary(t, savedBytes(t, cnn))
	m, reversed := must(New(named("hybrid_vit", 32, 3), 3)), must(New(named("hybrid_vit", 32, 3), 3))
	check(t, m.Adopt(first, second))
	check(t, reversed.Adopt(second, first))
	expectNear(t, "state", reversed.state, m.state, 0)
	expectNear(t, "transformer", valuesOf(m, "blocks.11.mlp.fc2.weight"), valuesOf(transformer, "blocks.11.mlp.fc2.weight"), 0)
	expectNear(t, "CNN", valuesOf(m, "patch_embed.backbone.layer3.1.conv2.weight"), valuesOf(cnn, "layer3.1.conv2.weight"), 0)
	err := m.Adopt(first)
	expectError(t, err, "takes 2 files of weights, and has 1")
}

func TestRenormalisedTransformerAnswersAsBefore(t *testing.T) {
	spec := named(vitTiny, 32, 3)
	spec.Normalise = "0.5/0.5"
	own := must(New(spec, 1))
	spec.Normalise = "imagenet"
	shared := must(New(spec, 1))
	shared.renormalise(shared.params, shared.state, "0.5/0.5")
	images := noiseBatch(own, 2)
	expectNear(t, "probabilities", mustPredict(t, shared, images), mustPredict(t, own, images), 1e-5)
}

func TestAdoptNamesWhatIsWrongAndChangesNothing(t *testing.T) {
	good := savedBytes(t, must(New(named(resnet18, 32, 3), 1)))
	header, body := splitFile(good)
	edit := func(from, to string) []byte { return joinFile(strings.Replace(header, from, to, 1), body) }
	end := len(body)
	deeper := fmt.Sprintf(`{"layer1.2.bn1.bias":{"dtype":"F32","shape":[1],"data_offsets":[%d,%d]},`, end, end+4)
	m := must(New(named(resnet18, 32, 3), 2))
	before := m.State()
	for cause, file := range map[string][]byte{
		"conv1.weight has the shape [32 3 3 3] and should have [64 3 7 7]": savedBytes(t, testModel(t, 28, 3)),
		"layer4.1.bn2.bias is missing":                                     edit("layer4.1.bn2.bias", "layer4.1.bn9.bias"),
		"layer2.0.downsample.0.weight has the shape [64 128 1 1]":          edit("[128,64,1,1]", "[64,128,1,1]"),
		`"layer1.2.bn1.bias" has no place`:                                 append(edit("{", deeper), 0, 0, 0, 0),
		"cut short":                                                        good[:len(good)/2],
		"pickle":                                                           []byte("PK\x03\x04\x00\x00\x08\x08\x00\x00archive/data.pkl"),
	} {
		err := m.Adopt(writeTemporary(t, file))
		expectError(t, err, cause)
	}
	expectNear(t, "state", m.state, before, 0)
}

// The header is mutated over a good body, which reaches the code that reshapes tensors.
func FuzzAdopt(f *testing.F) {
	var bodies [][]byte
	var models []*Model
	for i, spec := range []Spec{testSpec(28, 3), named(vitTiny, 32, 3)} {
		source := must(New(spec, 1))
		source.params = source.params[:5]
		header, body := splitFile(savedBytes(f, source))
		spec.Size, spec.Channels = 48, 1
		bodies, models = append(bodies, body), append(models, must(New(spec, 1)))
		f.Add(header, uint8(i))
	}
	f.Fuzz(func(t *testing.T, header string, which uint8) {
		file, err := weights.Decode(joinFile(header, bodies[which%2]))
		if m := models[which%2]; err == nil && file.Adopt(m.params[:5], "", m.state) == nil {
			for _, p := range m.params[:5] {
				if sum := norm(p.Of(m.state)); sum*0 != 0 {
					t.Errorf("%s is not finite", p.Name)
				}
			}
		}
	})
}
