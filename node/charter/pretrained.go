package charter

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"os"
	"regexp"
	"strings"
)

const (
	// HashPrefix marks an entry of model.init that names a file by its hash.
	HashPrefix = "sha256:"
	// maxHashedBytes is more than any file of weights may hold, and ends the reading of a device.
	maxHashedBytes = 1 << 32
)

var byHash = regexp.MustCompile(`^(sha256:[0-9a-f]{64}(,sha256:[0-9a-f]{64}){0,2})?$`)

// Pretrained lists the SHA-256, in hexadecimal, of each file that a charter's model starts from.
func (s *Settings) Pretrained() (hashes []string) {
	for entry := range strings.SplitSeq(s.Model.Init, ",") {
		if hash, isHash := strings.CutPrefix(entry, HashPrefix); isHash {
			hashes = append(hashes, hash)
		}
	}
	return hashes
}

// InitFiles lists the paths in model.init. A charter's settings have hashes in their place.
func (s *Settings) InitFiles() []string {
	if byHash.MatchString(s.Model.Init) {
		return nil
	}
	if _, err := os.Stat(s.Model.Init); err == nil { // one file, whose path may hold a comma
		return []string{s.Model.Init}
	}
	paths := strings.Split(s.Model.Init, ",")
	for i, path := range paths {
		paths[i] = strings.TrimSpace(path)
	}
	return paths
}

// pin replaces the paths in model.init by their files' hashes.
func (s *Settings) pin() error {
	var entries []string
	for _, path := range s.InitFiles() {
		hash, err := HashFile(path)
		if err != nil {
			return fmt.Errorf("model.init: %w; check the path", err)
		}
		entries = append(entries, HashPrefix+hash)
	}
	s.Model.Init = cmp.Or(strings.Join(entries, ","), s.Model.Init)
	return nil
}

// HashFile is the hash by which a charter would name a file of weights.
func HashFile(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close() //nolint:errcheck // only read
	hash := sha256.New()
	_, err = io.Copy(hash, io.LimitReader(file, maxHashedBytes))
	return hex.EncodeToString(hash.Sum(nil)), err
}
