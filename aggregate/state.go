package aggregate

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"hash"

	"consilium/aggregate/codec"
	"consilium/model/floats"
)

// State is what every site holds, bit for bit, after a round. Its arrays are read-only.
type State struct {
	Round    int
	Weights  []float32
	Plan     codec.Plan
	Velocity []float32 // FedAvgM's
}

type storedState struct {
	Round    int        `cbor:"1,keyasint"`
	Weights  []byte     `cbor:"2,keyasint"` // float32, little-endian
	Plan     codec.Plan `cbor:"3,keyasint"`
	Velocity []byte     `cbor:"4,keyasint,omitempty"`
	// Directions holds those of the plan's supports that have any, by their places, as Weights does.
	Directions map[int][]byte `cbor:"5,keyasint,omitempty"`
}

// Encode returns the state's one encoding, and the hash of that.
func (s State) Encode() ([]byte, Hash) {
	weights, velocity := floats.Bytes(s.Weights), floats.Bytes(s.Velocity)
	// A buffer left to grow would copy a large model several times over.
	room := len(weights) + len(velocity) + 64
	directions := map[int][]byte{}
	for place, support := range s.Plan {
		room += 64 + 5*len(support.Blocks) + 4*len(support.Directions)
		if len(support.Directions) > 0 {
			directions[place] = floats.Bytes(support.Directions)
		}
	}
	encoded := bytes.NewBuffer(make([]byte, 0, room))
	_ = encoding.MarshalToBuffer(storedState{s.Round, weights, s.Plan, velocity, directions}, encoded) // as in encode
	return encoded.Bytes(), StateHash(encoded.Bytes())
}

// StateHash is the hash of an encoded state.
func StateHash(encoded []byte) Hash { return labelledHash(stateLabel, encoded) }

const stateLabel = "consilium state 1"

// StateHasher sums to the StateHash of what is written to it.
func StateHasher() hash.Hash {
	h := sha256.New()
	h.Write([]byte(stateLabel))
	return h
}

// DecodeState reverses Encode.
func DecodeState(encoded []byte) (State, error) {
	var stored storedState
	if err := storeDecoding.Unmarshal(encoded, &stored); err != nil {
		return State{}, fmt.Errorf("decoding a checkpoint: %w", err)
	}
	for place := range stored.Plan {
		stored.Plan[place].Directions = floats.From(stored.Directions[place])
	}
	return State{stored.Round, floats.Share(floats.From(stored.Weights)), stored.Plan, floats.Share(floats.From(stored.Velocity))}, nil
}

// Stage is what a federation does at a height.
type Stage uint8

// The stages, in order.
const (
	Training  Stage = iota
	Closing         // the closing steps, which change no weight
	Attesting       // a last record names the final state
	Done
)

// stageAfter is the stage that follows a round.
func stageAfter(round, rounds int) Stage {
	if round >= rounds {
		return Closing
	}
	return Training
}

// Attested is where a federation stands at the start of a height. It follows
// from the records and sums so far, and that height's record names it.
type Attested struct {
	State         Hash    `cbor:"1,keyasint"`
	Scores        Hash    `cbor:"2,keyasint"` // of the summed scores of the height before; zero if it had none
	Stage         Stage   `cbor:"3,keyasint"`
	Paused        bool    `cbor:"4,keyasint"`
	Round         int     `cbor:"5,keyasint"` // rounds finished
	Voids         int     `cbor:"6,keyasint"` // void rounds since the last good one
	BestRound     int     `cbor:"7,keyasint"` // zero until a trained state has been scored
	BestState     Hash    `cbor:"8,keyasint"`
	BestObjective float64 `cbor:"9,keyasint"`
	Plateau
	// Participations counts, by name, the training cohorts that each site which has offered has stood in.
	// It is kept only under a budget, and not even a rollback lowers it.
	Participations map[string]int `cbor:"12,keyasint,omitempty"`

	// The trust gate's part. Its pause is apart from a motion's, since a rollback past a height that some
	// could not apply keeps Paused, and so that may follow from no sum.
	GateState GateState `cbor:"13,keyasint,omitzero"`
	Alerts    []Alert   `cbor:"14,keyasint,omitempty"` // of the height before
	Halted    bool      `cbor:"15,keyasint,omitempty"`
	Undone    bool      `cbor:"16,keyasint,omitempty"` // it has dropped an update at some time

	// Summed names the sites and cases of the exact sum that has been read. Not even a rollback clears it.
	Summed Hash `cbor:"19,keyasint,omitzero"`
	// Step is the closing step that is due, and zero in the other stages.
	Step int `cbor:"20,keyasint,omitempty"`
	// Publishing says that the step is the one past the last, and Publishers are those of the test's sum that may then speak.
	Publishing bool     `cbor:"21,keyasint,omitempty"`
	Publishers []string `cbor:"22,keyasint,omitempty"`
}

// Resting reports whether a motion or the gate has paused the run.
func (a Attested) Resting() bool { return a.Paused || a.Halted }

// Head is all that a member needs of the heights behind it.
type Head struct {
	Height   uint64 `cbor:"1,keyasint"`
	Attested `cbor:"2,keyasint"`
	Motions  []Motion `cbor:"3,keyasint"` // all that have passed
	// Unapplied is set when the height before was decided but could not be applied.
	// Attested is then out of date, and only a rollback can follow.
	Unapplied bool    `cbor:"4,keyasint"`
	Previous  Hash    `cbor:"5,keyasint"`
	Cohort    []entry `cbor:"6,keyasint"`
	// Findings are the newest among the scores of the closing steps before Step.
	Findings []byte `cbor:"7,keyasint,omitempty"`
}

// NewHead is the head of a federation that has no record yet.
func NewHead(federation, initialState Hash) Head {
	return Head{Previous: federation, Attested: Attested{State: initialState}}
}

// Encode returns the head as it is stored.
func (h Head) Encode() []byte { return encode(h) }

// DecodeHead reverses Encode.
func DecodeHead(encoded []byte) (h Head, err error) {
	if err := storeDecoding.Unmarshal(encoded, &h); err != nil {
		return h, fmt.Errorf("decoding the head of the chain: %w", err)
	}
	return h, nil
}

// liveCohort is empty for a head of protocol 1, whose offers lapse. The height after an upgrade only gathers new ones.
func (h Head) liveCohort() []entry {
	if h.Summed == (Hash{}) {
		return nil
	}
	return h.Cohort
}

// context ties the pads to one record and one state.
func (h Head) context() Hash { return labelledHash("consilium context 1", h.Previous[:], h.State[:]) }

func scoresHash(encoded []byte) Hash {
	if len(encoded) == 0 {
		return Hash{}
	}
	return labelledHash("consilium scores 1", encoded)
}
