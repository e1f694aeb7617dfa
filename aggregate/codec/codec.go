// Package codec turns a site's update into integers that can be summed under
// masks, and a sum of them into the next shared model.
//
// If each site sent its own top-k, the indices would show, and a value that one
// site alone chose would stand bare in the sum. So all sites send the same
// blocks, which they chose by a secret ballot in the round before. What a site
// has learned and not yet sent waits in its residual. The other kinds of codec
// need no ballot: what travels follows from the last sum, or from a public seed.
//
// Decode must give the same bits on every CPU. It uses only +, −, ×, ÷ and √,
// and rounds every product explicitly, because Go may fuse a multiply and an add.
package codec

import (
	"errors"
	"math/bits"
	"slices"

	"consilium/model/floats"
)

// MaxSites is the largest cohort that the lanes are laid out for.
const MaxSites = 1000

// The width and the range of each fixed kind of lane. Wide lanes stop at 52
// bits so that every count is exact as a float64.
const (
	wholeBits, wholeSpan = 32, 16
	wideBits             = 52
	statisticSpan        = 1 << 20
	energySpan           = 2 // of a band, over the quota
	minValueBits         = 6
)

// So much of the residual outlives a round, as it is added after training or before. What was
// learned on an old model is worth less, and sent late in full it overshoots.
const keptAfter, keptBefore = 0.9, 0.8

// ErrNotFinite is returned for an update that holds a NaN or an infinity.
var ErrNotFinite = errors.New("the update is not finite")

// Tensor is one stretch of the flat state. A statistic is averaged, not stepped.
type Tensor struct {
	Len       int
	Statistic bool
	Frozen    bool // it never changes, and does not travel
	// Shape is [outputs, taps…, inputs] for weights. With none, the tensor is a plain list.
	Shape []int
}

// A Codec chooses what travels of a model's tensors. Error feedback and the weighting are Round's, and the same for all.
type Codec interface {
	// StartsStill reports whether a round with no plan only measures, and moves no weight.
	StartsStill() bool
	// resets reports whether a site trains on from its residual: error reset.
	// Where little travels, a site that went back to the shared model would learn the rest again each round, and overshoot.
	resets() bool
	// supports is the length of its plans.
	supports() int
	words(r *Round) int
	// encodeMeans begins the vector of the site at a place, with any values that travel as they are and not as a change.
	encodeMeans(r *Round, place int, words []uint64, trained []float32) []uint64
	// encode moves what travels from left to the rest of that vector.
	encode(r *Round, place int, words []uint64, left []float32) []uint64
	// decode moves next by the sum of so many sites' vectors, and returns the plan for the next round.
	decode(r *Round, sum []uint64, sites int, mean meanOf, next []float32, round uint64) Plan
}

// meanOf gives the roster's mean value for a count of summed lanes whose full range stands for ±span.
type meanOf func(l Lanes, span float64) func(count int64) float64

// Round is the layout of one round's vector.
type Round struct {
	codec   Codec
	plan    Plan
	weights []uint32
	total   uint64
	// Fine gives values two more bits, for a cohort in which the updates of small sites would round to zero.
	Fine bool
}

// NewRound lays out the vector for a plan and for a cohort with these weights,
// none of them zero.
func NewRound(c Codec, plan Plan, weights []uint32) *Round {
	if len(plan) != c.supports() {
		plan = make(Plan, c.supports())
	}
	r := &Round{codec: c, plan: plan, weights: weights}
	for _, w := range weights {
		r.total += uint64(w)
	}
	return r
}

func wholeLanes(count int) Lanes { return Lanes{Count: count, Bits: wholeBits} }
func wideLanes(count int) Lanes  { return Lanes{Count: count, Bits: wideBits} }

func (r *Round) valueBits() int {
	width := max(minValueBits, bits.Len(uint(len(r.weights)-1))+3)
	if r.Fine {
		width += 2
	}
	return width
}

func (r *Round) quantiser(place int, l Lanes, span float64) quantiser {
	return newQuantiser(l, span, uint64(r.weights[place]), r.total, len(r.weights))
}

// Words is the length of the vector.
func (r *Round) Words() int { return r.codec.words(r) }

// A Residual hands a site's residual to add, a stretch at a time and in order, so that it need not lie in memory.
// What it leaves out is zero, as all of a nil one is.
type Residual func(add func(stretch []float32)) error

func (residual Residual) addTo(values []float32, kept float32) error {
	if residual == nil {
		return nil
	}
	return residual(func(stretch []float32) {
		stretch = stretch[:min(len(stretch), len(values))]
		addScaled(values[:len(stretch)], kept, stretch)
		values = values[len(stretch):]
	})
}

// Start returns the weights that a site trains from, which must not be changed.
func (r *Round) Start(shared []float32, residual Residual) ([]float32, error) {
	if !r.codec.resets() {
		return shared, nil
	}
	start := slices.Clone(shared)
	if err := residual.addTo(start, keptBefore); err != nil {
		return nil, err
	}
	return floats.Share(start), nil
}

// Owe turns weights that were trained from Start into all that their site has yet to send: its update, and what is kept of its residual.
func (r *Round) Owe(shared, trained []float32, residual Residual) error {
	for i, start := range shared {
		trained[i] -= start
	}
	if r.codec.resets() {
		return nil
	}
	return residual.addTo(trained, keptAfter)
}

// Encode returns the vector of the site at this place in the cohort. It turns
// trained into the residual that the site takes if the vector is counted.
func (r *Round) Encode(place int, shared, trained []float32, residual Residual) ([]uint64, error) {
	words := r.codec.encodeMeans(r, place, make([]uint64, 0, r.Words()), trained)
	if err := r.Owe(shared, trained, residual); err != nil {
		return nil, err
	}
	left := trained
	if !floats.Finite(left) {
		return nil, ErrNotFinite
	}
	if words = r.codec.encode(r, place, words, left); !floats.Finite(left) { // a product overflowed
		return nil, ErrNotFinite
	}
	return words, nil
}

// Decode takes the sum of the vectors of the sites at the roster's places. It
// returns the shared model moved by their weighted mean update, and the plan
// for the round after the numbered one.
func (r *Round) Decode(sum []uint64, roster []int, shared []float32, round uint64) ([]float32, Plan) {
	var counted uint64
	for _, place := range roster {
		counted += uint64(r.weights[place])
	}
	// Sites weighted themselves against the whole cohort, not knowing who would be counted.
	mean := func(l Lanes, span float64) func(int64) float64 {
		unit := float64(float64(span/float64(l.Max())) * float64(float64(r.total)/float64(counted)))
		return func(count int64) float64 { return float64(float64(count) * unit) }
	}

	next := slices.Clone(shared)
	return next, r.codec.decode(r, sum, len(roster), mean, next, round)
}
