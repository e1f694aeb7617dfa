package store

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/dgraph-io/badger/v4"
	"github.com/dgraph-io/badger/v4/options"
)

// Badger's files, by their extensions.
const (
	writeAheadLog = ".mem"
	valueLog      = ".vlog"
	table         = ".sst"
)

// Open opens or creates the store of a federation in dir. The caller sees to it that no one else has it open.
func Open(dir string, federation [32]byte) (*Store, error) {
	s := &Store{dir: dir}
	if err := s.openToWrite(federation); err != nil {
		return nil, errors.Join(fmt.Errorf("%s: %w", dir, err), s.Close())
	}
	return s, nil
}

// Inspect is Open for a caller that may only need to read. On a disk that
// is full or read-only it still opens the store, and Commit gives the reason.
func Inspect(dir string, federation [32]byte) (*Store, error) {
	s, refusal := Open(dir, federation)
	if _, err := os.Stat(filepath.Join(dir, badger.ManifestFilename)); err != nil || !errors.Is(refusal, errUnwritable) {
		return s, refusal
	}
	s = &Store{dir: dir, refusal: refusal}
	err := s.openToRead()
	if err == nil {
		_, err = s.checkMarks(federation)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("%s: %w", dir, err), s.Close())
	}
	return s, nil
}

func (s *Store) openToWrite(federation [32]byte) error {
	if err := s.prepare(); err != nil {
		return err
	}
	logs := len(filesOf(s.dir, writeAheadLog))
	if err := s.openBadger(badgerOptions(s.dir)); err != nil {
		return err
	}
	// Collecting garbage first copies what is alive in a log file. Those of format 1 are as large as a checkpoint.
	for _, file := range filesOf(s.dir, valueLog) {
		s.spare = max(s.spare, 2*file.Size())
	}
	current, err := s.checkMarks(federation)
	if err != nil {
		return err
	}
	lost, doubtful, err := s.consultWitness(logs)
	if err != nil || current && !doubtful {
		return err
	}
	return s.write(func(w *writer) {
		w.set([]byte{keyFormat}, []byte{format})
		w.set([]byte{keyFederation}, federation[:])
		if doubtful {
			w.delete([]byte{keyComplete})
		}
		if lost {
			w.set([]byte{keyLost}, []byte{1})
		}
	})
}

func (s *Store) prepare() error {
	s.spare = leastSpare
	if err := os.MkdirAll(s.dir, 0o700); err != nil {
		return Explain(err)
	}
	if _, err := room(s.dir, s.spare); err != nil {
		return err
	}
	return dropEmptyLogs(s.dir)
}

func (s *Store) openToRead() error {
	_ = dropEmptyLogs(s.dir) // a full disk allows it, and otherwise Badger says what is wrong
	tables := s.dir
	if len(filesOf(s.dir, writeAheadLog)) > 0 {
		if err := s.replayInScratch(); err != nil {
			return fmt.Errorf("the node did not stop cleanly and its disk cannot be written, so its log must be replayed in %s; "+
				"set TMPDIR to a folder on a disk with room (%w)", os.TempDir(), err)
		}
		tables = s.scratch
	}
	return s.openBadger(badgerOptions(tables).WithValueDir(s.dir).WithReadOnly(true).WithBypassLockGuard(true))
}

// replayInScratch recovers a copy of the keys, since Badger replays its log only where it can write. The values stay put.
func (s *Store) replayInScratch() (err error) {
	if s.scratch, err = os.MkdirTemp("", "consilium-store-"); err != nil {
		return err
	}
	names, size := []string{badger.ManifestFilename, badger.KeyRegistryFileName}, int64(leastSpare)
	for _, file := range slices.Concat(filesOf(s.dir, table), filesOf(s.dir, writeAheadLog)) {
		names, size = append(names, file.Name()), size+file.Size()
	}
	if _, err := room(s.scratch, size); err != nil {
		return err
	}
	for _, name := range names {
		contents, err := os.ReadFile(filepath.Join(s.dir, name))
		if err == nil && len(contents) > 0 {
			err = os.WriteFile(filepath.Join(s.scratch, name), contents, 0o600)
		}
		if err != nil {
			return err
		}
	}
	replay := new(Store)
	return errors.Join(replay.openBadger(badgerOptions(s.scratch)), replay.Close())
}

// badgerOptions is frugal: Badger's defaults would reserve about 90 MiB a store.
func badgerOptions(dir string) badger.Options {
	memTable := int64(2 << 20)
	if len(filesOf(dir, writeAheadLog)) > 0 { // the first release's logs are this long, and each is replayed into one table
		memTable = 8 << 20
	}
	return badger.DefaultOptions(dir).
		WithSyncWrites(true).
		WithMetricsEnabled(false).
		WithDetectConflicts(false).
		WithMemTableSize(memTable).
		WithNumMemtables(2).
		WithNumCompactors(2).
		WithBlockCacheSize(0).
		WithCompression(options.None).
		WithValueThreshold(256).
		WithValueLogFileSize(logFile).
		WithVerifyValueChecksum(true).
		WithChecksumVerificationMode(options.OnBlockRead)
}

func (s *Store) openBadger(o badger.Options) (err error) {
	defer func() {
		if cause := recover(); cause != nil { // Badger panics on some damaged files
			err = damagedUnlessExplained(fmt.Errorf("%v", cause))
		}
	}()
	if err := checkHandles(o.Dir); err != nil {
		return Explain(err)
	}
	s.log = new(errorLog)
	db, err := badger.Open(o.WithLogger(s.log))
	if err == nil {
		s.db, err = db, s.log.ignoredTable()
	}
	if err != nil {
		return damagedUnlessExplained(err)
	}
	return nil
}

// checkHandles sees that Badger can open all its files. If it runs out while it lists its tables it
// ends the process, and while it opens them it closes some that other goroutines are still adding to.
func checkHandles(dir string) error {
	const fixed = 16 // its locks, manifest, key registry and new logs, and the listings
	for range fixed + len(slices.Concat(filesOf(dir, writeAheadLog), filesOf(dir, table), filesOf(dir, valueLog))) {
		handle, err := os.Open(dir)
		if err != nil {
			return err
		}
		defer handle.Close() //nolint:errcheck // only read
	}
	return nil
}

// filesOf lists none of a folder that cannot be read, which Badger reports.
func filesOf(dir, extension string) (files []fs.FileInfo) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && filepath.Ext(entry.Name()) == extension {
			files = append(files, info)
		}
	}
	return files
}

// dropEmptyLogs removes what a kill leaves while Badger makes or deletes a log.
// Such a file holds nothing, and Badger would refuse to open beside it.
func dropEmptyLogs(dir string) error {
	for _, file := range slices.Concat(filesOf(dir, writeAheadLog), filesOf(dir, valueLog)) {
		if file.Size() == 0 {
			if err := os.Remove(filepath.Join(dir, file.Name())); err != nil {
				return Explain(err)
			}
		}
	}
	return nil
}

// checkMarks refuses a newer store, or another federation's. One that is new or of format 1 is not current.
func (s *Store) checkMarks(federation [32]byte) (current bool, err error) {
	version, err := s.get([]byte{keyFormat})
	if version == nil {
		return false, err
	}
	if version[0] > format {
		return false, fmt.Errorf("the store has format %d, and this program reads format %d; install a newer release", version[0], format)
	}
	owner, err := s.get([]byte{keyFederation})
	if err == nil && !bytes.Equal(owner, federation[:]) {
		err = errors.New("the store belongs to another charter; put back the charter that it was made with (settings change by motion, not by editing), or use a new home")
	}
	return version[0] == format, err
}
