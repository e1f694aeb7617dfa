package data

import (
	"image"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestCacheDecodesOnlyWhatChanged(t *testing.T) {
	root, o := tree{}.with("a", 3).with("b", 3).write(t), Options{Size: 8, Channels: 1, Cache: t.TempDir()}
	kept, large := filepath.Join(root, "a/000.png"), &image.Gray{Pix: noise(200*200, 0), Stride: 200, Rect: image.Rect(0, 0, 200, 200)}
	contents := pngOf(large)
	check(t, os.WriteFile(kept, contents, 0o600))
	first := open(t, root, o)

	// A file whose end is blanked, at the same length and time, could only be read from the cache.
	info := must(os.Stat(kept))
	clear(contents[len(contents)-100:])
	check(t, os.WriteFile(kept, contents, 0o600))
	check(t, os.Chtimes(kept, info.ModTime(), info.ModTime()))
	changed := filepath.Join(root, "a/001.png")
	check(t, os.WriteFile(changed, pngOf(greyImage(50)), 0o600))
	check(t, os.Chtimes(changed, time.Time{}, info.ModTime().Add(time.Hour)))
	check(t, os.Remove(filepath.Join(root, "a/002.png")))
	check(t, os.WriteFile(filepath.Join(root, "b/new.png"), pngOf(greyImage(51)), 0o600))

	second := open(t, root, o).All
	equal(t, "names", names(second), []string{"a/000.png", "a/001.png", "b/000.png", "b/001.png", "b/002.png", "b/new.png"})
	for i, img := range []image.Image{large, greyImage(50), greyImage(3), greyImage(4), greyImage(5), greyImage(51)} {
		equal(t, second.Name(i), values(second, i), input(img, 8, 1))
	}
	equal(t, "the earlier source", values(first.All, 2), input(greyImage(2), 8, 1))
	deleted := string(resize(greyImage(2), 8, 1))
	for _, segment := range must(filepath.Glob(filepath.Join(o.Cache, "*"+segmentSuffix))) {
		if strings.Contains(string(must(os.ReadFile(segment))), deleted) {
			t.Error("a deleted image is still in the cache")
		}
	}

	o.Size = 9
	if resized := open(t, root, o); len(resized.Skipped) != 1 {
		t.Errorf("another size was served from the cache: %v", resized.Skipped)
	}
}

func TestDamagedCacheIsNeverReadAsAnImage(t *testing.T) {
	root, o := tree{}.with("a", 1).write(t), Options{Size: 8, Channels: 1, Cache: t.TempDir()}
	damage := func(at func(length int) int) {
		segment := must(filepath.Glob(filepath.Join(o.Cache, "*"+segmentSuffix)))[0]
		contents := must(os.ReadFile(segment))
		contents[at(len(contents))] ^= 1
		check(t, os.WriteFile(segment, contents, 0o600))
	}
	src := open(t, root, o)
	damage(func(int) int { return 0 })
	if err := src.All.Image(0, make([]float32, 64)); err == nil || !strings.Contains(err.Error(), "data reload") {
		t.Errorf("a flipped pixel gave %v", err)
	}
	equal(t, "after damaged pixels", values(open(t, root, o).All, 0), input(greyImage(0), 8, 1))
	damage(func(length int) int { return length - 20 })
	equal(t, "after a damaged index", values(open(t, root, o).All, 0), input(greyImage(0), 8, 1))
}
