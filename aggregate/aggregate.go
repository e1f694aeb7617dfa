// Package aggregate is one member's part in the rounds: offer, contribute,
// agree, reveal, apply.
//
// A Machine does no I/O, reads no clock and starts no goroutine. Its owner feeds
// it messages and results, calls Advance, stores what the Effects say to store,
// and only then sends what they say to send.
package aggregate

import (
	"crypto/ecdh"
	"crypto/ed25519"
	"time"

	"consilium/aggregate/codec"
)

// Member is a site's name and long-term public keys.
type Member struct {
	Name    string `cbor:"1,keyasint"`
	Signing Key    `cbor:"2,keyasint"` // Ed25519
	Sealing Key    `cbor:"3,keyasint"` // X25519
}

// Config is the rules after the motions that have passed. It is the same at
// every member, down to Objective.
type Config struct {
	Federation   Hash
	Members      []Member
	Rounds       int // zero if nothing trains, whatever motions may pass
	MinSites     int
	Density      float64
	Codec        codec.Kind
	Seed         uint64
	RoundTimeout time.Duration
	DropoutAfter time.Duration
	Tensors      []codec.Tensor
	// Participation is the share of the sites that train in a round; zero means all.
	Participation float64
	// Sliced has contributions summed on the way, a slice by each site, so that none takes them all.
	Sliced bool
	// MaxParticipations is the most training cohorts that a member may stand in; zero means any number.
	MaxParticipations int
	// Patience is how many rounds with no better validation score end the run; zero means never.
	Patience int
	Plateau  bool    // the learning rate follows Plateau.Cuts
	Momentum float64 // FedAvgM's
	Drift    bool    // steps give SCAFFOLD's
	// Counts and Sums are the lengths of the two parts of Scores.
	Counts, Sums int
	// Objective ranks checkpoints by their summed validation scores. It must give
	// the same bits on every CPU.
	Objective func(Scores) float64
	// Cases is how many held-out cases some scores cover: for a sum, no more than for its parts together.
	Cases func(Scores) int64
	// Consistent reports whether so many honest sites could have given a sum.
	Consistent func(sum Scores, sites int) bool
	// Closing is the steps after the last round: at least one.
	Closing []ClosingStep
	// MaxStatement bounds the bytes that a site may publish after those. With zero, no height publishes.
	MaxStatement int

	Trust Trust

	scheme scheme // nil outside tests
}

// Identity is what is particular to one site. A site that is no member follows
// the rounds without a vote, as a newcomer does until it is admitted.
type Identity struct {
	Signing   ed25519.PrivateKey
	Sealing   *ecdh.PrivateKey
	Weight    uint32   // the training-set size; a member with none only votes
	Addresses []string // told to the other members: the first MaxAddresses
	HeldOut   HeldOut  // see SetHeldOut
}

// Scores is one evaluation of a model, as integers that add across sites.
type Scores struct {
	Counts []int64 `cbor:"1,keyasint"` // the total of each fits 32 bits
	Sums   []int64 `cbor:"2,keyasint"`
	// Sites names those whose cases a sum covers.
	Sites  []string `cbor:"3,keyasint,omitempty" toml:"-"`
	Noised bool     `cbor:"4,keyasint,omitempty" toml:"-"` // a sum is not exact
	// Findings stand for the sum of a step that fits.
	Findings []byte `cbor:"5,keyasint,omitempty" toml:"-"`
	// Statements stand for the sum of the height that publishes.
	Statements []Statement `cbor:"6,keyasint,omitempty" toml:"-"`
}

// Work asks the owner to score the shared model and train it, or for its part
// of a closing step. The owner answers with Contribute, Publish or Abstain.
type Work struct {
	Height uint64
	Attested
	Disclosure
	Weights  []float32 // read-only
	Start    []float32 // what to train from, in a round; read-only too
	Findings []byte    // of the closing steps so far
	// Closes is when the others stop waiting for this site, by its own clock.
	Closes time.Time
	// Repeat says that a sum over this state may have been read before. Were the
	// sites to train just as they did then, two rosters would differ by one site's update.
	Repeat bool
	// Paired asks for one more evaluation at the end: the best checkpoint's, on validation.
	Paired bool
	// MayPublish says that a statement from this site would give no other's result away.
	MayPublish bool
}

// Reason is why a site sits out a round.
type Reason uint8

// The reasons.
const (
	Restarted Reason = iota + 1
	NotFinite
	Failed
	DataChanged
)

func (r Reason) String() string {
	switch r {
	case Restarted:
		return "it restarted and lost this round's secrets"
	case NotFinite:
		return "its loss or its update was not finite"
	case DataChanged:
		return "its held-out images changed after it had offered"
	default:
		return "its training failed"
	}
}

// Message is a signed message, known by its hash.
type Message struct {
	Height uint64
	ID     Hash
	Bytes  []byte
	// Discloses is "offer", "contribution" or "statement" for the messages that depend on a site's data.
	Discloses string
	// Apart is the size of a contribution's vector, if that travels in direct messages.
	Apart int
}

// DirectMessage is a message for one member. It is neither stored nor repaired.
type DirectMessage struct {
	To     Key
	Height uint64
	Bytes  []byte

	delivery delivery
}

// Effects is what the owner must do. Keep, Pending and Step go to disk in one
// transaction, before anything is sent.
type Effects struct {
	Keep    []Message // newly accepted, this member's own included
	Pending []float32 // the residual that would follow the contribution in Keep
	Step    *Step

	Direct []DirectMessage // before Send, so that a contribution does not overtake its pieces
	Send   []Message
	Status []byte // a heartbeat, neither stored nor repaired
	Work   *Work
	// Needs is the checkpoint that a rollback, by a motion or by the gate, waits for; see Supply.
	Needs *Hash
	Wake  time.Time // when to call Advance again at the latest
}

// Step is one height, decided and applied. After a step with a motion the rules
// have changed, and the owner must make a new Machine from what it stored.
type Step struct {
	Link          Link
	Before, After Head
	Motion        *Motion
	State         []byte // the encoded new state, if there is one

	TakePending   bool // the pending residual becomes the residual; else it is dropped
	ClearResidual bool
	// Drift is the mean update less this site's, if the rules ask for it and this site was counted.
	Drift []float32

	Abstained map[string]Reason // by name
	Void      string            // why a round changed nothing
	// BadAggregators names the members that signed a sum which this site found wrong by adding up the pieces.
	BadAggregators []string
	// Withholders names the members that were left out of the roster for keeping a piece back.
	Withholders []string
}

// Saved is what a site stored.
type Saved struct {
	Head  Head
	State []byte
	// Residual reads the one that is stored at the time of the call.
	Residual codec.Residual
	// Pending says that a pending residual is stored too.
	Pending bool
	// Messages is all that were kept for the heights from one before the head's on.
	Messages [][]byte
	// Signed is what this site's admin has signed since the last motion passed.
	Signed []Motion
	// Incomplete says that the store was lost or restored from a backup, so this
	// member may have sent votes that it no longer holds.
	Incomplete bool
}
