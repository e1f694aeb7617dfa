package codec

import (
	"math/bits"
	"math/rand/v2"
	"slices"
)

// ballots is top-k over blocks that the sites elect. It sorts a model's tensors by the way in which they travel.
type ballots struct {
	statistics, whole []part
	large             []largePart
	longest           int // of the large
	seed              uint64
}

// newBallots sends the given share of the large tensors' blocks each round. At
// density 1 every tensor travels whole. The public seed breaks ties in a tally.
func newBallots(tensors []Tensor, density float64, seed uint64) *ballots {
	c := &ballots{seed: seed}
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

func (*ballots) StartsStill() bool { return false }

func (*ballots) resets() bool { return false }

func (c *ballots) supports() int { return len(c.large) }

func (r *Round) valueLanes(s Support) Lanes {
	return Lanes{Count: len(s.Blocks) * blockLen, Bits: r.valueBits()}
}

// ballotLanes is empty for a tensor whose every block travels.
func (r *Round) ballotLanes(p largePart) Lanes {
	l := Lanes{Bits: bits.Len(uint(len(r.weights))), Unsigned: true}
	if p.quota < p.blocks() {
		l.Count = p.blocks()
	}
	return l
}

func (c *ballots) words(r *Round) (words int) {
	for _, p := range c.statistics {
		words += wideLanes(p.length).Words()
	}
	for _, p := range c.whole {
		words += wholeLanes(p.length).Words()
	}
	for i, p := range c.large {
		words += r.valueLanes(r.plan[i]).Words() + r.ballotLanes(p).Words() + wideLanes(bands).Words()
	}
	return words
}

func (c *ballots) encodeMeans(r *Round, place int, words []uint64, trained []float32) []uint64 {
	for _, p := range c.statistics {
		lanes := wideLanes(p.length)
		q, values := r.quantiser(place, lanes, statisticSpan), p.of(trained)
		words = lanes.Append(words, func(i int) int64 { return q.count(float64(values[i])) })
	}
	return words
}

func (c *ballots) encode(r *Round, place int, words []uint64, left []float32) []uint64 {
	quantise := func(l Lanes, span float64) quantiser { return r.quantiser(place, l, span) }
	// take moves as much of a value into a lane as fits, and leaves the rest.
	take := func(q quantiser, value *float32) int64 {
		count := q.count(float64(*value))
		*value -= float32(float64(count) * q.unit)
		return count
	}

	for _, p := range c.statistics {
		clear(p.of(left))
	}
	for _, p := range c.whole {
		lanes := wholeLanes(p.length)
		q, values := quantise(lanes, wholeSpan), p.of(left)
		words = lanes.Append(words, func(i int) int64 { return take(q, &values[i]) })
	}
	buffer := make([]float32, c.longest)
	for t, p := range c.large {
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
	return words
}

// locate returns the coefficient that a lane carries, which in a tensor's last
// block may lie past its end, and the band of its block.
func (p largePart) locate(s Support, lane int) (coefficient, band int) {
	first := int(s.Blocks[lane/blockLen]) * blockLen
	return first + lane%blockLen, p.band(first)
}

func (c *ballots) decode(r *Round, sum []uint64, sites int, mean meanOf, next []float32, round uint64) Plan {
	for _, p := range c.statistics {
		lanes := wideLanes(p.length)
		value, values := mean(lanes, statisticSpan), p.of(next)
		sum = lanes.Read(sum, func(i int, count int64) { values[i] = float32(value(count)) })
	}
	for _, p := range c.whole {
		lanes := wholeLanes(p.length)
		step, values := mean(lanes, wholeSpan), p.of(next)
		sum = lanes.Read(sum, func(i int, count int64) { values[i] += float32(step(count)) })
	}
	plan, lots := make(Plan, len(r.plan)), rand.NewPCG(c.seed, round)
	buffer := make([]float32, c.longest)
	for t, p := range c.large {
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
		tally := slices.Repeat([]uint32{uint32(sites)}, p.blocks())
		sum = r.ballotLanes(p).Read(sum, func(b int, votes int64) { tally[b] = uint32(votes) })
		var votes [bands]int
		for b, count := range tally {
			votes[p.band(b*blockLen)] += int(count)
		}
		energy := mean(wideLanes(bands), energySpan)
		sum = wideLanes(bands).Read(sum, func(band int, count int64) {
			meanSquare := float64(energy(count)*float64(p.quota*sites)) / float64(max(1, votes[band]))
			plan[t].Scales[band] = nextScale(support.Scales[band], meanSquare)
		})
		plan[t].Blocks = p.elect(tally, lots)
	}
	return plan
}
