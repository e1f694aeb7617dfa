package store

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/dgraph-io/badger/v4"
	"github.com/fxamacker/cbor/v2"
)

// Saved is what a site resumes from. In a new store it is empty.
type Saved struct {
	Head              []byte
	Checkpoint        []byte // the newest
	Residual, Pending []float32
	Messages          [][]byte // from the last finished height on
}

// Load reads what a site resumes from.
func (s *Store) Load() (saved Saved, err error) {
	err = s.db.View(func(txn *badger.Txn) (failed error) {
		read := func(key []byte) []byte {
			value, err := get(txn, key)
			failed = errors.Join(failed, err)
			return value
		}
		floats := func(key []byte) (values []float32) {
			if encoded := read(key); encoded != nil {
				values = make([]float32, len(encoded)/4)
				_, err := binary.Decode(encoded, binary.LittleEndian, values)
				failed = errors.Join(failed, err)
			}
			return values
		}

		var height uint64
		if head := read([]byte{keyHead}); head != nil {
			height, saved.Head = binary.BigEndian.Uint64(head), head[8:]
		}
		if checkpoints := keys(txn, []byte{keyCheckpoint}); len(checkpoints) > 0 {
			saved.Checkpoint = read(checkpoints[len(checkpoints)-1])
		}
		for _, key := range keys(txn, []byte{keyMessage}) {
			if numberIn(key)+1 >= height {
				saved.Messages = append(saved.Messages, read(key))
			}
		}
		slot, err := residualSlot(txn)
		saved.Residual, saved.Pending = floats(key(keyResidual, slot)), floats(key(keyResidual, 1-slot))
		return errors.Join(failed, err)
	})
	return saved, err
}

// MessageIDs lists the messages held for a height.
func (s *Store) MessageIDs(height uint64) (ids [][32]byte, err error) {
	prefix := key(keyMessage, height)
	err = s.db.View(func(txn *badger.Txn) error {
		for _, key := range keys(txn, prefix) {
			ids = append(ids, [32]byte(key[len(prefix):]))
		}
		return nil
	})
	return ids, err
}

// Message returns nil for a message that is not held.
func (s *Store) Message(height uint64, id [32]byte) ([]byte, error) {
	return s.get(messageKey(height, id))
}

// Checkpoint returns the state after a round: one of the last few, or the best.
func (s *Store) Checkpoint(round int) ([]byte, error) {
	state, err := s.get(key(keyCheckpoint, uint64(round)))
	if state == nil && err == nil {
		err = fmt.Errorf("the store holds no checkpoint of round %d; it keeps the best and the last %d", round, recentCheckpoints)
	}
	return state, err
}

// Round returns a finished round.
func (s *Store) Round(number int) (round Round, err error) {
	encoded, err := s.get(key(keyRound, uint64(number)))
	if err == nil {
		err = cbor.Unmarshal(encoded, &round)
	}
	if err != nil {
		return round, fmt.Errorf("reading round %d from the store: %w", number, err)
	}
	return round, nil
}

// Scores returns nil for a state that has not been scored on that split.
func (s *Store) Scores(round int, test bool) (scores *Scores, err error) {
	encoded, err := s.get(scoresKey(round, test))
	if encoded != nil {
		err = cbor.Unmarshal(encoded, &scores)
	}
	return scores, err
}
