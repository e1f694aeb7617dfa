package head

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

func randomCovariance(side int) triangle {
	random, t, x := rand.New(rand.NewPCG(1, uint64(side))), make(triangle, triangleLen(side)), make([]float64, side)
	for range 20 {
		for i := range x {
			x[i] = random.NormFloat64()
		}
		t.addOuter(1, x)
	}
	return t
}

// Sites hash what comes of a factor, so the order of its sums may never change.
func TestCholeskyHasTheBitsOfOneRowAtATime(t *testing.T) {
	for side := range 40 {
		matrix := randomCovariance(side)
		want := slices.Clone(matrix)
		for i := range side {
			row := want.row(i)
			want.forward(row[:i])
			row[i] = math.Sqrt(row[i] + 0.1 - dot(row[:i], row[:i]))
		}
		if !slices.Equal(matrix.cholesky(0.1), want) {
			t.Errorf("with a side of %d the factors differ", side)
		}
	}
}

func BenchmarkCholesky(b *testing.B) {
	for _, side := range []int{768, 2048} {
		b.Run(fmt.Sprint(side), func(b *testing.B) {
			matrix := randomCovariance(side)
			for b.Loop() {
				matrix.cholesky(0.1)
			}
		})
	}
}
