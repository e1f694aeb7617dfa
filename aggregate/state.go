package aggregate

import (
	"encoding/binary"
	"fmt"

	"consilium/aggregate/topk"
)

// State is what every site holds, bit for bit, after a round.
type State struct {
	Round   int
	Weights []float32
	Plan    topk.Plan
}

type storedState struct {
	Round   int       `cbor:"1,keyasint"`
	Weights []byte    `cbor:"2,keyasint"` // float32, little-endian
	Plan    topk.Plan `cbor:"3,keyasint"`
}

// Encode returns the state's one encoding, and the hash of that.
func (s State) Encode() ([]byte, Hash) {
	weights, _ := binary.Append(nil, binary.LittleEndian, s.Weights) // float32 has a fixed size
	encoded := encode(storedState{s.Round, weights, s.Plan})
	return encoded, stateHash(encoded)
}

func stateHash(encoded []byte) Hash { return labelledHash("consilium state 1", encoded) }

// DecodeState reverses Encode.
func DecodeState(encoded []byte) (State, error) {
	var stored storedState
	if err := storeDecoding.Unmarshal(encoded, &stored); err != nil {
		return State{}, fmt.Errorf("decoding a checkpoint: %w", err)
	}
	state := State{Round: stored.Round, Weights: make([]float32, len(stored.Weights)/4), Plan: stored.Plan}
	_, err := binary.Decode(stored.Weights, binary.LittleEndian, state.Weights)
	return state, err
}

// Stage is what a federation does at a height.
type Stage uint8

// The stages, in order.
const (
	Training  Stage = iota
	Scoring         // the closing round, which changes no weight
	Attesting       // a last record names the final state
	Done
)

// Progress is where a federation stands. It follows from the records and sums
// so far, and the next record attests it.
type Progress struct {
	Stage     Stage   `cbor:"1,keyasint"`
	Round     int     `cbor:"2,keyasint"` // rounds finished
	Voids     int     `cbor:"3,keyasint"` // void rounds since the last good one
	BestRound int     `cbor:"4,keyasint"` // zero until a trained state has been scored
	BestMerit float64 `cbor:"5,keyasint"`
}

// head is all that a member needs of the heights behind it.
type head struct {
	Height   uint64   `cbor:"1,keyasint"`
	Previous Hash     `cbor:"2,keyasint"`
	State    Hash     `cbor:"3,keyasint"`
	Progress Progress `cbor:"4,keyasint"`
	Cohort   []entry  `cbor:"5,keyasint"`
}

// context ties the pads to one record and one state.
func (h *head) context() Hash { return labelledHash("consilium context 1", h.Previous[:], h.State[:]) }
