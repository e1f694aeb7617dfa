package volume

import "math"

// dropped is how many of a float32's bits a bin ignores. Whole numbers up to 4096 keep a bin each.
const dropped = 12

// A Histogram counts all of a volume's values, so it is the same in whatever order they were stored.
type Histogram struct {
	counts []uint32 // by bin, from the lowest value up
	total  int
}

func binOf(value float32) int {
	bits := math.Float32bits(value)
	if value < 0 {
		return int(^bits >> dropped)
	}
	return int((bits | 1<<31) >> dropped)
}

// valueOf is the end of a bin that is nearer to zero.
func valueOf(bin int) float64 {
	bits := uint32(bin) << dropped
	if bits < 1<<31 {
		return float64(math.Float32frombits(^bits >> dropped << dropped))
	}
	return float64(math.Float32frombits(bits &^ (1 << 31)))
}

// Histogram reads the volume once.
func (v Volume) Histogram() (Histogram, error) {
	h := Histogram{counts: make([]uint32, 1<<(32-dropped))}
	err := v.Planes(func(values []float32) error {
		for _, value := range values {
			if value*0 == 0 { // it is finite
				h.counts[binOf(value)]++
				h.total++
			}
		}
		return nil
	})
	return h, err
}

// binAt is the bin of the value with this rank, from 0.
func (h Histogram) binAt(rank int) int {
	for bin, count := range h.counts {
		if rank -= int(count); rank < 0 {
			return bin
		}
	}
	return binOf(0)
}

func (h Histogram) between(low, high int) (total int) {
	for _, count := range h.counts[low:high] {
		total += int(count)
	}
	return total
}

// Range returns the values to show as black and as white. A thousandth of the voxels are darker,
// and a thousandth of the rest brighter, so neither a spike nor the amount of background counts.
func (h Histogram) Range() (black, white float64) {
	dark := h.binAt(h.total / 1000)
	above := h.between(dark+1, len(h.counts))
	return valueOf(dark), valueOf(h.binAt(h.total - 1 - above/1000))
}

// LooksHounsfield knows CT by its air or lung, which no magnitude image has, and by having little above bone, unlike a phase image.
func (h Histogram) LooksHounsfield() bool {
	air, dense := h.between(binOf(-1100), binOf(-500)), h.between(binOf(2000), len(h.counts))
	return air > 0 && 100*air >= h.total && 20*dense < h.total
}

// ManyValues tells a measured volume from a map of labels.
func (h Histogram) ManyValues() bool {
	const many = 32
	used := 0
	for _, count := range h.counts {
		used += int(min(count, 1))
	}
	return used >= many
}
