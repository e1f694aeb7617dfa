package dicom

import (
	"cmp"
	"slices"
)

// A lut is a lookup table: of modality values, of grey levels, or of one colour of a palette.
type lut struct {
	entries []uint16
	first   uint16 // the input that maps to the first entry; it has the sign of the inputs
	peak    float64
}

// readLUT returns nil if set has no such table.
func readLUT(set *dataset, descriptorTag, dataTag tag) *lut {
	descriptor, data := set.elements[descriptorTag], set.elements[dataTag]
	if descriptor.data == nil && data.data == nil {
		return nil
	}
	if len(descriptor.data) < 6 {
		set.fail(damaged("a lookup table has no descriptor"))
		return nil
	}
	field := func(i int) uint16 { return descriptor.order().Uint16(descriptor.data[2*i:]) }
	count, bits := cmp.Or(int(field(0)), 1<<16), field(2)
	inWords := len(data.data) >= 2*count
	if bits < 1 || bits > 16 || !inWords && (bits > 8 || len(data.data) < count+count%2) {
		set.fail(damaged("a lookup table does not match its descriptor"))
		return nil
	}
	l := &lut{entries: make([]uint16, count), first: field(1), peak: float64(int(1)<<bits - 1)}
	for i := range l.entries {
		if inWords {
			l.entries[i] = data.order().Uint16(data.data[2*i:])
		} else {
			l.entries[i] = data.order().Uint16(data.data[i&^1:]) >> (i % 2 * 8) & 0xff
		}
	}
	// A table that ends one past its bits is only a slip.
	if float64(slices.Max(l.entries)) > l.peak+1 {
		l.peak = 0xffff // the entries fill their words, whatever the descriptor says
	}
	return l
}

// fitPeak takes a VOI table's highest entry for white if the descriptor's bits do not describe the entries.
func (l *lut) fitPeak() {
	if highest := float64(slices.Max(l.entries)); highest > 0 && 2*highest < l.peak {
		l.peak = highest
	}
}

// at returns the entry for x, or the nearer end's if x is outside the table.
func (l *lut) at(x float64, signed bool) float64 {
	index := x - float64(widen(l.first, signed))
	return float64(l.entries[int(min(max(index, 0), float64(len(l.entries)-1)))])
}

func widen(v uint16, signed bool) int64 {
	if signed {
		return int64(int16(v))
	}
	return int64(v)
}
