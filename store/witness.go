package store

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"os"
	"path/filepath"
	"runtime"
)

// The witness is a file that counts the commits apart from Badger, which cuts its
// write-ahead log at the first bad checksum and says nothing. It is synced after
// each commit and before any vote leaves, so a store that counts fewer has lost some.
const witnessFile = "COMMITS"

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func encodeCount(commits uint64) []byte {
	count := binary.BigEndian.AppendUint64(nil, commits)
	return binary.BigEndian.AppendUint32(count, crc32.Checksum(count, castagnoli))
}

func decodeCount(encoded []byte) (commits uint64, sound bool) {
	if len(encoded) != 12 || crc32.Checksum(encoded[:8], castagnoli) != binary.BigEndian.Uint32(encoded[8:]) {
		return 0, false
	}
	return binary.BigEndian.Uint64(encoded), true
}

// consultWitness says whether writes were lost, or may have been, in the replay of so many write-ahead logs.
func (s *Store) consultWitness(logs int) (lost, doubtful bool, err error) {
	stored, err := s.get([]byte{keyCommits})
	if err != nil {
		return false, false, err
	}
	if s.witness, err = os.OpenFile(filepath.Join(s.dir, witnessFile), os.O_RDWR|os.O_CREATE, 0o600); err != nil {
		return false, false, Explain(err)
	}
	encoded, err := io.ReadAll(s.witness)
	if err != nil {
		return false, false, Explain(err)
	}
	held, _ := decodeCount(stored)
	witnessed, sound := decodeCount(encoded)
	s.commits, lost = max(held, witnessed), held < witnessed
	// Of two logs the older could be cut, and the count be right.
	return lost, lost || logs > 1 || logs > 0 && !sound, nil
}

func (s *Store) tellWitness() error {
	if _, err := s.witness.WriteAt(encodeCount(s.commits), 0); err != nil {
		return err
	}
	// Badger does not sync the folder when it starts a log. On macOS, only these calls empty the drive's cache.
	return errors.Join(s.witness.Sync(), SyncDir(s.dir))
}

// CheckDurable refuses a system, named as in runtime.GOOS, on which a commit may not outlast a loss of power.
func CheckDurable(system string) error {
	if system != "windows" {
		return nil
	}
	return errors.New("a node cannot run on Windows, where its store and its privacy ledger are not synced to disk: " +
		"after a crash it could vote twice, or spend its privacy budget again. Run the Linux program, under WSL 2 or in a virtual machine; " +
		"'consilium backup' and 'consilium restore' take a home there")
}

// SyncDir makes the names in a folder durable, as after a rename.
func SyncDir(path string) error {
	if runtime.GOOS == "windows" { // which cannot
		return nil
	}
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}
