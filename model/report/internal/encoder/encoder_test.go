package encoder

import (
	"bytes"
	"image"
	"path/filepath"
	"slices"
	"testing"

	"consilium/model"
	"consilium/model/data"
	"consilium/model/internal/weights"
)

var spec = model.Spec{Name: "vit_tiny_patch16_224", Size: 32, Channels: 1, Classes: []string{"a", "b"}}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func untrained(seed uint64) *Encoder {
	var file bytes.Buffer
	must(0, must(model.New(spec, seed)).Save(&file))
	return must(New(spec, must(weights.Decode(file.Bytes())), ""))
}

func greys(levels ...byte) *data.Set {
	set := data.NewSet(spec.DataOptions())
	for _, level := range levels {
		set.Add("", 0, &image.Gray{Pix: bytes.Repeat([]byte{level}, 32*32), Stride: 32, Rect: image.Rect(0, 0, 32, 32)})
	}
	return set
}

func TestCellsAverageTheirPatches(t *testing.T) {
	if got := (Shape{1, 2}).pool([]float32{-1, 1, 2, 3, 4, 5, 6, 7, 8, 9}, 3); !slices.Equal(got, []float32{-1, 3, 4, 6, 7}) {
		t.Errorf("got %v", got)
	}
}

func TestAFileTellsItsEncoder(t *testing.T) {
	var file bytes.Buffer
	must(0, must(model.New(spec, 1)).Save(&file))
	if got := In(must(weights.Decode(file.Bytes()))); got != ViTTiny {
		t.Errorf("got %q", got)
	}
}

func TestEncodersThatShareAFolderKeepTheirOwnFeatures(t *testing.T) {
	dir, set := t.TempDir(), greys(10, 20, 30)
	files := func() int { return len(must(filepath.Glob(filepath.Join(dir, "*", "*")))) }
	encoders := []*Encoder{untrained(1), untrained(2)}
	for _, e := range slices.Repeat(encoders, 2) {
		if !slices.EqualFunc(must(e.Set(t.Context(), set, dir, nil)), must(e.Set(t.Context(), set, "", nil)), slices.Equal) {
			t.Error("the folder gives other features")
		}
	}
	before := files()
	if must(0, encoders[0].Prune(t.Context(), dir, greys(10), greys(30))); before != 6 || files() != 2 {
		t.Errorf("the folder holds %d files, and %d after pruning; want 6 and 2", before, files())
	}
}
