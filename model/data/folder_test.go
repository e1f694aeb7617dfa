package data

import (
	"context"
	"errors"
	"fmt"
	"image"
	"image/color"
	"image/draw"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func TestUnnamedSplitsAreKeyedAndKeepDuplicatesTogether(t *testing.T) {
	files := tree{}.with("a", 150).with("b", 150)
	for i := range 150 {
		files[fmt.Sprintf("a/%03d.png copy", i)] = files[fmt.Sprintf("a/%03d.png", i)]
	}
	root := files.write(t)
	src := open(t, root, Options{Size: 8, Seed: 1})
	if src.NamedTest || src.All.Len() != 450 || src.Train.Len()+src.Validation.Len()+src.Test.Len() != 450 {
		t.Fatalf("the splits do not cover the 450 images once")
	}
	for _, held := range []*Set{src.Validation, src.Test} {
		if held.Len() < 25 || held.Len() > 70 {
			t.Errorf("%d of 450 images are held out, want about a tenth", held.Len())
		}
	}
	for _, set := range []*Set{src.Train, src.Validation, src.Test} {
		all := names(set)
		for _, name := range all {
			if original, copied := strings.CutSuffix(name, " copy"); copied && !slices.Contains(all, original) {
				t.Errorf("%s is parted from its original", name)
			}
		}
	}
	equal(t, "test images at another size", names(open(t, root, Options{Size: 4, Channels: 3, Seed: 1}).Test), names(src.Test))
	if slices.Equal(names(open(t, root, Options{Size: 8, Seed: 2}).Test), names(src.Test)) {
		t.Error("the seed does not change the split")
	}
}

func TestNamedSplits(t *testing.T) {
	files := tree{}.with("Training/a", 30).with("Training/b", 30).with("Training/c", 30).with("TESTING/C", 2).with("extra/a", 1)
	src := open(t, files.write(t), Options{})
	equal(t, "classes", src.Test.Classes(), []string{"a", "b", "c"})
	equal(t, "test counts", src.Test.Counts(), []int{0, 0, 2})
	if !src.NamedTest || src.Validation.Len() == 0 || src.Train.Len()+src.Validation.Len() != 90 || len(src.Skipped) != 1 {
		t.Errorf("got %d training and %d validation images, and skipped %v", src.Train.Len(), src.Validation.Len(), src.Skipped)
	}
	src = open(t, files.with("valid/b", 3).write(t), Options{})
	equal(t, "training counts", src.Train.Counts(), []int{30, 30, 30})
	equal(t, "validation counts", src.Validation.Counts(), []int{0, 3, 0})
}

func TestClassesNamedLikeSplitsAndSubfoldersOfPatients(t *testing.T) {
	src := open(t, tree{}.with("valid", 3).with("invalid/ann", 2).with("invalid/bob", 2).write(t), Options{})
	equal(t, "classes", src.All.Classes(), []string{"invalid", "valid"})
	equal(t, "counts", src.All.Counts(), []int{4, 3})
}

func TestClutterIsIgnoredAndBadFilesAreListed(t *testing.T) {
	files := tree{}.with("a", 5).with("b", 5).with("__MACOSX/a", 2).with(".cache", 1)
	files["a/._000.png"], files["a/Thumbs.db"], files[".DS_Store"] = nil, nil, nil
	files["a/really a jpeg.PNG"] = jpegOf(greyImage(99))
	files["b/cut.png"], files["b/notes.txt"], files["README"] = pngOf(greyImage(98))[:60], nil, nil
	root := files.write(t)
	if err := errors.Join(os.Symlink(root, filepath.Join(root, "a/loop")), os.Symlink("../a/000.png", filepath.Join(root, "b/link"))); err != nil {
		t.Fatal(err)
	}
	src := open(t, root, Options{})
	equal(t, "counts", src.All.Counts(), []int{6, 6})
	equal(t, "size and channels", []int{src.All.Size(), src.All.Channels()}, []int{64, 1})
	equal(t, "skipped", src.Skipped, []Skipped{
		{filepath.Join(root, "README"), "in no class folder"},
		{filepath.Join(root, "a/loop"), "a link to a folder that holds it"},
		{filepath.Join(root, "b/cut.png"), "a damaged or unsupported PNG (png: invalid format: not enough pixel data); export it again, or convert it to PNG"},
		{filepath.Join(root, "b/notes.txt"), "not a PNG, JPEG, TIFF, BMP, WebP, GIF or DICOM image"},
	})
}

func TestChannelsFollowTheImages(t *testing.T) {
	rgb := image.NewRGBA(greyImage(0).Rect)
	draw.Draw(rgb, rgb.Rect, greyImage(50), image.Point{}, draw.Src)
	files := tree{"a/grey.png": pngOf(rgb), "b/grey.jpg": jpegOf(rgb)}.with("c", 4)
	if got := open(t, files.write(t), Options{}).All.Channels(); got != 1 {
		t.Errorf("grey saved as RGB has %d channels", got)
	}
	rgb.Set(3, 3, color.RGBA{200, 0, 0, 255})
	files["a/colour.png"] = pngOf(rgb)
	all := open(t, files.write(t), Options{}).All
	equal(t, "the colour image", values(all, 0), input(rgb, 64, 3))
	equal(t, "a grey image beside it", values(all, 1), input(greyImage(50), 64, 3))
}

func TestAModelsClassesGoByName(t *testing.T) {
	root := tree{}.with("test/Be\u0301nin", 2).write(t)
	src := open(t, root, Options{Classes: []string{"malin", "b\u00e9nin"}})
	equal(t, "counts", src.Test.Counts(), []int{0, 2})
	refused(t, root, Options{Classes: []string{"x", "y"}}, "that the model does not know; give it one of the model's names (x, y)")
}

func TestBadFoldersAreRefused(t *testing.T) {
	unreadable, crowded := tree{}.with("a", 10).with("b", 10), tree{}
	for i := range maxClasses + 1 {
		unreadable[fmt.Sprintf("b/%d.dcm", i%5)], crowded[fmt.Sprintf("%d/x.png", i)] = nil, nil
	}
	for want, files := range map[string]tree{
		"holds no files":              {".DS_Store": nil},
		"holds no images":             {"a/notes.txt": nil},
		"none in class folders":       tree{}.with(".", 3),
		`one class only ("a")`:        tree{}.with("a", 3),
		"5 of the 25 files":           unreadable,
		"more than 256 classes":       crowded,
		"same subfolders (0, 1)":      tree{}.with("p1/0", 1).with("p1/1", 1).with("p2/0", 1).with("p2/1", 1).with("p3/0", 1),
		"no images left for training": tree{}.with("test/a", 1).with("test/b", 1),
	} {
		refused(t, files.write(t), Options{}, want)
	}
	root := tree{"labels.csv": nil, "scan.png": nil}.write(t)
	refused(t, filepath.Join(root, "missing"), Options{}, "does not exist")
	refused(t, filepath.Join(root, "labels.csv"), Options{}, "is empty")
	refused(t, filepath.Join(root, "scan.png"), Options{}, "no folder, manifest or .npz")
	refused(t, root, Options{Size: maxSize + 1}, "out of range")
	refused(t, root, Options{Channels: 2}, "choose 1 or 3")
}

func TestOpenStopsWhenCancelled(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := Open(ctx, tree{}.with("a", 2).with("b", 2).write(t), Options{}); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func TestRealData(t *testing.T) {
	const root = "../../../shared/data"
	if _, err := os.Stat(root); err != nil {
		t.Skip("the real images are not on this machine")
	}
	pneumonia := open(t, filepath.Join(root, "pneumoniamnist.npz"), Options{})
	equal(t, "pneumonia training", pneumonia.Train.Counts(), []int{1214, 3494})
	equal(t, "pneumonia test", pneumonia.Test.Counts(), []int{234, 390})
	ct := open(t, filepath.Join(root, "lung-ct"), Options{Size: 28})
	lungs := ct.All
	equal(t, "lung CT", append(lungs.Counts(), lungs.Channels()), []int{120, 561, 416, 1})
	for _, start := range []string{"Exact duplicates: 43", "Near-identical neighbours", "Size or shape"} {
		if warned(ct, start) == "" {
			t.Errorf("lung CT has no warning %q among %q", start, ct.Warnings)
		}
	}
	refused(t, filepath.Join(root, "breast-histology"), Options{}, "same subfolders (0, 1)")
}
