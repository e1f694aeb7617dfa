package codec

import (
	"math"
	"math/rand/v2"
	"slices"
)

// maxRank bounds the work of a round: six multiplications a weight for each rank.
const maxRank = 32

// matrix carries a tensor's update E, of outputs × inputs, by its products with
// rank orthonormal directions on each side: first PᵀE, then what remains times Q.
//
// The mean of each product gives the other side's next directions. That is two power
// iterations, as in PowerSGD (Vogels, Karimireddy and Jaggi 2019), each a step a round and in
// opposite phase, so that one sum a round is enough. The directions follow from sums alone.
type matrix struct{ outputs, inputs, rank int }

// matrixOf has the rows of the tensor's first side that is longer than one.
func matrixOf(t Tensor) matrix {
	for _, side := range t.Shape {
		if side > 1 {
			return matrix{outputs: side, inputs: t.Len / side}
		}
	}
	return matrix{outputs: t.Len, inputs: 1}
}

// cost is the number of values that travel. A rank that would save none leaves the tensor whole.
func (m matrix) cost() int { return min(m.rank*(m.outputs+m.inputs), m.outputs*m.inputs) }

// shareRanks raises the ranks in turn, from one, until no more fits in density × all values.
func shareRanks(tensors []Tensor, density float64) (carriers []carrier) {
	matrices, values, spent := make([]matrix, len(tensors)), 0, 0
	for i, t := range tensors {
		matrices[i] = matrixOf(t)
		matrices[i].rank = 1
		values, spent = values+t.Len, spent+matrices[i].cost()
	}
	left := int(density*float64(values)) - spent
	for range maxRank - 1 {
		for i, m := range matrices {
			m.rank++
			if more := m.cost() - matrices[i].cost(); more <= left {
				matrices[i], left = m, left-more
			}
		}
	}
	for i, m := range matrices {
		if m.cost() == tensors[i].Len {
			carriers = append(carriers, list{tensors[i].Len})
		} else {
			carriers = append(carriers, m)
		}
	}
	return carriers
}

// directions are this round's, whose rank is that of the density in the round before.
func (m matrix) directions(s Support) (p, q [][]float32) {
	split := len(s.Directions) / (m.outputs + m.inputs) * m.outputs
	return rows(s.Directions[:split], m.outputs), rows(s.Directions[split:], m.inputs)
}

func rows(flat []float32, length int) [][]float32 { return slices.Collect(slices.Chunk(flat, length)) }

func (m matrix) lengths(s Support) []int {
	rank := len(s.Directions) / (m.outputs + m.inputs)
	return []int{rank * m.inputs, rank * m.outputs}
}

func (m matrix) send(s Support, update []float32, take func(int, []float32)) {
	p, q := m.directions(s)
	alongP, alongQ := make([]float32, len(p)*m.inputs), make([]float32, len(q)*m.outputs)
	y, z, e := rows(alongP, m.inputs), rows(alongQ, m.outputs), rows(update, m.inputs)
	for i, row := range e {
		for k := range p {
			addScaled(y[k], p[k][i], row)
		}
	}
	take(0, alongP)
	addProduct(e, -1, p, y)
	for i, row := range e {
		for k := range q {
			z[k][i] = float32(dot(row, q[k]))
		}
	}
	take(1, alongQ)
	addProduct(e, -1, z, q)
}

func (m matrix) receive(s Support, weights []float32, means [][]float32, lots *rand.PCG) Support {
	p, q := m.directions(s)
	y, z, w := rows(means[0], m.inputs), rows(means[1], m.outputs), rows(weights, m.inputs)
	addProduct(w, 1, p, y)
	addProduct(w, 1, z, q)
	return Support{Directions: slices.Concat(
		orthonormal(slices.Concat(z, p), m.rank, m.outputs, lots),
		orthonormal(slices.Concat(y, q), m.rank, m.inputs, lots),
	)}
}

// addProduct adds sign × leftᵀ × right to the matrix.
func addProduct(matrix [][]float32, sign float32, left, right [][]float32) {
	for i, row := range matrix {
		for k := range left {
			addScaled(row, sign*left[k][i], right[k])
		}
	}
}

// orthonormal returns count directions, end to end, by Gram–Schmidt. It passes over a
// candidate that adds nothing new, and draws random signs when there are no more.
func orthonormal(candidates [][]float32, count, length int, lots *rand.PCG) []float32 {
	const leastNew = 1e-4 // of a candidate's energy; less might be rounding
	found := make([]float32, 0, count*length)
	for next := 0; len(found) < cap(found); next++ {
		v := found[len(found):][:length]
		if next < len(candidates) {
			copy(v, candidates[next])
		} else {
			for i := range v {
				v[i] = float32(lots.Uint64()>>63) - 0.5
			}
		}
		energy := dot(v, v)
		for earlier := range slices.Chunk(found, length) {
			addScaled(v, float32(-dot(v, earlier)), earlier)
		}
		if rest := dot(v, v); rest > leastNew*energy {
			norm := math.Sqrt(rest)
			for i := range v {
				v[i] = float32(float64(v[i]) / norm)
			}
			found = found[:len(found)+length]
		}
	}
	return found
}

// addScaled adds factor × the head of values to sums. It rounds each product, so that every CPU gives the same bits.
func addScaled(sums []float32, factor float32, values []float32) {
	for i, v := range values[:len(sums)] {
		sums[i] += float32(factor * v)
	}
}

func dot(a, b []float32) (sum float64) {
	for i, v := range b[:len(a)] {
		sum += float64(float64(a[i]) * float64(v))
	}
	return sum
}
