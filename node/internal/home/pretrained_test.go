package home

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"consilium/model"
	"consilium/node/charter"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func savedModel(t *testing.T, seed uint64) string {
	var file bytes.Buffer
	check(t, must(model.New(model.Spec{Name: "cnn", Size: 28, Channels: 3, Classes: []string{"cat", "dog"}}, seed)).Save(&file))
	path := filepath.Join(t.TempDir(), "pretrained.safetensors")
	check(t, os.WriteFile(path, file.Bytes(), 0o600))
	return path
}

func TestWeightsComeInPagesAndOnlyTheChartersAreKeptOrServed(t *testing.T) {
	for _, size := range []int{10, WeightsPageBytes, 2*WeightsPageBytes + 1} {
		contents := bytes.Repeat([]byte("weights"), size)[:size]
		path := filepath.Join(t.TempDir(), "file")
		check(t, os.WriteFile(path, contents, 0o600))
		hash, founding := must(charter.HashFile(path)), &charter.Charter{}
		founding.Model.Init = "sha256:" + hash
		giver, taker := &Home{Dir: t.TempDir(), Founding: founding}, &Home{Dir: t.TempDir(), Founding: founding}
		check(t, giver.takeWeights([]string{"absent", savedModel(t, 1), path}))

		honest := func(page uint64) ([]byte, error) { return giver.WeightsPage(giver.Founding, hash, page), nil }
		lying := func(page uint64) ([]byte, error) {
			return slices.Delete(giver.WeightsPage(giver.Founding, hash, page), 0, 1), nil
		}
		if !errors.Is(taker.FetchWeights(hash, lying), ErrOtherWeights) || len(must(os.ReadDir(filepath.Dir(taker.weightsPath(hash))))) > 0 {
			t.Error("a file with another hash was kept")
		}
		check(t, taker.FetchWeights(hash, honest))
		if !bytes.Equal(must(os.ReadFile(taker.weightsPath(hash))), contents) {
			t.Errorf("%d bytes changed on their way", size)
		}
		check(t, os.WriteFile(giver.weightsPath("../other"), contents, 0o600))
		if giver.WeightsPage(giver.Founding, "../other", 0) != nil {
			t.Error("a file that the charter does not name was served")
		}
	}
}

func TestRestoreReplacesDamagedWeights(t *testing.T) {
	path := savedModel(t, 1)
	hash, founding := must(charter.HashFile(path)), &charter.Charter{}
	founding.Model.Init = "sha256:" + hash
	unpacked, present := &Home{Dir: t.TempDir(), Founding: founding}, &Home{Dir: t.TempDir(), Founding: founding}
	check(t, unpacked.takeWeights([]string{path}))
	check(t, present.takeWeights([]string{path}))
	check(t, os.Truncate(present.weightsPath(hash), 10))
	check(t, unpacked.moveTo(present.Dir))
	if len(present.MissingWeights()) > 0 {
		t.Error("the backup's sound weights were dropped for the home's damaged ones")
	}
}
