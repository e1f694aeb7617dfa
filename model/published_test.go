//go:build drills

package model

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"testing"

	"gorgonia.org/tensor"

	"consilium/model/data"
	"consilium/model/internal/weights"
)

func topFive(scores []float32) []int {
	order := make([]int, len(scores))
	for i := range order {
		order[i] = i
	}
	slices.SortFunc(order, func(a, b int) int { return cmp.Compare(scores[b], scores[a]) })
	return order[:5]
}

func TestPublishedModelsGivePyTorchsTopFive(t *testing.T) {
	needPython(t, "timm", "torchvision")
	fetched, dir := os.Getenv("CONSILIUM_WEIGHTS"), t.TempDir()
	if fetched == "" {
		t.Skip("this drill needs Python's transformers, and CONSILIUM_WEIGHTS to name a folder that 'consilium models fetch' has filled")
	}
	spec := Spec{Size: 224, Channels: 3}
	for class := range 1000 {
		spec.Classes = append(spec.Classes, strconv.Itoa(class))
	}
	var images []float32
	for _, set := range []string{"lung-ct", "breast-histology"} {
		files, _, err := data.Files(t.Context(), []string{filepath.Join("..", "..", "shared", "data", set)}, "")
		check(t, err)
		for i := range 5 {
			for frame, err := range data.Frames(files[(2*i+1)*len(files)/10], data.Options{}) {
				check(t, err)
				images = append(images, data.Input(frame.Image, spec.DataOptions())...)
			}
		}
	}
	names := []string{"resnet18", "resnet50", "vit_base_patch16_224"}
	for _, name := range names {
		check(t, os.Symlink(filepath.Join(fetched, name+".safetensors"), filepath.Join(dir, name+".safetensors")))
		writeBatch(t, filepath.Join(dir, name+".json"), spec, images, nil)
	}
	askPython(t, "reference.published", dir)
	for _, spec.Name = range names {
		path := filepath.Join(dir, spec.Name+".safetensors")
		spec.Normalise = must(must(ReadOrigin(path)).Normalise())
		m := must(New(spec, 0))
		check(t, m.Adopt(path))
		head := slices.Clone(m.params[len(m.params)-2:])
		if spec.Name == names[2] {
			head[0].Name, head[1].Name = "classifier.weight", "classifier.bias"
		}
		check(t, must(weights.Read(path)).Fill(head, m.state))
		got := mustPredict(t, m, tensor.New(tensor.WithShape(10, 224, 224, 3), tensor.WithBacking(images)))
		want := expected(t, must(weights.Read(filepath.Join(dir, spec.Name+".expected"))), "logits", 10, 1000)
		for i := range 10 {
			if got, want := topFive(got[1000*i:][:1000]), topFive(want[1000*i:][:1000]); !slices.Equal(got, want) {
				t.Errorf("%s on image %d gives %v, and PyTorch %v", spec.Name, i, got, want)
			}
		}
	}
}
