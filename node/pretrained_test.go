package node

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

func savedModel(t *testing.T, seed uint64) string {
	var file bytes.Buffer
	check(t, must(model.New(model.Spec{Name: "cnn", Size: 28, Channels: 3, Classes: []string{"cat", "dog"}}, seed)).Save(&file))
	path := filepath.Join(t.TempDir(), "pretrained.safetensors")
	check(t, os.WriteFile(path, file.Bytes(), 0o600))
	return path
}

func TestWeightsComeInPagesAndOnlyTheChartersAreKeptOrServed(t *testing.T) {
	for _, size := range []int{10, weightsPage, 2*weightsPage + 1} {
		contents := bytes.Repeat([]byte("weights"), size)[:size]
		path := filepath.Join(t.TempDir(), "file")
		check(t, os.WriteFile(path, contents, 0o600))
		hash, founding := must(charter.HashFile(path)), &charter.Charter{}
		founding.Model.Init = "sha256:" + hash
		giver, taker := &home{dir: t.TempDir(), founding: founding}, &home{dir: t.TempDir(), founding: founding}
		check(t, giver.takeWeights([]string{"absent", savedModel(t, 1), path}))

		honest := asker(func(q question) ([]byte, error) { return giver.weightsPage(q.Weights, q.Page), nil })
		lying := asker(func(q question) ([]byte, error) {
			return slices.Delete(giver.weightsPage(q.Weights, q.Page), 0, 1), nil
		})
		if !errors.Is(taker.fetchWeights(lying, hash), errOtherWeights) || len(must(os.ReadDir(filepath.Dir(taker.weightsPath(hash))))) > 0 {
			t.Error("a file with another hash was kept")
		}
		check(t, taker.fetchWeights(honest, hash))
		if !bytes.Equal(must(os.ReadFile(taker.weightsPath(hash))), contents) {
			t.Errorf("%d bytes changed on their way", size)
		}
		check(t, os.WriteFile(giver.weightsPath("../other"), contents, 0o600))
		if giver.weightsPage("../other", 0) != nil {
			t.Error("a file that the charter does not name was served")
		}
	}
}
