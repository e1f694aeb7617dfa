package aggregate

import (
	"encoding/hex"
	"math"
	"reflect"
	"slices"
	"testing"

	"consilium/aggregate/codec"
)

func newCodecWorld(t *testing.T, kind codec.Kind, rounds int) *world {
	w := newWorld(t, 5, rounds)
	w.config.Codec = kind
	w.config.Tensors = []codec.Tensor{{Len: 1500}, {Len: 7}, {Len: 3, Statistic: true}, {Len: 4608, Shape: []int{32, 3, 3, 16}}}
	return w
}

// A change to what a sum means splits a federation that runs two releases: make it a new kind of codec.
func TestFinalStateIsPinnedForEachCodec(t *testing.T) {
	for kind, want := range map[codec.Kind]string{
		codec.LowRank: "fc4047c37a49baf8c9f721cf16fe2e47fdbb43850261ee54a9f793e360d27847",
		codec.Random:  "261b9f8bd8f5bd539cf17b78e47f43eef31acd2597b88d67d9f4b7ae7164029f",
	} {
		w := newCodecWorld(t, kind, 6)
		w.runUntil(done)
		if got := hex.EncodeToString(w.sites[0].disk.head.State[:]); got != want {
			t.Errorf("%v ends in state %s, want %s", kind, got, want)
		}
	}
}

func TestASiteDropsAResidualThatItCannotTrainFrom(t *testing.T) {
	w := newCodecWorld(t, codec.LowRank, 4)
	w.train = func(s *site, work *Work) ([]float32, Scores) {
		trained, scores := countSelf(s, work)
		if s.number == 1 && work.Stage == Training {
			if work.Round == 0 {
				trained[0] = 1e30
			} else if work.Start[0] > 1e20 {
				trained[0] = float32(math.NaN())
			}
		}
		return trained, scores
	}
	w.runUntil(done)
	for height, want := range map[int]int{1: 5, 2: 4, 3: 5} {
		if got := w.sites[0].chain().Entries[height].Roster; len(got) != want {
			t.Errorf("height %d counts %v, want %d sites", height, got, want)
		}
	}
}

// The world checks at every step that all sites reach one state.
func TestLowRankGoesOnThroughARestartAndARollback(t *testing.T) {
	w := newCodecWorld(t, codec.LowRank, 9)
	w.config.Participation, w.config.Momentum, w.config.Drift = 0.6, 0.5, true
	s := w.sites[0]
	w.runUntil(atHeight(4))
	hash, state := s.disk.head.State, s.state()
	s.crash(tick)
	w.runUntil(atHeight(6))
	w.carry(Motion{Kind: Rollback, Number: state.Round, State: hash, Pause: true}, 0, 1, 2, 3)
	if got := s.state(); len(state.Plan[3].Directions) == 0 || len(got.Plan) > 0 || !slices.Equal(got.Weights, state.Weights) {
		t.Fatalf("the rollback kept %d supports, or other weights", len(got.Plan))
	}
	w.carry(Motion{Kind: Resume}, 0, 1, 2, 3)
	w.runUntil(done)
	if got := s.state(); got.Round != 9 || slices.Equal(got.Weights[1510:], state.Weights[1510:]) {
		t.Errorf("it ended at round %d, or the matrix has not moved since", got.Round)
	}
}

func TestAStateKeepsItsDirections(t *testing.T) {
	state := State{Round: 2, Weights: []float32{1, 2}, Plan: codec.Plan{
		{Scales: [4]float32{0.5}, Blocks: []uint32{}},
		{Scales: [4]float32{1, 2}, Blocks: []uint32{}, Directions: []float32{0.6, 0.8, -1}},
	}}
	encoded, hash := state.Encode()
	if got, err := DecodeState(encoded); err != nil || !reflect.DeepEqual(got, state) {
		t.Errorf("it came back as %v, with %v", got, err)
	}
	state.Plan[1].Directions[2] = 1
	if _, other := state.Encode(); other == hash {
		t.Error("the hash does not cover them")
	}
}
