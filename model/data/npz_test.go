package data

import (
	"archive/zip"
	"bytes"
	"maps"
	"path/filepath"
	"testing"
)

func medMNIST(changes tree) tree {
	arrays := tree{
		"train_images": npy("|u1", "3, 2, 2", []byte{0, 51, 102, 255, 1, 2, 3, 4, 5, 6, 7, 8}),
		"train_labels": npy("|u1", "3, 1", []byte{10, 0, 2}),
		"val_images":   npy("|u1", "1, 2, 2", noise(4, 1)),
		"val_labels":   npy("|u1", "1, 1", []byte{0}),
		"test_images":  npy("|u1", "1, 2, 2", noise(4, 2)),
		"test_labels":  npy("|u1", "1, 1", []byte{10}),
	}
	maps.Copy(arrays, changes)
	maps.DeleteFunc(arrays, func(_ string, content []byte) bool { return content == nil })
	return arrays
}

func npzFile(t *testing.T, content []byte) string {
	return filepath.Join(tree{"data.npz": content}.write(t), "data.npz")
}

func TestEveryWayOfSavingAnNPZGivesTheSameData(t *testing.T) {
	columnMajor := npy("|u1", "3, 2, 2", []byte{0, 1, 5, 102, 3, 7, 51, 2, 6, 255, 4, 8})
	for name, changes := range map[string]tree{
		"official":          nil,
		"flat int64 labels": {"train_labels": npy("<i8", "3,", []byte{0: 10, 16: 2, 23: 0})},
		"big-endian labels": {"train_labels": npy(">u2", "3, 1", []byte{0, 10, 0, 0, 0, 2})},
		"a channel axis":    {"train_images": npy("|u1", "3, 2, 2, 1", []byte{0, 51, 102, 255, 11: 0})},
		"grey as RGB":       {"train_images": npy("|u1", "3, 2, 2, 3", []byte{0, 0, 0, 51, 51, 51, 102, 102, 102, 255, 255, 255, 35: 0})},
		"Fortran order":     {"train_images": bytes.Replace(columnMajor, []byte("False"), []byte("True "), 1)},
		"other arrays":      {"notes": npy("|O", "", nil)},
	} {
		t.Run(name, func(t *testing.T) {
			for _, method := range []uint16{zip.Store, zip.Deflate} {
				src := open(t, npzFile(t, npz(method, medMNIST(changes))), Options{Size: 2})
				equal(t, "classes", src.Train.Classes(), []string{"0", "2", "10"})
				equal(t, "labels", []int{src.Train.Label(0), src.Train.Label(1), src.Train.Label(2)}, []int{2, 0, 1})
				equal(t, "validation", src.Validation.Counts(), []int{1, 0, 0})
				equal(t, "test", src.Test.Counts(), []int{0, 0, 1})
				equal(t, "pixels", values(src.Train, 0), []float32{0, 0.2, 0.4, 1})
			}
		})
	}
}

func TestNPZDefaults(t *testing.T) {
	if got := open(t, npzFile(t, npz(zip.Store, medMNIST(nil))), Options{}).All.Size(); got != 28 {
		t.Errorf("2 px images were brought to %d px, want 28", got)
	}
	pixels := noise(3*30*30*3, 1)
	all := open(t, npzFile(t, npz(zip.Store, medMNIST(tree{"train_images": npy("|u1", "3, 30, 30, 3", pixels)}))), Options{}).All
	equal(t, "size and channels", []int{all.Size(), all.Channels()}, []int{30, 3})
	equal(t, "a value", values(all, 0)[100:101], []float32{float32(pixels[100]) / 255})
}

func TestBadNPZsAreRefusedByName(t *testing.T) {
	for want, changes := range map[string]tree{
		"train_images of type float32":       {"train_images": npy("<f4", "3, 2, 2", noise(48, 0))},
		"3-D volumes":                        {"train_images": npy("|u1", "3, 5, 5, 5", noise(375, 0))},
		"channels first":                     {"train_images": npy("|u1", "3, 1, 5, 5", noise(75, 0))},
		"of shape (3, 4)":                    {"train_images": npy("|u1", "3, 4", noise(12, 0))},
		"needs 12 bytes and it has 11":       {"train_images": npy("|u1", "3, 2, 2", noise(11, 0))},
		"more than 2000000 images":           {"train_images": npy("|u1", "2000000000, 2, 2", nil)},
		"of 90000×90000 pixels":              {"train_images": npy("|u1", "3, 90000, 90000", nil)},
		"not a numpy array":                  {"train_images": noise(40, 0)},
		"far more than real images do":       {"train_images": npy("|u1", "3, 5000, 5000", make([]byte, 75e6))},
		"a label above 1":                    {"train_labels": npy("|u1", "3, 14", noise(42, 0))},
		"train_labels of type float64":       {"train_labels": npy("<f8", "3,", noise(24, 0))},
		"train_labels of type object":        {"train_labels": npy("|O", "3,", nil)},
		"3 train_images but 2 train_labels":  {"train_labels": npy("|u1", "2,", []byte{0, 1})},
		"negative label at train_labels[1]":  {"train_labels": npy("|i1", "3,", []byte{0, 255, 1})},
		"only one of val_images and val_lab": {"val_labels": nil},
		"one class only":                     {"train_labels": npy("|u1", "3,", []byte{0, 0, 0}), "test_labels": npy("|u1", "1,", []byte{0})},
	} {
		refused(t, npzFile(t, npz(zip.Deflate, medMNIST(changes))), Options{}, want)
	}
	whole := npz(zip.Store, medMNIST(nil))
	refused(t, npzFile(t, whole[:len(whole)/2]), Options{}, "is truncated")
	refused(t, npzFile(t, bytes.Replace(whole, []byte{51, 102, 255}, []byte{51, 102, 254}, 1)), Options{}, "checksum")
	refused(t, npzFile(t, npz(zip.Store, tree{"x_train": npy("|u1", "1,", []byte{0})})), Options{}, "MedMNIST's names")
	many := tree{"train_images": npy("|u1", "9000, 1, 1", noise(9000, 0)), "train_labels": npy("|u1", "9000,", noise(9000, 1))}
	many["train_labels"] = npy("<u2", "9000,", noise(18000, 1))
	refused(t, npzFile(t, npz(zip.Store, many)), Options{}, "more than 256 classes")
}

// checkArchive demands an error or an image for every label.
func checkArchive(t *testing.T, archive []byte) {
	files, err := zip.NewReader(bytes.NewReader(archive), int64(len(archive)))
	if err != nil {
		return
	}
	l, err := listArrays("fuzzed", files, Options{})
	if err != nil {
		return
	}
	for _, o := range l.originals {
		count := 0
		for frame, err := range o.frames {
			if err != nil {
				return
			}
			count++
			equal(t, "values", []int{len(input(frame.Image, 4, 1))}, []int{16})
		}
		equal(t, "images", []int{count}, []int{len(o.classes)})
	}
}

func FuzzArchive(f *testing.F) {
	f.Add(npz(zip.Store, medMNIST(nil)))
	f.Add(npz(zip.Deflate, medMNIST(nil)))
	f.Fuzz(checkArchive)
}

// FuzzArrays gets past the archive's checksums, which stop most of FuzzArchive's inputs.
func FuzzArrays(f *testing.F) {
	f.Add(medMNIST(nil)["train_images"], medMNIST(nil)["train_labels"])
	f.Add(bytes.Replace(npy("|u1", "2, 1, 2, 3", noise(12, 0)), []byte("False"), []byte("True "), 1), npy(">i2", "2,", []byte{0, 0, 0, 1}))
	f.Fuzz(func(t *testing.T, images, labels []byte) {
		checkArchive(t, npz(zip.Store, tree{"train_images": images, "train_labels": labels}))
	})
}
