package home

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"consilium/aggregate"
	"consilium/aggregate/codec"
	"consilium/model"
	"consilium/model/floats"
	"consilium/node/charter"
	"consilium/node/task/tasks"
	"consilium/store"
)

// A Site is a home with one study's store open. One process has a home at a time.
type Site struct {
	Home       *Home
	Federation aggregate.Hash
	Store      *store.Store
	Contacts   *Contacts
	Tensors    []codec.Tensor

	held  *holding
	users int // guarded by held.opening

	amended atomic.Pointer[amended]

	charging sync.Mutex
	cursor   Cursor
	closings closings // up to the cursor
}

// SetTensors tells the codec how the state is laid out.
func (s *Site) SetTensors(tensors []model.Tensor) {
	s.Tensors = nil
	for _, t := range tensors {
		s.Tensors = append(s.Tensors, codec.Tensor{Len: t.Len, Statistic: t.Statistic, Frozen: t.Frozen, Shape: t.Shape})
	}
}

// Head returns the stored head.
func (s *Site) Head() (head aggregate.Head, err error) {
	_, encoded, err := s.Store.Head()
	if err != nil {
		return head, err
	}
	if head, err = aggregate.DecodeHead(encoded); err != nil {
		return head, Damaged(err)
	}
	return head, nil
}

// Position returns the stored head, and the charter as its motions have amended it.
func (s *Site) Position() (head aggregate.Head, rules *charter.Charter, err error) {
	if head, err = s.Head(); err != nil {
		return head, nil, err
	}
	if rules, err = s.Rules(head); err != nil {
		return head, nil, fmt.Errorf("a motion has passed that this program cannot follow (%w); install the release that the other sites run", err)
	}
	return head, rules, nil
}

// amended is the charter after some motions.
type amended struct {
	motions []aggregate.Motion
	rules   charter.Charter
}

// Rules is the charter as a head's motions have amended it. Checking that takes milliseconds, so the last is remembered.
func (s *Site) Rules(head aggregate.Head) (*charter.Charter, error) {
	last := s.amended.Load()
	if last == nil || !slices.Equal(last.motions, head.Motions) {
		rules, err := tasks.Amend(s.Home.Founding, head.Motions...)
		if err != nil {
			return nil, err
		}
		last = &amended{head.Motions, *rules}
		s.amended.Store(last)
	}
	return new(last.rules), nil
}

// Damaged marks an error as damage to the store.
func Damaged(cause error) error { return fmt.Errorf("%w (%w)", store.ErrDamaged, cause) }

// Checkpoint returns nil for a state that is not held.
func (s *Site) Checkpoint(hash aggregate.Hash) ([]byte, error) {
	state, err := s.Store.Checkpoint(hash)
	if state != nil && aggregate.StateHash(state) != hash {
		return nil, missesHash(hash)
	}
	return state, err
}

func missesHash(hash aggregate.Hash) error {
	return Damaged(fmt.Errorf("checkpoint %.6x misses its hash", hash))
}

// Weights returns those of a checkpoint that the site holds. They are read-only.
func (s *Site) Weights(hash aggregate.Hash) ([]float32, error) {
	encoded, err := s.Checkpoint(hash)
	if err != nil {
		return nil, err
	}
	if encoded == nil {
		return nil, errors.New("this site does not hold that checkpoint; 'consilium checkpoints' lists those that it does")
	}
	state, err := aggregate.DecodeState(floats.Share(encoded)) // all the sites of a simulation may be here at once
	return state.Weights, err
}

// VerifyCheckpoint holds no state in memory, so a small machine can restore a large model's backup.
func (s *Site) VerifyCheckpoint(hash aggregate.Hash) (held bool, err error) {
	hasher := aggregate.StateHasher()
	if held, err = s.Store.CopyCheckpoint(hash, hasher); held && err == nil && aggregate.Hash(hasher.Sum(nil)) != hash {
		err = missesHash(hash)
	}
	return held, err
}

// Begin stores the first state. A site that lacks the weights for it has a head that names none.
func (s *Site) Begin(joining bool) error {
	_, encoded, err := s.Store.Head()
	if err != nil {
		return err
	}
	// A head that cannot be decoded is reported by whoever needs it.
	if head, err := aggregate.DecodeHead(encoded); encoded != nil && (err != nil || Begun(head)) {
		return nil //nolint:nilerr // as above
	}
	change := store.Change{Step: &store.Step{Head: aggregate.NewHead(s.Federation, aggregate.Hash{}).Encode(), Complete: joining}}
	if len(s.Home.MissingWeights()) == 0 {
		initial, err := s.Home.StartingModel()
		if err != nil {
			return err
		}
		state, hash := aggregate.State{Weights: initial.State()}.Encode()
		change.Checkpoint, change.Step.Head = &store.Checkpoint{Hash: hash, State: state}, aggregate.NewHead(s.Federation, hash).Encode()
	}
	if err := s.Home.beginMemory(joining); err != nil {
		return err
	}
	return s.Store.Commit(change)
}

// Begun reports whether a head names a state, which it does once the site has had the pretrained weights.
func Begun(head aggregate.Head) bool { return head.State != aggregate.Hash{} }
