// Package topk turns a site's update into integers that can be summed under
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
package topk

import (
	"errors"
	"math"
	"math/bits"
	"math/rand/v2"
	"slices"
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

// residualKept is how much of the residual outlives a round. What was learned
// on an old model is worth less, and sent late in full it overshoots.
const residualKept = 0.9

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

// Codec sorts a model's tensors by the way in which they travel.
type Codec struct {
	statistics, whole []part
	large             []largePart
	longest           int          // of the large
	scaled            []scaledPart // in place of all those, where there are no ballots
	seed              uint64
}

// NewCodec sends the given share of the large tensors' blocks each round. At
// density 1 every tensor travels whole. The public seed breaks ties in a tally.
func NewCodec(tensors []Tensor, density float64, seed uint64) *Codec {
	c := &Codec{seed: seed}
	offset := 0
	for _, t := range tensors {
		p := part{offset, t.Len}
		offset += t.Len
		switch {
		case t.Frozen:
		case t.Statistic:
			c.statistics = append(c.statistics, p)
		case t.Len <= wholeUpTo || density >= 1:
			c.whole = append(c.whole, p)
		default:
			shape := t.Shape
			if len(shape) == 0 {
				shape = []int{t.Len}
			}
			c.large = append(c.large, largePart{part: p, basis: basisOf(shape)})
			c.longest = max(c.longest, t.Len)
		}
	}
	shareOut(c.large, density)
	return c
}

// Round is the layout of one round's vector.
type Round struct {
	codec   *Codec
	plan    Plan
	weights []uint32
	total   uint64
	// Fine gives values two more bits, for a cohort in which the updates of small sites would round to zero.
	Fine bool
}

// Round lays out the vector for a plan and for a cohort with these weights,
// none of them zero.
func (c *Codec) Round(plan Plan, weights []uint32) *Round {
	if supports := len(c.large) + len(c.scaled); len(plan) != supports {
		plan = make(Plan, supports)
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

func (r *Round) valueLanes(s Support) Lanes {
	return Lanes{Count: len(s.Blocks) * blockLen, Bits: r.valueBits()}
}

func (r *Round) quantiser(place int, l Lanes, span float64) quantiser {
	return newQuantiser(l, span, uint64(r.weights[place]), r.total, len(r.weights))
}

// ballotLanes is empty for a tensor whose every block travels.
func (r *Round) ballotLanes(p largePart) Lanes {
	l := Lanes{Bits: bits.Len(uint(len(r.weights))), Unsigned: true}
	if p.quota < p.blocks() {
		l.Count = p.blocks()
	}
	return l
}

// Words is the length of the vector.
func (r *Round) Words() int {
	words := r.scaledWords()
	for _, p := range r.codec.statistics {
		words += wideLanes(p.length).Words()
	}
	for _, p := range r.codec.whole {
		words += wholeLanes(p.length).Words()
	}
	for i, p := range r.codec.large {
		words += r.valueLanes(r.plan[i]).Words() + r.ballotLanes(p).Words() + wideLanes(bands).Words()
	}
	return words
}

// Encode returns the vector of the site at this place in the cohort, and the
// residual that the site takes if the vector is counted. A nil residual is zero.
func (r *Round) Encode(place int, shared, trained, residual []float32) (words []uint64, left []float32, err error) {
	left = make([]float32, len(shared))
	copy(left, residual)
	for i := range left {
		left[i] = float32(residualKept*left[i]) + (trained[i] - shared[i])
	}
	if !finite(left) {
		return nil, nil, ErrNotFinite
	}
	quantise := func(l Lanes, span float64) quantiser { return r.quantiser(place, l, span) }
	// take moves as much of a value into a lane as fits, and leaves the rest.
	take := func(q quantiser, value *float32) int64 {
		count := q.count(float64(*value))
		*value -= float32(float64(count) * q.unit)
		return count
	}

	words = make([]uint64, 0, r.Words())
	for _, p := range r.codec.statistics {
		lanes := wideLanes(p.length)
		q, values := quantise(lanes, statisticSpan), p.of(trained)
		words = lanes.Append(words, func(i int) int64 { return q.count(float64(values[i])) })
		clear(p.of(left))
	}
	for _, p := range r.codec.whole {
		lanes := wholeLanes(p.length)
		q, values := quantise(lanes, wholeSpan), p.of(left)
		words = lanes.Append(words, func(i int) int64 { return take(q, &values[i]) })
	}
	buffer := make([]float32, r.codec.longest)
	for t, p := range r.codec.large {
		support, coefficients := r.plan[t], p.turn(buffer, p.of(left))
		lanes := r.valueLanes(support)
		var byBand [bands]quantiser
		for band, scale := range support.Scales {
			byBand[band] = quantise(lanes, float64(scale))
		}
		words = lanes.Append(words, func(lane int) int64 {
			if i, band := p.locate(support, lane); i < p.length && support.Scales[band] > 0 {
				return take(byBand[band], &coefficients[i])
			}
			return 0
		})
		clear(p.of(left))
		p.addBack(p.of(left), coefficients)

		ballot, energy := p.vote(coefficients)
		words = r.ballotLanes(p).Append(words, func(b int) int64 { return ballot[b] })
		q := quantise(wideLanes(bands), energySpan)
		words = wideLanes(bands).Append(words, func(band int) int64 { return q.count(energy[band] / float64(p.quota)) })
	}
	if words = r.appendScaled(words, place, left); len(r.codec.scaled) > 0 && !finite(left) { // a product overflowed
		return nil, nil, ErrNotFinite
	}
	return words, left, nil
}

func finite(values []float32) bool {
	return !slices.ContainsFunc(values, func(v float32) bool { return math.IsNaN(float64(v)) || math.IsInf(float64(v), 0) })
}

// Sent is the update that Encode put in the vector.
func Sent(shared, trained, residual, left []float32) []float32 {
	sent := make([]float32, len(shared))
	copy(sent, residual)
	for i := range sent {
		sent[i] = residualKept*sent[i] + (trained[i] - shared[i]) - left[i]
	}
	return sent
}

// locate returns the coefficient that a lane carries, which in a tensor's last
// block may lie past its end, and the band of its block.
func (p largePart) locate(s Support, lane int) (coefficient, band int) {
	first := int(s.Blocks[lane/blockLen]) * blockLen
	return first + lane%blockLen, p.band(first)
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
	for _, p := range r.codec.statistics {
		lanes := wideLanes(p.length)
		value, values := mean(lanes, statisticSpan), p.of(next)
		sum = lanes.Read(sum, func(i int, count int64) { values[i] = float32(value(count)) })
	}
	for _, p := range r.codec.whole {
		lanes := wholeLanes(p.length)
		step, values := mean(lanes, wholeSpan), p.of(next)
		sum = lanes.Read(sum, func(i int, count int64) { values[i] += float32(step(count)) })
	}
	plan, lots := make(Plan, len(r.plan)), rand.NewPCG(r.codec.seed, round)
	buffer := make([]float32, r.codec.longest)
	for t, p := range r.codec.large {
		support := r.plan[t]
		lanes := r.valueLanes(support)
		var step [bands]func(int64) float64
		for band, scale := range support.Scales {
			step[band] = mean(lanes, float64(scale))
		}
		coefficients := buffer[:p.length]
		clear(coefficients)
		sum = lanes.Read(sum, func(lane int, count int64) {
			if i, band := p.locate(support, lane); i < p.length {
				coefficients[i] = float32(step[band](count))
			}
		})
		p.addBack(p.of(next), coefficients)

		// Where every block travels there is no ballot, and each has every site's vote.
		tally := slices.Repeat([]uint32{uint32(len(roster))}, p.blocks())
		sum = r.ballotLanes(p).Read(sum, func(b int, votes int64) { tally[b] = uint32(votes) })
		var votes [bands]int
		for b, count := range tally {
			votes[p.band(b*blockLen)] += int(count)
		}
		energy := mean(wideLanes(bands), energySpan)
		sum = wideLanes(bands).Read(sum, func(band int, count int64) {
			meanSquare := float64(energy(count)*float64(p.quota*len(roster))) / float64(max(1, votes[band]))
			plan[t].Scales[band] = nextScale(support.Scales[band], meanSquare)
		})
		plan[t].Blocks = p.elect(tally, lots)
	}
	r.readScaled(sum, mean, next, plan, lots)
	return next, plan
}
