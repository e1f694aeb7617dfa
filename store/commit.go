package store

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/dgraph-io/badger/v4"
	"github.com/fxamacker/cbor/v2"
)

// recentCheckpoints is how many of the newest checkpoints are kept, beside the best.
const recentCheckpoints = 4

// Change is what reaches the disk together.
type Change struct {
	Messages []Message
	// Pending is the residual that this site takes if its contribution is counted.
	Pending []float32
	Step    *Step
}

// Message is a signed message, known by its hash.
type Message struct {
	Height uint64
	ID     [32]byte
	Bytes  []byte
}

// Step is a finished height.
type Step struct {
	Height                    uint64
	Record, Certificate, Head []byte
	TakePending               bool // else the pending residual is dropped
	KeepMessagesFrom          uint64

	Round      *Round // nil unless the step trained the model
	Checkpoint []byte // the state after Round
	BestRound  int
	Scores     []Scores
}

// Round is a height that trained the model.
type Round struct {
	Number    int      `cbor:"1,keyasint"`
	Height    uint64   `cbor:"2,keyasint"`
	Roster    []string `cbor:"3,keyasint"`
	StateHash [32]byte `cbor:"4,keyasint"`
	TrainLoss float64  `cbor:"5,keyasint"`
}

// Scores is the federation's summed evaluation of the state after one round.
// The sums are kept, not the figures, so that any metric can be had later.
type Scores struct {
	Round       int         `cbor:"1,keyasint"`
	Test        bool        `cbor:"2,keyasint"` // else on validation images
	Counts      []int64     `cbor:"3,keyasint"`
	Loss        int64       `cbor:"4,keyasint"`
	Explanation Explanation `cbor:"5,keyasint"`
}

// Explanation is the summed scores of the heat maps.
type Explanation struct {
	Count               int64 `cbor:"1,keyasint"`
	Deletion            int64 `cbor:"2,keyasint"`
	DeletionSquares     int64 `cbor:"3,keyasint"`
	Faithfulness        int64 `cbor:"4,keyasint"`
	FaithfulnessSquares int64 `cbor:"5,keyasint"`
}

func scoresKey(round int, test bool) []byte {
	if test {
		return key(keyTest, uint64(round))
	}
	return key(keyValidation, uint64(round))
}

func messageKey(height uint64, id [32]byte) []byte { return append(key(keyMessage, height), id[:]...) }

// Commit writes a change, and returns once it is on disk.
func (s *Store) Commit(c Change) error {
	err := s.db.Update(func(txn *badger.Txn) error {
		w := &writer{txn: txn}
		w.change(c)
		s.written += w.bytes
		return w.err
	})
	if err == nil && c.Step != nil {
		err = s.collect()
	}
	if err != nil {
		return fmt.Errorf("writing to the store: %w; check that the disk has room", err)
	}
	return nil
}

// writer remembers the errors of a transaction's many small writes.
type writer struct {
	txn   *badger.Txn
	bytes int64
	err   error
}

func (w *writer) check(err error) { w.err = errors.Join(w.err, err) }

func (w *writer) set(key, value []byte) {
	w.bytes += int64(len(value))
	w.check(w.txn.Set(key, value))
}

func (w *writer) setEncoded(key []byte, value any) {
	encoded, err := cbor.Marshal(value)
	w.check(err)
	w.set(key, encoded)
}

func (w *writer) change(c Change) {
	for _, m := range c.Messages {
		w.set(messageKey(m.Height, m.ID), m.Bytes)
	}
	slot, err := residualSlot(w.txn)
	w.check(err)
	if c.Pending != nil {
		encoded, err := binary.Append(nil, binary.LittleEndian, c.Pending)
		w.check(err)
		w.set(key(keyResidual, 1-slot), encoded)
	}
	if c.Step == nil {
		return
	}
	if c.Step.TakePending {
		slot = 1 - slot
		w.set([]byte{keySlot}, []byte{byte(slot)})
	}
	w.check(w.txn.Delete(key(keyResidual, 1-slot)))
	w.step(c.Step)
}

func residualSlot(txn *badger.Txn) (uint64, error) {
	slot, err := get(txn, []byte{keySlot})
	if len(slot) == 0 {
		return 0, err
	}
	return uint64(slot[0]), err
}

func (w *writer) step(s *Step) {
	w.set(key(keyRecord, s.Height), s.Record)
	w.set(key(keyCertificate, s.Height), s.Certificate)
	w.set([]byte{keyHead}, slices.Concat(binary.BigEndian.AppendUint64(nil, s.Height+1), s.Head))
	for _, scores := range s.Scores {
		w.setEncoded(scoresKey(scores.Round, scores.Test), scores)
	}
	// The offers of the next cohort are among this height's messages.
	w.prune(keyMessage, func(height uint64) bool { return height < min(s.KeepMessagesFrom, s.Height) })
	if s.Round != nil {
		number := uint64(s.Round.Number)
		w.setEncoded(key(keyRound, number), s.Round)
		w.set(key(keyCheckpoint, number), s.Checkpoint)
		w.prune(keyCheckpoint, func(round uint64) bool { return round+recentCheckpoints <= number && int(round) != s.BestRound })
	}
}

// prune leaves a long backlog to later steps, so as not to outgrow a transaction.
func (w *writer) prune(letter byte, old func(number uint64) bool) {
	const most = 2000
	doomed := slices.DeleteFunc(keys(w.txn, []byte{letter}), func(key []byte) bool { return !old(numberIn(key)) })
	for _, key := range doomed[:min(most, len(doomed))] {
		w.check(w.txn.Delete(key))
	}
}
