package node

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

func (h *home) localEvaluationPath(state aggregate.Hash) string {
	return filepath.Join(h.dir, evidenceDir, hex.EncodeToString(state[:])+".cbor")
}

// keepLocalEvaluation also drops that of the checkpoints which are gone.
func (s *site) keepLocalEvaluation(state aggregate.Hash, e *score.Local) error {
	kept, err := s.store.Checkpoints()
	if err := errors.Join(err, os.MkdirAll(s.path(evidenceDir), 0o700)); err != nil {
		return err
	}
	files, _ := os.ReadDir(s.path(evidenceDir)) // what cannot be listed goes next time
	for _, file := range files {
		path := filepath.Join(s.path(evidenceDir), file.Name())
		if !slices.ContainsFunc(kept, func(state [32]byte) bool { return s.localEvaluationPath(state) == path }) {
			_ = os.Remove(path)
		}
	}
	e.Format = localFormat
	encoded, err := cbor.Marshal(e)
	if err != nil {
		return err
	}
	return os.WriteFile(s.localEvaluationPath(state), encoded, 0o600)
}

// localEvaluationOf is nil if the site did not score that state, or its file is gone, half written or of a later release.
func (h *home) localEvaluationOf(states ...aggregate.Hash) *score.Local {
	for _, state := range states {
		var e score.Local
		if file, err := os.ReadFile(h.localEvaluationPath(state)); err == nil && cbor.Unmarshal(file, &e) == nil && e.Format == localFormat {
			return &e
		}
	}
	return nil
}

// notices are those of the newest round that both this site and the federation have scored.
func (s *site) notices(h *history) []string {
	const lookBack = 8 // as far as checkpoints go
	for number := len(h.rounds) - 1; number >= max(1, len(h.rounds)-lookBack); number-- {
		if r := h.rounds[number]; r.validation != nil {
			if own := s.localEvaluationOf(r.restored, r.state); own != nil && len(own.Validation.Classes) == len(h.founding.Classes) {
				return append([]string{}, notices(number, own, r.validation, h.founding.Classes)...)
			}
		}
	}
	return []string{}
}
