package node

import (
	"bytes"
	"encoding/hex"
	"errors"
	"image"
	"image/png"
	"os"
	"path/filepath"
	"slices"

	"github.com/fxamacker/cbor/v2"

	"consilium/aggregate"
	"consilium/model"
	"consilium/model/data"
	"consilium/xai"
)

const evidenceFormat = 1

// evidence is how one state did on this site's validation images, exactly. It never leaves the site,
// and lies in a file of its own so that no backup holds its pictures.
type evidence struct {
	Format     int           `cbor:"1,keyasint"`
	Validation model.Metrics `cbor:"2,keyasint"`
	Explained  xai.Scores    `cbor:"3,keyasint"`
	Probe      []probed      `cbor:"4,keyasint"`
}

type probed struct {
	Name    string  `cbor:"1,keyasint"`
	Label   int     `cbor:"2,keyasint"`
	Picture []byte  `cbor:"3,keyasint"` // a PNG, at the model's size
	Map     xai.Map `cbor:"4,keyasint"`
	Draft   string  `cbor:"5,keyasint,omitempty"`
}

// mostEvidence bounds the pictures that are kept of a large probe.
const mostEvidence = 64

func newEvidence(set *data.Set, validation model.Metrics, explained xai.Scores, maps []xai.Map) (*evidence, error) {
	e := &evidence{Format: evidenceFormat, Validation: validation, Explained: explained}
	for _, m := range maps[:min(len(maps), mostEvidence)] {
		picture, err := set.Picture(m.Image)
		if err != nil {
			return nil, err
		}
		e.Probe = append(e.Probe, probed{Name: set.Name(m.Image), Label: set.Label(m.Image), Picture: encodePNG(picture), Map: m})
	}
	return e, nil
}

func encodePNG(picture image.Image) []byte {
	var file bytes.Buffer
	_ = (&png.Encoder{CompressionLevel: png.BestSpeed}).Encode(&file, picture) // only an empty picture fails
	return file.Bytes()
}

func (h *home) evidencePath(state aggregate.Hash) string {
	return filepath.Join(h.dir, evidenceDir, hex.EncodeToString(state[:])+".cbor")
}

// keepEvidence also drops that of the checkpoints which are gone.
func (s *site) keepEvidence(state aggregate.Hash, e *evidence) error {
	kept, err := s.store.Checkpoints()
	if err := errors.Join(err, os.MkdirAll(s.path(evidenceDir), 0o700)); err != nil {
		return err
	}
	files, _ := os.ReadDir(s.path(evidenceDir)) // what cannot be listed goes next time
	for _, file := range files {
		path := filepath.Join(s.path(evidenceDir), file.Name())
		if !slices.ContainsFunc(kept, func(state [32]byte) bool { return s.evidencePath(state) == path }) {
			_ = os.Remove(path)
		}
	}
	encoded, err := cbor.Marshal(e)
	if err != nil {
		return err
	}
	return os.WriteFile(s.evidencePath(state), encoded, 0o600)
}

// evidenceOf is nil if the site did not score that state, or its file is gone, half written or of a later release.
func (h *home) evidenceOf(states ...aggregate.Hash) *evidence {
	for _, state := range states {
		var e evidence
		if file, err := os.ReadFile(h.evidencePath(state)); err == nil && cbor.Unmarshal(file, &e) == nil && e.Format == evidenceFormat {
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
			if own := s.evidenceOf(r.restored, r.state); own != nil && len(own.Validation.Classes) == len(h.founding.Classes) {
				return append([]string{}, notices(number, own, r.validation, h.founding.Classes)...)
			}
		}
	}
	return []string{}
}
