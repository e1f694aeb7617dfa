package encoder

import (
	"bytes"
	"image"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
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
	if got := pool([]float32{-1, 1, 2, 3, 4, 5, 6, 7, 8, 9}, 3, 1); !slices.Equal(got, []float32{-1, 3, 4, 6, 7}) {
		t.Errorf("got %v", got)
	}
}

func TestTheCacheGoesByContent(t *testing.T) {
	e, dir, set := untrained(1), t.TempDir(), greys(10, 20, 30)
	files := func() []string { return must(filepath.Glob(filepath.Join(dir, "*", "*"))) }
	want := must(e.Set(t.Context(), set, "", nil))
	same := func() bool { return slices.EqualFunc(must(e.Set(t.Context(), set, dir, nil)), want, slices.Equal) }
	var sites sync.WaitGroup
	for range 4 {
		sites.Go(func() {
			if !same() {
				t.Error("a site that shares the folder gets other features")
			}
		})
	}
	sites.Wait()

	damaged := must(os.ReadFile(files()[0]))
	damaged[9]++
	must(0, os.WriteFile(files()[0], damaged, 0o600))
	must(0, os.Truncate(files()[1], 100))
	if !same() {
		t.Error("a damaged file was believed")
	}

	marked := make([]float32, Tokens*e.Width)
	for _, path := range files() {
		must(0, writeFeatures(path, marked))
	}
	if got := must(e.Set(t.Context(), greys(40, 20), dir, nil)); slices.Equal(got[0], marked) || !slices.Equal(got[1], marked) || len(files()) != 4 {
		t.Error("an image must be read from the folder if, and only if, its pixels are there")
	}
	if got := must(untrained(2).Set(t.Context(), set, dir, nil)); slices.Equal(got[0], marked) {
		t.Error("another encoder's features were used")
	}
	if _, err := e.Set(t.Context(), set, files()[0], nil); err == nil || !strings.Contains(err.Error(), "cannot be kept") {
		t.Errorf("a file for a folder gives %v", err)
	}
}

func TestPruningKeepsOnlyTheFeaturesOfTheSets(t *testing.T) {
	e, dir := untrained(1), t.TempDir()
	must(e.Set(t.Context(), greys(10, 30), dir, nil))
	want := must(filepath.Glob(filepath.Join(dir, "*", "*")))
	must(e.Set(t.Context(), greys(20), dir, nil))
	must(0, e.Prune(t.Context(), dir, greys(10), greys(30)))
	if got := must(filepath.Glob(filepath.Join(dir, "*", "*"))); len(got) != 2 || !slices.Equal(got, want) {
		t.Errorf("the folder holds %q, want %q", got, want)
	}
}
