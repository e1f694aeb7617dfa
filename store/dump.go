package store

import (
	"errors"
	"io"

	"github.com/dgraph-io/badger/v4"
	"github.com/fxamacker/cbor/v2"
)

// largestValue is the most that a dump may hold under one key.
const largestValue = 1 << 30

// Dump writes the store as it is at one instant, as a sequence of CBOR pairs of
// key and value. It leaves out the mark of completeness, since the site may send more.
func (s *Store) Dump(w io.Writer) error {
	encoder := cbor.NewEncoder(w)
	return s.db.View(func(txn *badger.Txn) error {
		it := txn.NewIterator(badger.IteratorOptions{})
		defer it.Close()
		for it.Rewind(); it.Valid(); it.Next() {
			key := it.Item().Key()
			if key[0] == keyComplete {
				continue
			}
			value, err := valueOf(it.Item())
			if err == nil {
				err = encoder.Encode([2][]byte{key, value})
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
}

// Restore makes a store in an empty dir from a dump.
func Restore(dir string, dump io.Reader) (err error) {
	s, err := open(dir, largestValue)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, s.Close()) }()
	batch := s.db.NewWriteBatch()
	defer batch.Cancel()
	var size int64
	for decoder := cbor.NewDecoder(dump); ; {
		var pair [2][]byte
		if err := decoder.Decode(&pair); errors.Is(err, io.EOF) {
			return batch.Flush()
		} else if err != nil {
			return err
		}
		size += int64(len(pair[1]))
		if _, err := room(dir, size+roomToOpen); err != nil {
			return err
		}
		if err := batch.Set(pair[0], pair[1]); err != nil {
			return err
		}
	}
}
