package privacy

import (
	cryptorand "crypto/rand"
	"encoding/binary"
	"math"
	"math/rand/v2"

	"gonum.org/v1/gonum/blas/blas32"
)

// system is the operating system's randomness, read a page at a time.
type system struct {
	page   [4096]byte
	unread []byte
}

func (s *system) Uint64() (value uint64) {
	if len(s.unread) == 0 {
		s.unread = s.page[:]
		_, _ = cryptorand.Read(s.unread) // it never fails
	}
	value, s.unread = binary.LittleEndian.Uint64(s.unread), s.unread[8:]
	return value
}

// Random draws from the operating system, and cannot be seeded. One goroutine uses it at a time.
func Random() *rand.Rand { return rand.New(new(system)) }

// Sample draws each of the units by itself, at the mechanism's rate.
func (m Mechanism) Sample(random *rand.Rand, units int) (drawn []int) {
	for unit := range units {
		if random.Float64() < m.Rate {
			drawn = append(drawn, unit)
		}
	}
	return drawn
}

// Gradients must call add once for each of the units, with that unit's gradient.
type Gradients func(units []int, add func(gradient []float32)) error

// Step sets sum to one step's noised sum of clipped gradients, over a sample of the units.
// A gradient that is not finite counts as zero.
func (m Mechanism) Step(random *rand.Rand, sum []float32, clip float64, units int, gradients Gradients) error {
	vector := func(values []float32) blas32.Vector { return blas32.Vector{N: len(sum), Inc: 1, Data: values} }
	clear(sum)
	err := gradients(m.Sample(random, units), func(gradient []float32) {
		if norm := math.Sqrt(blas32.DDot(vector(gradient), vector(gradient))); norm < math.MaxFloat32 {
			blas32.Axpy(float32(clip/max(norm, clip)), vector(gradient), vector(sum))
		}
	})
	for i := range sum {
		sum[i] += float32(m.Noise * clip * random.NormFloat64())
	}
	return err
}
