package home

import (
	"encoding/hex"
	"errors"
	"os"
	"path/filepath"
	"slices"

	"github.com/fxamacker/cbor/v2"

	"consilium/aggregate"
	"consilium/node/task/score"
)

// Each local evaluation lies in a file of its own, so that no backup holds its pictures.
const localFormat = 1

func (h *Home) localEvaluationPath(state aggregate.Hash) string {
	return filepath.Join(h.Path(LocalEvaluationsDir), hex.EncodeToString(state[:])+".cbor")
}

// KeepLocalEvaluation also drops that of the checkpoints which are gone.
func (s *Site) KeepLocalEvaluation(state aggregate.Hash, e *score.Local) error {
	kept, err := s.Store.Checkpoints()
	if err := errors.Join(err, os.MkdirAll(s.Home.Path(LocalEvaluationsDir), 0o700)); err != nil {
		return err
	}
	files, _ := os.ReadDir(s.Home.Path(LocalEvaluationsDir)) // what cannot be listed goes next time
	for _, file := range files {
		path := filepath.Join(s.Home.Path(LocalEvaluationsDir), file.Name())
		if !slices.ContainsFunc(kept, func(state [32]byte) bool { return s.Home.localEvaluationPath(state) == path }) {
			_ = os.Remove(path)
		}
	}
	e.Format = localFormat
	encoded, err := cbor.Marshal(e)
	if err != nil {
		return err
	}
	return os.WriteFile(s.Home.localEvaluationPath(state), encoded, 0o600)
}

// LocalEvaluationOf is nil if the site did not score that state, or its file is gone, half written or of a later release.
func (h *Home) LocalEvaluationOf(states ...aggregate.Hash) *score.Local {
	for _, state := range states {
		var e score.Local
		if file, err := os.ReadFile(h.localEvaluationPath(state)); err == nil && cbor.Unmarshal(file, &e) == nil && e.Format == localFormat {
			return &e
		}
	}
	return nil
}
