// Package reporttest makes the files of a tiny writer of reports, for tests that must download nothing.
package reporttest

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"consilium/model"
	"consilium/model/hub"
)

// Encoder is the one whose weights Files writes.
const Encoder = "vit_tiny_patch16_224"

// Files writes into a folder an untrained Encoder of 22 MB and a vocabulary for the small decoder, and returns their paths.
// They are the same on every CPU. Images of 32 px are the quickest.
func Files(dir string) ([]string, error) {
	vit, err := model.New(model.Spec{Name: Encoder, Size: 32, Channels: 1, Classes: []string{"a", "b"}}, 1)
	if err != nil {
		return nil, err
	}
	var encoder bytes.Buffer
	paths := []string{filepath.Join(dir, Encoder+".safetensors"), filepath.Join(dir, hub.Vocabulary)}
	return paths, errors.Join(vit.Save(&encoder), os.WriteFile(paths[0], encoder.Bytes(), 0o600), os.WriteFile(paths[1], merges(), 0o600))
}

// merges joins every pair of printable ASCII characters, from the letters down.
func merges() []byte {
	file := []byte("#version: 0.2\n")
	for left := 'z'; left > ' '; left-- {
		for right := 'z'; right > ' '; right-- {
			file = fmt.Appendf(file, "%c %c\n", left, right)
		}
	}
	return file
}
