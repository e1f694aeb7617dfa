package dicom

import "math"

// This file holds a grey frame's pixels against what its header says of them.

func within(stored int64, span [2]int64) bool { return span[0] <= stored && stored <= span[1] }

// extremes returns the lowest and highest stored values outside the padding.
func (f *frame) extremes(padding [2]int64) (low, high int64) {
	low, high = math.MaxInt64, math.MinInt64
	for i := range f.cells {
		if stored := f.sample(i); !within(stored, padding) {
			low, high = min(low, stored), max(high, stored)
		}
	}
	return low, high
}

// paddingAtAnEnd drops a padding value that lies among the image's own, such as 0 in Hounsfield units.
// It would punch holes in the tissue.
func (f *frame) paddingAtAnEnd(padding [2]int64) [2]int64 {
	if padding == noPadding {
		return padding
	}
	if low, high := f.extremes(padding); low < padding[0] && high > padding[1] {
		return noPadding
	}
	return padding
}

// shownBy reports whether a window leaves enough pixels between its ends. The lowest and highest stored values
// do not count, and few need lie above its low end, since an image may be any amount of background.
func (f *frame) shownBy(level curve, padding [2]int64) bool {
	low, high := f.extremes(padding)
	inner, grey, above := 0, 0, 0
	for i := 0; i < len(f.cells); i += 1 + len(f.cells)>>16*2 {
		if stored := f.sample(i); low < stored && stored < high {
			inner++
			if l := 255 * level(stored); l > 254 {
				above++
			} else if l >= 1 {
				grey++
			}
		}
	}
	if inner == 0 {
		return quantise(level(low)) != quantise(level(high))
	}
	return 10*grey >= above && 100*grey >= inner
}

// hasManyValues tells a measured image from a map of labels.
func (f *frame) hasManyValues() bool {
	const many = 32
	seen := map[int64]bool{}
	for i := 0; i < len(f.cells) && len(seen) < many && f.stored > 8; i++ {
		if i == 0 || f.cells[i] != f.cells[i-1] {
			seen[f.sample(i)] = true
		}
	}
	return len(seen) == many
}

// looksSigned knows negative values under an unsigned header: read as signed, neighbours differ far less.
func (f *frame) looksSigned(padding [2]int64, hounsfield bool) bool {
	if f.signed || f.stored <= 8 {
		return false
	}
	size := int64(1) << f.stored
	// Saturated markers and, outside CT, a black background would look like −1 beside 0.
	counts := func(v int64) bool { return v != size-1 && (hounsfield || v != 0) && !within(v, padding) }
	asSigned := func(v int64) int64 { return v - size*(v>>(f.stored-1)) }
	var unsigned, signed int64
	for i := 1; i < len(f.cells); i++ {
		if a, b := f.sample(i-1), f.sample(i); i%f.width != 0 && counts(a) && counts(b) {
			step := asSigned(a) - asSigned(b)
			unsigned, signed = unsigned+max(a-b, b-a), signed+max(step, -step)
		}
	}
	if hounsfield {
		return 2*signed < unsigned
	}
	return 4*signed < unsigned
}
