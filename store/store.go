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
	"io"
	"os"
	"sync"

	"github.com/dgraph-io/badger/v4"
)

// format is the version of the keys and values below. Format 1 is the same, with no blobs and no count of commits.
const format = 2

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
	keyLost        = 'l' // present from when writes were found lost until the store is complete again
	keyCommits     = 'n' // holds their count
	keyFlush       = 'z' // exists only to be dropped
)

func key(letter byte, number uint64) []byte {
	return binary.BigEndian.AppendUint64([]byte{letter}, number)
}

func numberIn(key []byte) uint64 { return binary.BigEndian.Uint64(key[1:]) }

// logFile is small because Badger frees disk, and mapped memory, a whole file at a time.
const logFile = 8 << 20

// Store is one site's database. One goroutine may commit while any number read.
type Store struct {
	db      *badger.DB
	dir     string
	log     *errorLog
	witness *os.File // nil if the store is only read
	refusal error    // why it is only read
	scratch string   // where its log was replayed, if that could not be done in dir
	commits uint64
	spare   int64 // the room that every write leaves free
	written int64 // bytes since the last collection

	collecting sync.RWMutex
	dumping    sync.RWMutex
}

// Close releases the store.
func (s *Store) Close() (err error) {
	if s.db != nil {
		err = s.db.Close()
	}
	if s.witness != nil {
		err = errors.Join(err, s.witness.Close())
	}
	return errors.Join(err, os.RemoveAll(s.scratch))
}

// find returns nil for a key that is absent.
func find(txn *badger.Txn, key []byte) (*badger.Item, error) {
	item, err := txn.Get(key)
	if errors.Is(err, badger.ErrKeyNotFound) {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("%w (%w)", ErrDamaged, err)
	}
	return item, nil
}

// read returns nil for a key that is absent.
func (s *Store) read(txn *badger.Txn, key []byte) ([]byte, error) {
	item, err := find(txn, key)
	if item == nil {
		return nil, err
	}
	var value *bytes.Buffer
	err = s.copyValue(item, func(size int64) io.Writer {
		value = bytes.NewBuffer(make([]byte, 0, size))
		return struct{ io.Writer }{value} // its ReadFrom would double the buffer
	})
	if err != nil {
		return nil, err
	}
	return value.Bytes(), nil
}

func (s *Store) copyKey(txn *badger.Txn, key []byte, w io.Writer) (held bool, err error) {
	item, err := find(txn, key)
	if item == nil {
		return false, err
	}
	return true, s.copyValue(item, func(int64) io.Writer { return w })
}

// copyValue writes an item's value to the writer that is made for its size.
func (s *Store) copyValue(item *badger.Item, to func(size int64) io.Writer) error {
	value, err := valueOf(item)
	if err != nil {
		return err
	}
	if item.UserMeta() == isBlob {
		return s.copyBlob(value, to)
	}
	_, err = to(int64(len(value))).Write(value)
	return err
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
		value, err = s.read(txn, key)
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
	if s.written < logFile {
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
	if err := s.db.DropPrefix(flush); err != nil {
		return err
	}
	// The write-ahead log is empty, so no damage to it can bring back a key whose blob has gone.
	err := s.dropUnusedBlobs()
	for err == nil {
		err = s.db.RunValueLogGC(0.5)
	}
	if errors.Is(err, badger.ErrNoRewrite) {
		return s.log.failedSync()
	}
	return err
}
