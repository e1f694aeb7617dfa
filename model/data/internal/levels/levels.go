// Package levels chooses black and white for a deep image that names no window.
package levels

import (
	"math"
	"slices"
)

const (
	sampled = 1 << 16 // the most values that a range is taken from

	// The values at one end may be outliers, such as a marker, if they are at most this share of the image.
	outlierShare = 0.05
	// They count in full behind an empty gap of narrowGap, as a share of the range so far, and not at all behind wideGap.
	narrowGap, wideGap = 0.05, 0.15
	// Typical tissue is no brighter than this, so that a small bright finding stands out from it.
	brightestMedian = 0.75
)

// An Image is whole or floating-point values, row by row. NaN marks a pixel that is known to be padding.
type Image struct {
	Values []float32
	Width  int
}

// Range returns the values to show as black and as white. They move smoothly with the image's values.
func (m Image) Range() (black, white float64) {
	sample := m.sample()
	sample.dropPadding()
	sorted := sample.sorted()
	if black, white = bulk(sorted); white <= black { // too few pixels differ for there to be a bulk
		return m.Extremes()
	}
	if zero, step := eightBitSteps(sorted); step != 0 {
		return zero, zero + 255*step
	}
	// Whole numbers up to 255 are an 8-bit picture. Its own range takes over gradually beyond that.
	if !slices.ContainsFunc(sorted, func(v float64) bool { return v != math.Trunc(v) }) {
		own := unit(max(white-255, -black) / 255)
		return own * black, 255 + own*(headroom(sorted, black, white)-255)
	}
	return black, headroom(sorted, black, white)
}

// Extremes returns the lowest and highest values, which are 0 if there are none.
func (m Image) Extremes() (low, high float64) {
	low, high = math.Inf(1), math.Inf(-1)
	for _, v := range m.Values {
		if isFinite(v) {
			low, high = min(low, float64(v)), max(high, float64(v))
		}
	}
	if low > high {
		return 0, 0
	}
	return low, high
}

func isFinite(v float32) bool { return v-v == 0 } //nolint:staticcheck // false for NaN and the infinities

func unit(x float64) float64 { return min(max(x, 0), 1) }

// sample copies the values on an even grid.
func (m Image) sample() Image {
	step := int(math.Ceil(math.Sqrt(float64(len(m.Values)) / sampled)))
	if step%3 == 0 {
		step++ // or it would see one channel of a colour image
	}
	s := Image{Width: (m.Width + step - 1) / step}
	for row := 0; row < len(m.Values); row += step * m.Width {
		for x := 0; x < m.Width; x += step {
			s.Values = append(s.Values, m.Values[row+x])
		}
	}
	return s
}

func (m Image) sorted() []float64 {
	values := make([]float64, 0, len(m.Values))
	for _, v := range m.Values {
		if isFinite(v) {
			values = append(values, float64(v))
		}
	}
	slices.Sort(values)
	return values
}

// eightBitSteps knows an 8-bit picture that was widened to 16 bits, signed or not, even with something drawn on it since.
func eightBitSteps(sorted []float64) (zero, step float64) {
	distinct := slices.Compact(slices.Clone(sorted))
	for _, zero := range []float64{0, -1 << 15} {
		for _, step := range []float64{257, 256} {
			inner, fitting := 0, 0
			for _, v := range distinct {
				if v != zero && v != zero+math.MaxUint16 {
					if inner++; math.Mod(v-zero, step) == 0 && v > zero && v < zero+math.MaxUint16 {
						fitting++
					}
				}
			}
			// Round numbers are multiples of 256 by habit, so a few of them show nothing.
			if enough := step == 257 && fitting >= 2 || fitting >= 16; enough && 4*fitting >= 3*inner {
				return zero, step
			}
		}
	}
	return 0, 0
}

// bulk returns the 1st percentile of the image and the 99th of its foreground, outliers aside.
func bulk(sorted []float64) (black, white float64) {
	if len(sorted) == 0 {
		return 0, 0
	}
	weights := inlierWeights(sorted)
	black = percentile(sorted, weights, 0.005, 0.015)
	if top := percentile(sorted, weights, 0.9995, 1); top > black {
		return black, percentile(sorted, foreground(sorted, weights, black, top), 0.985, 0.995)
	}
	return black, black
}

// headroom raises white if most of the foreground would be nearly white.
func headroom(sorted []float64, black, white float64) float64 {
	median := percentile(sorted, foreground(sorted, inlierWeights(sorted), black, white), 0.4, 0.6)
	return max(white, black+(median-black)/brightestMedian)
}

// foreground fades out the darkest quarter of the range, so that the amount of background does not count.
func foreground(sorted, weights []float64, black, white float64) []float64 {
	for i, v := range sorted {
		weights[i] *= unit(4 * (v - black) / (white - black))
	}
	return weights
}

// inlierWeights walks outwards from the bulk, and lowers the weight of all that lies behind each empty gap.
func inlierWeights(sorted []float64) []float64 {
	n := len(sorted)
	aboveBackground := n - slices.IndexFunc(sorted, func(v float64) bool { return v > sorted[0] })
	first, last := int(outlierShare*float64(n)), n-1-min(int(outlierShare*float64(n)), aboveBackground/4)
	weights := slices.Repeat([]float64{1}, n)
	fade := func(gap, span float64) float64 {
		if gap == 0 || span == 0 {
			return 1
		}
		return unit((wideGap - gap/span) / (wideGap - narrowGap))
	}
	for i := last + 1; i < n; i++ {
		weights[i] = weights[i-1] * fade(sorted[i]-sorted[i-1], sorted[i-1]-sorted[first])
	}
	for i := first - 1; i >= 0; i-- {
		weights[i] = weights[i+1] * fade(sorted[i+1]-sorted[i], sorted[last]-sorted[i+1])
	}
	trimSpikes(sorted[last:], weights[last:], aboveBackground/1000)
	return weights
}

// trimSpikes counts a value no more than twice as often as the one before it, or than allowed. A marker has
// one value, so this finds it even where no gap parts it from the tissue.
func trimSpikes(sorted, weights []float64, allowed int) {
	for start, end, before := 0, 1, len(sorted); start < len(sorted); start, end, before = end, end+1, end-start {
		for end < len(sorted) && sorted[end] == sorted[start] {
			end++
		}
		for i := start; i < end; i++ {
			weights[i] *= min(1, float64(max(2*before, allowed))/float64(end-start))
		}
	}
}

// percentile is the mean of the values between two weighted quantiles. A single quantile would jump across gaps.
func percentile(sorted, weights []float64, from, to float64) float64 {
	var total, below, sum float64
	for _, w := range weights {
		total += w
	}
	from, to = from*total, to*total
	for i, w := range weights {
		sum += max(0, min(below+w, to)-max(below, from)) * (sorted[i] - sorted[0])
		below += w
	}
	return sorted[0] + sum/max(to-from, math.SmallestNonzeroFloat32)
}
