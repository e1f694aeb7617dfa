package featurecache

import (
	"bytes"
	"image"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"gorgonia.org/tensor"

	"consilium/model/data"
)

const side = 32

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func greys(levels ...byte) *data.Set {
	set := data.NewSet(data.Options{Size: side, Channels: 1, Classes: []string{"a", "b"}})
	for _, level := range levels {
		set.Add("", 0, &image.Gray{Pix: bytes.Repeat([]byte{level}, side*side), Stride: side, Rect: image.Rect(0, 0, side, side)})
	}
	return set
}

// A counter encodes an image as its first pixels, and counts the images.
type counter struct{ atomic.Int64 }

func (c *counter) encode(images *tensor.Dense) (features [][]float32, err error) {
	for image := range slices.Chunk(images.Float32s(), side*side) {
		c.Add(1)
		features = append(features, slices.Clone(image[:30]))
	}
	return features, nil
}

func (c Cache) files() []string { return must(filepath.Glob(filepath.Join(c.Folder, "*", "*"))) }

func TestTheCacheGoesByContent(t *testing.T) {
	var encoded counter
	c, set := Cache{Folder: t.TempDir(), Key: NewKey([]float32{1}, "a"), Len: 30}, greys(10, 20, 30)
	want := must(Cache{Len: 30}.Features(t.Context(), set, encoded.encode, nil))
	same := func() bool {
		return slices.EqualFunc(must(c.Features(t.Context(), set, encoded.encode, nil)), want, slices.Equal)
	}
	var sites sync.WaitGroup
	for range 4 {
		sites.Go(func() {
			if !same() {
				t.Error("a site that shares the folder gets other features")
			}
		})
	}
	sites.Wait()

	damaged := must(os.ReadFile(c.files()[0]))
	damaged[9]++
	must(0, os.WriteFile(c.files()[0], damaged, 0o600))
	must(0, os.Truncate(c.files()[1], 100))
	if !same() {
		t.Error("a damaged file was believed")
	}

	encoded.Store(0)
	if got := must(c.Features(t.Context(), greys(40, 20), encoded.encode, nil)); encoded.Load() != 1 || !slices.Equal(got[1], want[1]) || len(c.files()) != 4 {
		t.Error("an image must be read from the folder if, and only if, its pixels are there")
	}
	for _, c.Key = range []Key{NewKey([]float32{2}, "a"), NewKey([]float32{1}, "b")} {
		if encoded.Store(0); !same() || encoded.Load() != 3 {
			t.Error("another encoder's features were used")
		}
	}
	c.Folder = c.files()[0]
	if _, err := c.Features(t.Context(), set, encoded.encode, nil); err == nil || !strings.Contains(err.Error(), "cannot be kept") {
		t.Errorf("a file for a folder gives %v", err)
	}
}

func TestPruningKeepsOnlyTheFeaturesOfTheSets(t *testing.T) {
	c, encode := Cache{Folder: t.TempDir(), Len: 30}, new(counter).encode
	must(c.Features(t.Context(), greys(10, 30), encode, nil))
	want := c.files()
	must(c.Features(t.Context(), greys(20), encode, nil))
	must(0, c.Prune(t.Context(), greys(10), greys(30)))
	if got := c.files(); len(got) != 2 || !slices.Equal(got, want) {
		t.Errorf("the folder holds %q, want %q", got, want)
	}
}
