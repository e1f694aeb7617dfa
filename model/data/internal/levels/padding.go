package levels

import (
	"image"
	"math"
	"slices"
)

// dropPadding finds padding that no header declares: the highest or lowest value, lying around the field of view.
func (m Image) dropPadding() {
	low, high := m.Extremes()
	for _, value := range []float32{float32(high), float32(low)} {
		if !m.inCorner(value) {
			continue
		}
		rest := Image{slices.Clone(m.Values), m.Width}
		for i, v := range rest.Values {
			if v == value {
				rest.Values[i] = float32(math.NaN())
			}
		}
		// What is bright in a corner is never anatomy. What is dark there may be the air around it, which sets black.
		if a, b := rest.Extremes(); a < b && (float64(value) > b || rest.isFieldOfView()) {
			copy(m.Values, rest.Values)
		}
	}
}

// inCorner wants a patch of the value, since a gradient too has its extremes in corners.
func (m Image) inCorner(value float32) bool {
	n, w := len(m.Values), m.Width
	if w < 2 || n < 2*w {
		return false
	}
	return slices.ContainsFunc([]int{0, w - 2, n - 2*w, n - w - 2}, func(i int) bool {
		return m.Values[i] == value && m.Values[i+1] == value && m.Values[i+w] == value && m.Values[i+w+1] == value
	})
}

// isFieldOfView reports whether the pixels that are left fill a large rectangle, or else, like a scanner's
// circle, reach across the frame and have a dark background of their own.
func (m Image) isFieldOfView() bool {
	var box image.Rectangle
	var rim []float32 // the pixels that have padding beside them
	count := 0
	for i, v := range m.Values {
		if x, y := i%m.Width, i/m.Width; isFinite(v) {
			box, count = box.Union(image.Rect(x, y, x+1, y+1)), count+1
			if x > 0 && !isFinite(m.Values[i-1]) || x < m.Width-1 && !isFinite(m.Values[i+1]) {
				rim = append(rim, v)
			}
		}
	}
	if 100*count >= 98*box.Dx()*box.Dy() {
		return 5*count >= len(m.Values)
	}
	if 10*box.Dx() < 9*m.Width || 10*box.Dy() < 9*len(m.Values)/m.Width || rim == nil {
		return false
	}
	slices.Sort(rim)
	black, white := bulk(m.sorted())
	return float64(rim[len(rim)/2]) <= black+(white-black)/4
}
