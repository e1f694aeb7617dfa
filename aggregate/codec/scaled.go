package codec

import (
	"math"
	"math/rand/v2"
	"slices"
)

// A carrier maps one tensor's update, linearly, to a few runs of values, each with a scale of its own.
type carrier interface {
	// lengths are those of the runs, at most bands of them.
	lengths(s Support) []int
	// send hands take each run, which it rounds in place to what travels. What does not travel stays in update.
	send(s Support, update []float32, take func(run int, values []float32))
	// receive adds to weights what the runs' means stand for, and returns the next support, without its scales.
	receive(s Support, weights []float32, means [][]float32, lots *rand.PCG) Support
}

// A grade is how finely values travel.
type grade struct {
	extraBits int     // beyond those of valueBits
	sigmas    float64 // a lane's range, in root mean squares of the round before
	ceiling   float32 // of that range
	kept      float32 // the least share of the range that outlives a round
	// statistic values have no residual, and are rounded towards zero: the mean then lies
	// among the old value and the sites' new ones, so that no variance turns negative.
	statistic bool
}

var (
	largeGrade     = grade{sigmas: scaleSigmas, ceiling: scaleCeiling, kept: 0.75} // a matrix's two runs may take turns in being large
	smallGrade     = grade{extraBits: 2, sigmas: 4, ceiling: wholeSpan}
	statisticGrade = grade{extraBits: 10, sigmas: 16, ceiling: statisticSpan, statistic: true}
)

func (g grade) nextScale(previous float32, rms float64) float32 {
	if rms <= 0 {
		return previous
	}
	return boundScale(previous, max(float32(g.sigmas*rms), float32(g.kept*previous)), g.ceiling)
}

// scaled is a codec that needs no ballot: what travels follows from the last sum, or from a public seed.
type scaled struct {
	parts []scaledPart
	seed  uint64
}

func (c *scaled) StartsStill() bool { return len(c.parts) > 0 }

func (*scaled) resets() bool { return true }

func (c *scaled) supports() int { return len(c.parts) }

// scaledPart is a tensor of a codec without ballots. In the vector, each of its runs is
// followed by a lane for the run's root mean square, whose mean sets the next scale.
type scaledPart struct {
	part
	carrier
	grade
}

var rmsLane = wideLanes(1)

// runLanes is empty until the run has a scale.
func (r *Round) runLanes(p scaledPart, length int, scale float32) Lanes {
	l := Lanes{Bits: r.valueBits() + p.extraBits}
	if scale > 0 {
		l.Count = length
	}
	return l
}

func (c *scaled) words(r *Round) (words int) {
	for t, p := range c.parts {
		for run, length := range p.lengths(r.plan[t]) {
			words += r.runLanes(p, length, r.plan[t].Scales[run]).Words() + rmsLane.Words()
		}
	}
	return words
}

func (*scaled) encodeMeans(_ *Round, _ int, words []uint64, _ []float32) []uint64 { return words }

func (c *scaled) encode(r *Round, place int, words []uint64, left []float32) []uint64 {
	for t, p := range c.parts {
		support := r.plan[t]
		p.send(support, p.of(left), func(run int, values []float32) {
			rms, lanes := rootMeanSquare(values), r.runLanes(p, len(values), support.Scales[run])
			if len(values) == 0 { // nothing is chosen yet, and any choice would have about this size
				rms = rootMeanSquare(p.of(left))
			}
			q := r.quantiser(place, lanes, float64(support.Scales[run]))
			words = lanes.Append(words, func(i int) int64 {
				count := q.round(float64(values[i]), p.statistic)
				values[i] = float32(float64(count) * q.unit)
				return count
			})
			clear(values[lanes.Count:])
			words = rmsLane.Append(words, func(int) int64 { return r.quantiser(place, rmsLane, statisticSpan).round(rms, false) })
		})
		if p.statistic {
			clear(p.of(left))
		}
	}
	return words
}

func (c *scaled) decode(r *Round, sum []uint64, _ int, mean meanOf, next []float32, round uint64) Plan {
	plan, lots := make(Plan, len(r.plan)), rand.NewPCG(c.seed, round)
	for t, p := range c.parts {
		support := r.plan[t]
		var means [][]float32
		var scales [bands]float32
		for run, length := range p.lengths(support) {
			scale, values := support.Scales[run], make([]float32, length)
			lanes := r.runLanes(p, length, scale)
			value := mean(lanes, float64(scale))
			sum = lanes.Read(sum, func(i int, count int64) { values[i] = float32(value(count)) })
			sum = rmsLane.Read(sum, func(_ int, count int64) { scales[run] = p.nextScale(scale, mean(rmsLane, statisticSpan)(count)) })
			means = append(means, values)
		}
		plan[t] = p.receive(support, p.of(next), means, lots)
		plan[t].Scales = scales
	}
	return plan
}

func rootMeanSquare(values []float32) float64 {
	return math.Sqrt(dot(values, values) / float64(max(1, len(values))))
}

// list carries every value of a tensor.
type list struct{ values int }

func (l list) lengths(Support) []int { return []int{l.values} }

func (list) send(_ Support, update []float32, take func(int, []float32)) {
	sent := slices.Clone(update)
	take(0, sent)
	addScaled(update, -1, sent)
}

func (list) receive(_ Support, weights []float32, means [][]float32, _ *rand.PCG) Support {
	addScaled(weights, 1, means[0])
	return Support{}
}

// lottery carries blocks that are drawn afresh for each round.
type lottery struct{ largePart }

func shareLots(tensors []Tensor, density float64) (carriers []carrier) {
	parts := make([]largePart, len(tensors))
	for i, t := range tensors {
		parts[i].length = t.Len
	}
	shareOut(parts, density)
	for _, p := range parts {
		carriers = append(carriers, lottery{p})
	}
	return carriers
}

func (lottery) lengths(s Support) []int { return []int{len(s.Blocks) * blockLen} }

// block may be short, at the tensor's end.
func block(values []float32, number uint32) []float32 {
	values = values[int(number)*blockLen:]
	return values[:min(blockLen, len(values))]
}

func (lottery) send(s Support, update []float32, take func(int, []float32)) {
	sent := make([]float32, len(s.Blocks)*blockLen)
	for i, b := range s.Blocks {
		copy(sent[i*blockLen:], block(update, b))
	}
	take(0, sent)
	for i, b := range s.Blocks {
		addScaled(block(update, b), -1, sent[i*blockLen:])
	}
}

func (l lottery) receive(s Support, weights []float32, means [][]float32, lots *rand.PCG) Support {
	for i, b := range s.Blocks {
		addScaled(block(weights, b), 1, means[0][i*blockLen:])
	}
	return Support{Blocks: l.elect(make([]uint32, l.blocks()), lots)}
}
