package volume

import (
	"cmp"
	"fmt"
	"slices"

	"gonum.org/v1/gonum/spatial/r3"
)

// A Place is where one plane of a series lies, in DICOM's terms.
type Place struct {
	Width, Height int
	Instance      int // the scanner's number for it; 0 if it has none
	// Across and Down are the steps from pixel to pixel, in millimetres. They are zero if it has no position.
	Position, Across, Down r3.Vec
}

func (p Place) normal() r3.Vec { return r3.Unit(r3.Cross(p.Across, p.Down)) }

func (p Place) placed() bool { return r3.Norm(r3.Cross(p.Across, p.Down)) > 0 }

// A Fault is what makes a series no volume, and the plane at which it shows.
type Fault struct {
	Plane int // an index into the places
	text  string
}

func (f *Fault) Error() string { return f.text }

func fault(plane int, format string, args ...any) error {
	return &Fault{plane, fmt.Sprintf(format, args...)}
}

const (
	sameDirection = 0.9995 // the cosine of about 2°
	samePosition  = 0.01   // in millimetres
)

// Stack orders planes by their position, and refuses those that make no one whole volume. Planes that have no
// position, or all the same one as a cine loop's do, go by their numbers. Their grid has no size if theirs differ.
func Stack(places []Place) (order []int, g Grid, err error) {
	first := places[0]
	for i := range places {
		order = append(order, i)
	}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(places[a].Instance, places[b].Instance) })
	g.Size = [3]int{first.Width, first.Height, len(places)}
	otherSize := slices.IndexFunc(places, func(p Place) bool { return p.Width != first.Width || p.Height != first.Height })
	if !slices.ContainsFunc(places, Place.placed) {
		if otherSize >= 0 {
			g = Grid{}
		}
		return order, g, nil
	}
	for i, p := range places {
		switch {
		case !p.placed():
			return nil, g, fault(i, "its series has positions, and this slice has none; leave it out with --exclude, or export the series again")
		case first.placed() && (r3.Cos(p.Across, first.Across) < sameDirection || r3.Cos(p.Down, first.Down) < sameDirection):
			return nil, g, fault(i, "its series has two orientations, and this slice is the first of the second; export each stack as a series of its own")
		}
	}
	if otherSize >= 0 {
		return nil, g, fault(otherSize, "its series has mixed sizes: this slice has %d×%d pixels, and another %d×%d; export the series again",
			places[otherSize].Width, places[otherSize].Height, first.Width, first.Height)
	}
	depth := func(i int) float64 { return r3.Dot(places[i].Position, first.normal()) }
	byDepth := slices.SortedStableFunc(slices.Values(order), func(a, b int) int { return cmp.Compare(depth(a), depth(b)) })
	if depth(byDepth[len(places)-1])-depth(byDepth[0]) < samePosition && distinctNumbers(places, order) {
		if len(places) == 1 {
			g.Steps = [3]r3.Vec{first.Across, first.Down, first.normal()}
		}
		return order, g, nil
	}
	var gaps, numbers []float64
	for i, next := range byDepth[1:] {
		step := places[next].Instance - places[byDepth[i]].Instance
		if gaps, numbers = append(gaps, depth(next)-depth(byDepth[i])), append(numbers, float64(max(step, -step))); gaps[i] < samePosition {
			return nil, g, fault(next, "its series has a doubled slice, at this one's position; remove the copy, or export each echo or phase as a series of its own")
		}
	}
	if i, usual := missing(gaps, numbers); i >= 0 {
		return nil, g, fault(byDepth[i], "its series has a missing slice beside this one, in a gap of %.3g mm where %.3g is usual; export the series again", gaps[i], usual)
	}
	g.Steps = [3]r3.Vec{first.Across, first.Down, r3.Scale(median(gaps), first.normal())}
	return byDepth, g, nil
}

func distinctNumbers(places []Place, byNumber []int) bool {
	return len(slices.CompactFunc(slices.Clone(byNumber), func(a, b int) bool { return places[a].Instance == places[b].Instance })) == len(places)
}

// missing finds a gap that is wider than those on both sides of it. A scan may change its spacing on the way,
// as head CT does above the skull's base. There, only the scanner's numbers tell.
func missing(gaps, numbers []float64) (at int, usual float64) {
	const reach, wide, wider = 5, 1.2, 1.5
	usualStep := median(numbers)
	for i, gap := range gaps {
		before, after := median(gaps[max(0, i-reach):i]), median(gaps[i+1:min(len(gaps), i+1+reach)])
		if usual = max(before, after); usual > 0 && gap > wider*usual {
			return i, usual
		}
		if usual = min(before, after); usual > 0 && gap > wide*usual && usualStep > 0 && numbers[i] == 2*usualStep {
			return i, usual
		}
	}
	return -1, 0
}

// median is the lower of two, and zero of none.
func median(values []float64) float64 {
	if len(values) == 0 {
		return 0
	}
	return slices.Sorted(slices.Values(values))[(len(values)-1)/2]
}
