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

	"github.com/dgraph-io/badger/v4"
	"github.com/dgraph-io/badger/v4/options"
)

// format is the version of the keys and values below.
const format = 1

// A key is one of these letters, then a big-endian number where one is named.
const (
	keyFormat      = 'v'
	keyFederation  = 'f'
	keyHead        = 'h' // the height, then the protocol's summary of the heights before
	keyRecord      = 'r' // height
	keyCertificate = 'c' // height
	keyMessage     = 'm' // height, then the message's hash
	keyCheckpoint  = 'k' // round
	keyRound       = 'n' // round
	keyValidation  = 's' // round
	keyTest        = 't' // round
	keyResidual    = 'e' // slot, 0 or 1; the one not in use holds the pending residual
	keySlot        = 'u' // which slot is in use
	keyFlush       = 'z' // exists only to be dropped
)

func key(letter byte, number uint64) []byte {
	return binary.BigEndian.AppendUint64([]byte{letter}, number)
}

func numberIn(key []byte) uint64 { return binary.BigEndian.Uint64(key[1:]) }

// minLogFile is small because Badger frees disk, and mapped memory, a whole file at a time.
const minLogFile = 8 << 20

// Store is one site's database. One goroutine may commit while any number read.
type Store struct {
	db      *badger.DB
	logFile int64
	written int64 // bytes since the last collection
}

// Open opens or creates the store of a federation in dir. No value larger than
// largest bytes will be written.
func Open(dir string, federation [32]byte, largest int) (*Store, error) {
	s := &Store{logFile: max(minLogFile, int64(largest))}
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
	if err != nil {
		return nil, fmt.Errorf("opening the store in %s: %w; check that no other node uses it and that the disk has room", dir, err)
	}
	s.db = db
	if err := db.Update(func(txn *badger.Txn) error { return claim(txn, federation) }); err != nil {
		return nil, errors.Join(fmt.Errorf("the store in %s %w", dir, err), db.Close())
	}
	return s, nil
}

// claim marks a new store, and checks the marks of an old one.
func claim(txn *badger.Txn, federation [32]byte) error {
	version, err := get(txn, []byte{keyFormat})
	if err != nil {
		return fmt.Errorf("cannot be read: %w", err)
	}
	if version == nil {
		return errors.Join(txn.Set([]byte{keyFormat}, []byte{format}), txn.Set([]byte{keyFederation}, federation[:]))
	}
	if !bytes.Equal(version, []byte{format}) {
		return fmt.Errorf("has format %d, and this program reads format %d; install a newer release", version[0], format)
	}
	owner, err := get(txn, []byte{keyFederation})
	if err != nil {
		return fmt.Errorf("cannot be read: %w", err)
	}
	if !bytes.Equal(owner, federation[:]) {
		return errors.New("belongs to another charter; put back the charter that it was made with, or use a new home")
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
		return nil, err
	}
	return item.ValueCopy(nil)
}

func (s *Store) get(key []byte) (value []byte, err error) {
	err = s.db.View(func(txn *badger.Txn) error {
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
	// Badger learns what is garbage only in a compaction, and our few small keys
	// would take thousands of rounds to cause one. Dropping a prefix forces it.
	flush := []byte{keyFlush}
	if err := s.db.Update(func(txn *badger.Txn) error { return txn.Set(flush, nil) }); err != nil {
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
