package store

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"io"
	"slices"

	"github.com/dgraph-io/badger/v4"
	"github.com/fxamacker/cbor/v2"

	"consilium/model/floats"
)

// Saved is what a site resumes from, beside its head and that head's checkpoint.
type Saved struct {
	Pending  bool     // a pending residual is held
	Messages [][]byte // from the last finished height on
	Complete bool
}

// Head returns the count of links, and the head that follows them: nil in a new store.
func (s *Store) Head() (height uint64, head []byte, err error) {
	value, err := s.get([]byte{keyHead})
	if len(value) < 8 {
		return 0, nil, err
	}
	return binary.BigEndian.Uint64(value), value[8:], nil
}

// Load reads what a site resumes from, and checks the residuals that it leaves on disk.
func (s *Store) Load() (saved Saved, err error) {
	height, _, err := s.Head()
	if err != nil {
		return saved, err
	}
	err = s.view(func(txn *badger.Txn) error {
		slot, failed := s.residualSlot(txn)
		read := func(key []byte) []byte {
			value, err := s.read(txn, key)
			failed = cmp.Or(failed, err)
			return value
		}
		holds := func(slot uint64) bool {
			held, err := s.copyKey(txn, key(keyResidual, slot), io.Discard)
			failed = cmp.Or(failed, err)
			return held
		}
		for _, key := range keys(txn, []byte{keyMessage}) {
			if numberIn(key)+1 >= height {
				saved.Messages = append(saved.Messages, read(key))
			}
		}
		_, saved.Pending = holds(slot), holds(1-slot)
		saved.Complete = read([]byte{keyComplete}) != nil
		return failed
	})
	return saved, err
}

// Residual hands the residual to add, a stretch at a time and in order. After an error those are of no use.
func (s *Store) Residual(add func(stretch []float32)) error {
	return s.view(func(txn *badger.Txn) error {
		slot, err := s.residualSlot(txn)
		if err == nil {
			_, err = s.copyKey(txn, key(keyResidual, slot), &stretches{add: add})
		}
		return err
	})
}

// stretches decodes what is written to it, which may end within a value.
type stretches struct {
	add     func([]float32)
	encoded []byte
}

func (w *stretches) Write(p []byte) (int, error) {
	w.encoded = append(w.encoded, p...)
	stretch := floats.From(w.encoded)
	w.add(stretch)
	w.encoded = append(w.encoded[:0], w.encoded[4*len(stretch):]...)
	return len(p), nil
}

func (s *Store) residualSlot(txn *badger.Txn) (uint64, error) {
	slot, err := s.read(txn, []byte{keySlot})
	if slot == nil {
		return 0, err
	}
	return uint64(slot[0]), nil
}

// Lost reports whether the store is incomplete because writes that had been synced were found missing.
func (s *Store) Lost() (bool, error) {
	mark, err := s.get([]byte{keyLost})
	return mark != nil, err
}

// Signed returns the last Change.Signed, or nil.
func (s *Store) Signed() ([]byte, error) { return s.get([]byte{keySigned}) }

// MessageIDs lists the messages held for a height.
func (s *Store) MessageIDs(height uint64) (ids [][32]byte, err error) {
	prefix := key(keyMessage, height)
	err = s.view(func(txn *badger.Txn) error {
		for _, key := range keys(txn, prefix) {
			ids = append(ids, [32]byte(key[len(prefix):]))
		}
		return nil
	})
	return ids, err
}

// Message returns nil for a message that is not held.
func (s *Store) Message(height uint64, id [32]byte) ([]byte, error) {
	return s.get(hashKey(keyMessage, height, id))
}

// Checkpoint returns nil for a state that is not held.
func (s *Store) Checkpoint(hash [32]byte) ([]byte, error) { return s.get(checkpointKey(hash)) }

// CopyCheckpoint is Checkpoint for a caller that need not hold the state in memory.
func (s *Store) CopyCheckpoint(hash [32]byte, w io.Writer) (held bool, err error) {
	err = s.view(func(txn *badger.Txn) error {
		held, err = s.copyKey(txn, checkpointKey(hash), w)
		return err
	})
	return held, err
}

// Checkpoints lists the hashes of the states that are held, oldest first.
func (s *Store) Checkpoints() (hashes [][32]byte, err error) {
	err = s.view(func(txn *badger.Txn) error {
		hashes, err = s.checkpointHashes(txn)
		return err
	})
	return hashes, err
}

func (s *Store) checkpointHashes(txn *badger.Txn) (hashes [][32]byte, err error) {
	list, err := s.read(txn, []byte{keyCheckpoints})
	for hash := range slices.Chunk(list[:len(list)/32*32], 32) {
		hashes = append(hashes, [32]byte(hash))
	}
	return hashes, err
}

// Link returns the link of a height below the head.
func (s *Store) Link(height uint64) (link Link, err error) {
	encoded, err := s.get(key(keyLink, height))
	if err == nil && cbor.Unmarshal(encoded, &link) != nil {
		err = fmt.Errorf("%w (record %d is missing or cannot be decoded)", ErrDamaged, height)
	}
	return link, err
}

// Disclosures returns them all, by height.
func (s *Store) Disclosures() (all []Disclosure, err error) {
	err = s.view(func(txn *badger.Txn) error {
		for _, key := range keys(txn, []byte{keyDisclosure}) {
			encoded, err := s.read(txn, key)
			var d Disclosure
			if err := cmp.Or(err, cbor.Unmarshal(encoded, &d)); err != nil {
				return err
			}
			all = append(all, d)
		}
		return nil
	})
	return all, err
}
