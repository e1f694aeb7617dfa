// Package store keeps one site's records, checkpoints, scores and messages in Badger.
//
// Every change is one synced transaction, so a kill at any instant leaves either
// all of a round or none of it.
package store

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"

	"github.com/dgraph-io/badger/v4"
	"github.com/dgraph-io/badger/v4/options"
)

// format is the version of the keys and values below.
const format = 1

// A key is one of these letters, then what its comment names. Numbers are big-endian.
const (
	keyFormat      = 'v'
	keyFederation  = 'f'
	keyHead        = 'h' // holds the height, then the protocol's summary of the heights before
	keyLink        = 'r' // height
	keyMessage     = 'm' // height, hash
	keyCheckpoint  = 'k' // hash
	keyCheckpoints = 'i' // holds their hashes, oldest first
	keyResidual    = 'e' // slot, 0 or 1; the one not in use holds the pending residual
	keySlot        = 'u' // holds the slot in use
	keySigned      = 's'
	keyDisclosure  = 'd' // height, the message's hash
	keyComplete    = 'c' // present while the store is known to hold all that this site has sent
	keyFlush       = 'z' // exists only to be dropped
)

func key(letter byte, number uint64) []byte {
	return binary.BigEndian.AppendUint64([]byte{letter}, number)
}

func numberIn(key []byte) uint64 { return binary.BigEndian.Uint64(key[1:]) }

// minLogFile is small because Badger frees disk, and mapped memory, a whole file at a time.
const minLogFile = 8 << 20

// ErrDamaged is wrapped by the errors of a store that cannot be read.
var ErrDamaged = errors.New("the store is damaged; move its folder away, and then either " +
	"run 'consilium restore' with a backup, or just 'consilium run', which fetches the federation's state from the others")

// Store is one site's database. One goroutine may commit while any number read.
type Store struct {
	db      *badger.DB
	dir     string
	logFile int64
	written int64 // bytes since the last collection

	collecting sync.RWMutex
}

// Open opens or creates the store of a federation in dir. No value larger than
// largest bytes will be written. The caller sees to it that no one else has it open.
func Open(dir string, federation [32]byte, largest int) (*Store, error) {
	s, err := open(dir, largest)
	if err != nil {
		return nil, err
	}
	if err := s.db.Update(func(txn *badger.Txn) error { return claim(txn, federation) }); err != nil {
		return nil, errors.Join(fmt.Errorf("%s: %w", dir, err), s.Close())
	}
	return s, nil
}

func open(dir string, largest int) (s *Store, err error) {
	s = &Store{dir: dir, logFile: max(minLogFile, int64(largest))}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	if _, err := room(dir, roomToOpen); err != nil {
		return nil, err
	}
	if err := dropEmptyLogs(dir); err != nil {
		return nil, err
	}
	defer func() {
		if cause := recover(); cause != nil { // Badger panics on some damaged files
			s, err = nil, fmt.Errorf("%s: %w (%.200v)", dir, ErrDamaged, cause)
		}
	}()
	// Badger's defaults would reserve about 90 MiB a store. Large values live in its log.
	db, err := badger.Open(badger.DefaultOptions(dir).
		WithSyncWrites(true).
		WithLogger(nil).
		WithMetricsEnabled(false).
		WithDetectConflicts(false).
		WithMemTableSize(8 << 20).
		WithNumMemtables(2).
		WithNumCompactors(2).
		WithBlockCacheSize(0).
		WithCompression(options.None).
		WithValueThreshold(256).
		WithValueLogFileSize(s.logFile).
		WithVerifyValueChecksum(true).
		WithChecksumVerificationMode(options.OnBlockRead))
	if errors.Is(err, fs.ErrPermission) {
		return nil, fmt.Errorf("%w; run this as the user who owns the home", err)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w (%.200s)", dir, ErrDamaged, err.Error())
	}
	s.db = db
	return s, nil
}

// dropEmptyLogs removes what a kill leaves while Badger makes or deletes a log.
// Such a file holds nothing, and Badger would refuse to open beside it.
func dropEmptyLogs(dir string) error {
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		kind := filepath.Ext(entry.Name())
		if info, statErr := entry.Info(); statErr == nil && info.Size() == 0 && (kind == ".mem" || kind == ".vlog") {
			err = errors.Join(err, os.Remove(filepath.Join(dir, entry.Name())))
		}
	}
	return err
}

// claim marks a new store, and checks the marks of an old one.
func claim(txn *badger.Txn, federation [32]byte) error {
	version, err := get(txn, []byte{keyFormat})
	if err != nil {
		return err
	}
	if version == nil {
		return errors.Join(txn.Set([]byte{keyFormat}, []byte{format}), txn.Set([]byte{keyFederation}, federation[:]))
	}
	if !bytes.Equal(version, []byte{format}) {
		return fmt.Errorf("the store has format %d, and this program reads format %d; install a newer release", version[0], format)
	}
	owner, err := get(txn, []byte{keyFederation})
	if err != nil {
		return err
	}
	if !bytes.Equal(owner, federation[:]) {
		return errors.New("the store belongs to another charter; put back the charter that it was made with (settings change by motion, not by editing), or use a new home")
	}
	return nil
}

// Close releases the store.
func (s *Store) Close() error { return s.db.Close() }

// get returns nil for a key that is absent.
func get(txn *badger.Txn, key []byte) ([]byte, error) {
	item, err := txn.Get(key)
	if errors.Is(err, badger.ErrKeyNotFound) {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("%w (%w)", ErrDamaged, err)
	}
	return valueOf(item)
}

func valueOf(item *badger.Item) ([]byte, error) {
	// Badger hands back a value that misses its checksum as empty, with no error. None of ours is.
	value, err := item.ValueCopy(nil)
	if err != nil || len(value) == 0 {
		return nil, fmt.Errorf("%w (the value of key %q cannot be read)", ErrDamaged, item.Key()[:1])
	}
	return value, nil
}

// view reads. Badger would delete a log file that it has collected from under a reader.
func (s *Store) view(read func(*badger.Txn) error) error {
	s.collecting.RLock()
	defer s.collecting.RUnlock()
	return s.db.View(read)
}

func (s *Store) get(key []byte) (value []byte, err error) {
	err = s.view(func(txn *badger.Txn) error {
		value, err = get(txn, key)
		return err
	})
	return value, err
}

// keys lists, ascending, the keys that start with prefix.
func keys(txn *badger.Txn, prefix []byte) (found [][]byte) {
	it := txn.NewIterator(badger.IteratorOptions{Prefix: prefix})
	defer it.Close()
	for it.Rewind(); it.Valid(); it.Next() {
		found = append(found, it.Item().KeyCopy(nil))
	}
	return found
}

// collect frees the disk that deleted values hold, once a log file's worth has been written.
func (s *Store) collect() error {
	if s.written < s.logFile {
		return nil
	}
	s.written = 0
	s.collecting.Lock()
	defer s.collecting.Unlock()
	// Badger learns what is garbage only in a compaction, and our few small keys
	// would take thousands of rounds to cause one. Dropping a prefix forces it.
	flush := []byte{keyFlush}
	if err := s.db.Update(func(txn *badger.Txn) error { return txn.Set(flush, flush) }); err != nil {
		return err
	}
	err := s.db.DropPrefix(flush)
	for err == nil {
		err = s.db.RunValueLogGC(0.5)
	}
	if errors.Is(err, badger.ErrNoRewrite) {
		return nil
	}
	return err
}
