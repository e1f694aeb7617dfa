package codec

import (
	"math"
	"math/bits"
)

// Lanes is a run of integers of one width, packed into 64-bit words. No lane
// straddles a word, so adding two packings word by word adds every lane, as
// long as each lane's total stays in range.
type Lanes struct {
	Count, Bits int
	Unsigned    bool
}

func (l Lanes) perWord() int { return 64 / l.Bits }

// Words is the length of the packing.
func (l Lanes) Words() int { return (l.Count + l.perWord() - 1) / l.perWord() }

// Max is the largest magnitude that a lane's total may reach.
func (l Lanes) Max() int64 {
	if l.Unsigned {
		return 1<<l.Bits - 1
	}
	return 1<<(l.Bits-1) - 1
}

// Append packs value(0) … value(Count−1) after words.
func (l Lanes) Append(words []uint64, value func(lane int) int64) []uint64 {
	perWord := l.perWord()
	for first := 0; first < l.Count; first += perWord {
		var word uint64
		for i := range min(perWord, l.Count-first) {
			word += uint64(value(first+i)) << (i * l.Bits)
		}
		words = append(words, word)
	}
	return words
}

// Read visits each lane at the head of words and returns the words after them.
func (l Lanes) Read(words []uint64, visit func(lane int, value int64)) []uint64 {
	perWord, spare := l.perWord(), 64-l.Bits
	for w, word := range words[:l.Words()] {
		first := w * perWord
		for i := range min(perWord, l.Count-first) {
			value := int64(word<<spare) >> spare
			if l.Unsigned {
				value = int64(word << spare >> spare)
			}
			visit(first+i, value)
			// A negative lane borrowed from the one above; subtracting gives that back.
			word = (word - uint64(value)) >> l.Bits
		}
	}
	return words[l.Words():]
}

// quantiser turns one site's real values into its weighted part of a lane.
type quantiser struct {
	unit  float64 // the site's own value that one count stands for
	bound float64
}

// newQuantiser is for lanes whose full range stands for ±span. Over the whole
// cohort the bounds add up to at most Max, so no total can wrap.
func newQuantiser(l Lanes, span float64, weight, total uint64, sites int) quantiser {
	hi, lo := bits.Mul64(weight, uint64(l.Max())-uint64(sites))
	share, _ := bits.Div64(hi, lo, total)
	return quantiser{
		unit:  span / float64(l.Max()) * float64(total) / float64(weight),
		bound: float64(1 + share),
	}
}

func (q quantiser) count(value float64) int64 {
	return int64(max(-q.bound, min(q.bound, math.RoundToEven(value/q.unit))))
}

// round is count for a value that may be no number, and that may have to be rounded towards zero.
func (q quantiser) round(value float64, towardsZero bool) int64 {
	switch {
	case math.IsNaN(value):
		return 0
	case towardsZero:
		return int64(max(-q.bound, min(q.bound, value/q.unit)))
	}
	return q.count(value)
}
