package store

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"github.com/dgraph-io/badger/v4"
	"github.com/fxamacker/cbor/v2"

	"consilium/model/floats"
)

const (
	// recentCheckpoints is how many of the newest checkpoints are kept, beside the pinned ones.
	recentCheckpoints = 8
	// These keep a long run of writes, and one of deletions, within Badger's cap on a transaction: 15% of its table in memory.
	maxKeys, maxDeletions = 400, 2000
)

// Change is what reaches the disk together.
type Change struct {
	Messages    []Message
	Disclosures []Disclosure
	Checkpoint  *Checkpoint
	// Pending is the residual that this site takes if its contribution is counted.
	Pending []float32
	// Signed replaces the list of motions that this site's admin has signed.
	Signed []byte
	Step   *Step
}

// Message is a signed message, known by its hash.
type Message struct {
	Height uint64
	ID     [32]byte
	Bytes  []byte
}

// Disclosure notes that a message which depends on the site's data was sent.
type Disclosure struct {
	Time   time.Time `cbor:"1,keyasint"`
	Height uint64    `cbor:"2,keyasint"`
	ID     [32]byte  `cbor:"3,keyasint"`
	Round  int       `cbor:"4,keyasint"`
	Kind   string    `cbor:"5,keyasint"`
	Bytes  int       `cbor:"6,keyasint"`
	To     []string  `cbor:"7,keyasint"`
}

// Checkpoint is an encoded state, known by its hash.
type Checkpoint struct {
	Hash  [32]byte
	State []byte
}

// Link is what is kept for ever of a height: its record and certificate, and
// the federation's summed metrics and explanation scores.
type Link struct {
	Record      []byte `cbor:"1,keyasint"`
	Certificate []byte `cbor:"2,keyasint"`
	Scores      []byte `cbor:"3,keyasint"`
}

// Step moves the store to a new height.
type Step struct {
	Height uint64
	Head   []byte
	Links  []Link // of the heights just below Height

	TakePending      bool // else the pending residual is dropped
	ClearResidual    bool
	Complete         bool // the store holds all that this site has sent at Height and above
	KeepMessagesFrom uint64
	Pinned           [][32]byte // checkpoints to keep whatever their age
}

func hashKey(letter byte, height uint64, hash [32]byte) []byte {
	return append(key(letter, height), hash[:]...)
}

func checkpointKey(hash [32]byte) []byte { return append([]byte{keyCheckpoint}, hash[:]...) }

// Commit writes a change, and returns once it is on disk.
func (s *Store) Commit(c Change) error {
	if c.Step != nil && len(c.Step.Links) > maxKeys {
		// Links above the head mean nothing, so a long catch-up may write them ahead.
		step := *c.Step
		c.Step = &step
		for ; len(step.Links) > maxKeys; step.Links = step.Links[maxKeys:] {
			if err := s.write(func(w *writer) { w.links(step.Height-uint64(len(step.Links)), step.Links[:maxKeys]) }); err != nil {
				return err
			}
		}
	}
	if err := s.write(func(w *writer) { w.change(c) }); err != nil || c.Step == nil {
		return err
	}
	if err := s.collect(); err != nil {
		return fmt.Errorf("collecting garbage in %s: %w", s.dir, Explain(err))
	}
	return nil
}

// write returns once the transaction and the witness are on disk.
func (s *Store) write(fill func(*writer)) error {
	if err := cmp.Or(s.refusal, s.log.failedSync()); err != nil {
		return err
	}
	w := &writer{store: s, txn: s.db.NewTransaction(true)}
	defer w.txn.Discard()
	fill(w)
	w.set([]byte{keyCommits}, encodeCount(s.commits+1))
	if _, err := room(s.dir, w.logged+s.spare); cmp.Or(w.err, err) != nil {
		for _, path := range w.blobs {
			_ = os.Remove(path) // or else the next collection does
		}
		return cmp.Or(w.err, err)
	}
	s.commits++
	err := cmp.Or(w.txn.Commit(), s.log.failedSync())
	if err == nil {
		err = s.tellWitness()
	}
	if err != nil {
		return fmt.Errorf("writing to %s: %w", s.dir, Explain(err))
	}
	return nil
}

// writer remembers the first error of a transaction's many small writes.
type writer struct {
	store  *Store
	txn    *badger.Txn
	logged int64    // bytes for Badger's logs
	blobs  []string // their paths
	err    error
}

func (w *writer) check(err error) { w.err = cmp.Or(w.err, err) }

func (w *writer) set(key, value []byte) { w.setFrom(key, bytes.NewReader(value), int64(len(value))) }

// setFrom takes the next size bytes of r as the value.
func (w *writer) setFrom(key []byte, r io.Reader, size int64) {
	if w.err != nil {
		return
	}
	entry := badger.NewEntry(key, nil)
	if size < leastBlob {
		entry.Value = make([]byte, size)
		_, w.err = io.ReadFull(r, entry.Value)
	} else {
		var path string
		entry.Value, path, w.err = w.store.writeBlob(r, size)
		entry.UserMeta, w.blobs = isBlob, append(w.blobs, path)
	}
	w.store.written += size
	w.logged += int64(len(entry.Value))
	w.check(w.txn.SetEntry(entry))
}

func (w *writer) setEncoded(key []byte, value any) {
	encoded, err := cbor.Marshal(value)
	w.check(err)
	w.set(key, encoded)
}

func (w *writer) delete(key []byte) { w.check(w.txn.Delete(key)) }

func (w *writer) change(c Change) {
	for _, m := range c.Messages {
		w.set(hashKey(keyMessage, m.Height, m.ID), m.Bytes)
	}
	for _, d := range c.Disclosures {
		w.setEncoded(hashKey(keyDisclosure, d.Height, d.ID), d)
	}
	if c.Signed != nil {
		w.set([]byte{keySigned}, c.Signed)
	}
	if c.Checkpoint != nil || c.Step != nil {
		w.checkpoints(c.Checkpoint, c.Step)
	}
	if c.Pending != nil || c.Step != nil {
		w.residuals(c.Pending, c.Step)
	}
	if c.Step != nil {
		w.step(c.Step)
	}
}

func (w *writer) checkpoints(added *Checkpoint, step *Step) {
	held, err := w.store.checkpointHashes(w.txn)
	w.check(err)
	if added != nil {
		w.set(checkpointKey(added.Hash), added.State)
		held = append(slices.DeleteFunc(held, func(hash [32]byte) bool { return hash == added.Hash }), added.Hash)
	}
	var kept []byte
	for i, hash := range held {
		if step == nil || i >= len(held)-recentCheckpoints || slices.Contains(step.Pinned, hash) {
			kept = append(kept, hash[:]...)
		} else {
			w.delete(checkpointKey(hash))
		}
	}
	if kept != nil {
		w.set([]byte{keyCheckpoints}, kept)
	}
}

// residuals swaps two slots, so that taking the pending residual copies nothing.
func (w *writer) residuals(pending []float32, step *Step) {
	slot, err := w.store.residualSlot(w.txn)
	w.check(err)
	if pending != nil {
		w.set(key(keyResidual, 1-slot), floats.Bytes(pending))
	}
	if step == nil {
		return
	}
	if step.TakePending {
		slot = 1 - slot
		w.set([]byte{keySlot}, []byte{byte(slot)})
	}
	w.delete(key(keyResidual, 1-slot))
	if step.ClearResidual {
		w.delete(key(keyResidual, slot))
	}
}

func (w *writer) links(first uint64, links []Link) {
	for i, link := range links {
		w.setEncoded(key(keyLink, first+uint64(i)), link)
	}
}

func (w *writer) step(s *Step) {
	w.links(s.Height-uint64(len(s.Links)), s.Links)
	w.set([]byte{keyHead}, slices.Concat(binary.BigEndian.AppendUint64(nil, s.Height), s.Head))
	if s.Complete {
		w.set([]byte{keyComplete}, []byte{1})
		w.delete([]byte{keyLost})
	}
	// The offers of the cohort are among the messages of the height before.
	old := slices.DeleteFunc(keys(w.txn, []byte{keyMessage}), func(key []byte) bool {
		return numberIn(key) >= s.KeepMessagesFrom || numberIn(key)+1 >= s.Height
	})
	for _, key := range old[:min(maxDeletions, len(old))] {
		w.delete(key)
	}
}
