package head

import (
	"math"
	"slices"
)

// The arithmetic here gives the same bits on every CPU. It uses only +, −, ×, ÷ and √, and rounds each
// product, which Go would otherwise fuse with a sum on some. math.Log and math.Exp differ among CPUs.

func mul(a, b float64) float64 { return float64(a * b) }

// halvings take an exponent close enough to zero for log and exp to be linear, to about seven digits.
const halvings = 26

func log(x float64) float64 {
	for range halvings {
		x = math.Sqrt(x)
	}
	return mul((x-1)/(x+1), 2<<halvings)
}

func exp(x float64) float64 {
	x = mul(x, 1.0/(2<<halvings))
	x = (1 + x) / (1 - x)
	for range halvings {
		x = mul(x, x)
	}
	return x
}

func logs(values []float64) (result []float64) {
	for _, value := range values {
		result = append(result, log(value))
	}
	return result
}

func clamp(x, bound float64) float64 { return max(-bound, min(bound, x)) }

func finite[T float32 | float64](values ...T) bool {
	return !slices.ContainsFunc(values, func(value T) bool { return value*0 != 0 })
}

func convert[To, From float32 | float64](values []From) []To {
	result := make([]To, len(values))
	for i, value := range values {
		result[i] = To(value)
	}
	return result
}

func dot(a, b []float64) float64 {
	var s0, s1, s2, s3 float64
	i, b := 0, b[:len(a)]
	for ; i < len(a)-3; i += 4 {
		s0, s1, s2, s3 = s0+mul(a[i], b[i]), s1+mul(a[i+1], b[i+1]), s2+mul(a[i+2], b[i+2]), s3+mul(a[i+3], b[i+3])
	}
	for ; i < len(a); i++ {
		s0 += mul(a[i], b[i])
	}
	return s0 + s1 + s2 + s3
}

// A triangle is the lower half of a square matrix, row by row, with the diagonal.
type triangle []float64

func triangleLen(side int) int { return side * (side + 1) / 2 }

func (t triangle) row(i int) []float64 { return t[triangleLen(i):triangleLen(i+1)] }

func (t triangle) side() int { return int(math.Sqrt(float64(2 * len(t)))) }

func (t triangle) meanDiagonal() (mean float64) {
	for i := range t.side() {
		mean += t.row(i)[i] / float64(t.side())
	}
	return mean
}

// cholesky factorises a symmetric matrix with ridge added to its diagonal. It is nil unless that is positive definite.
func (t triangle) cholesky(ridge float64) triangle {
	const band = 32 // rows that advance together, so that each earlier row comes from memory once for them all
	factor := slices.Clone(t)
	for first := 0; first < t.side(); first += band {
		end := min(first+band, t.side())
		for j := range end {
			pivot := factor.row(j)
			if j >= first {
				square := pivot[j] + ridge - dot(pivot[:j], pivot[:j])
				if !(square > 0 && finite(square)) {
					return nil
				}
				pivot[j] = math.Sqrt(square)
			}
			for i := max(first, j+1); i < end; i++ {
				row := factor.row(i)
				row[j] = (row[j] - dot(pivot[:j], row[:j])) / pivot[j]
			}
		}
	}
	return factor
}

// forward replaces x by the solution of Lx = x, for as many of the factor's rows as x has values.
func (t triangle) forward(x []float64) {
	for i := range x {
		row := t.row(i)
		x[i] = (x[i] - dot(row[:i], x[:i])) / row[i]
	}
}

// solve returns x of LLᵀx = b.
func (t triangle) solve(b []float64) []float64 {
	x := slices.Clone(b)
	t.forward(x)
	for i := len(x) - 1; i >= 0; i-- {
		row := t.row(i)
		x[i] /= row[i]
		for j, value := range row[:i] {
			x[j] -= mul(value, x[i])
		}
	}
	return x
}
