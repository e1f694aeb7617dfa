// Package volume turns voxels, however they were stored, into the same slices: it orders and checks a series,
// brings a volume into one orientation, and finds its grey levels as a whole.
package volume

import (
	"fmt"
	"math"

	"gonum.org/v1/gonum/spatial/r3"
)

// The limits. A volume that is stored across the plane that it is read in must be held whole, at a byte a voxel.
const (
	MaxSlices    = 20_000
	maxPlane     = 1 << 24
	maxVoxels    = 1 << 30
	maxRearrange = 1 << 27
)

// A Grid says where voxels lie.
type Grid struct {
	// Size is the number of voxels along each stored axis. The first runs fastest.
	Size [3]int
	// Steps says how far one voxel along each moves to the patient's left, back and head, as in DICOM.
	// They are zero if that is unknown, and the volume is then read as it is stored.
	Steps [3]r3.Vec
}

// The patient's axes.
const (
	left = iota
	back
	head
)

// An axis is a stored one, read forwards or backwards.
type axis struct {
	stored    int
	backwards bool
}

// A view is the axes that run across a slice, down it, and from slice to slice.
type view struct{ across, down, through axis }

// view shows slices as a radiologist reads them.
func (g Grid) view() view {
	if g.Steps == [3]r3.Vec{} {
		return view{axis{stored: 0}, axis{stored: 1}, axis{stored: 2}}
	}
	to := g.nearestAxes()
	toFeet := axis{to[head].stored, !to[head].backwards}
	switch g.sliceAxis(to) {
	case left:
		return view{to[back], toFeet, to[left]}
	case back:
		return view{to[left], toFeet, to[back]}
	}
	return view{to[left], to[back], to[head]}
}

// nearestAxes gives each of the patient's axes the stored one that runs most nearly along it. Nothing is resampled.
func (g Grid) nearestAxes() (to [3]axis) {
	best := -1.0
	for _, order := range [][3]int{{0, 1, 2}, {0, 2, 1}, {1, 0, 2}, {1, 2, 0}, {2, 0, 1}, {2, 1, 0}} {
		var fit float64
		var axes [3]axis
		for patient, stored := range order {
			step := r3.Unit(g.Steps[stored])
			cosine := [3]float64{step.X, step.Y, step.Z}[patient]
			fit, axes[patient] = fit+math.Abs(cosine), axis{stored, cosine < 0}
		}
		if fit > best {
			best, to = fit, axes
		}
	}
	return to
}

// sliceAxis keeps the plane of a single slice, of thick slices or of a thin slab, and is otherwise axial.
// It goes by the patient's axes alone, so that the order of storing does not count.
func (g Grid) sliceAxis(to [3]axis) int {
	const thick, thin = 1.5, 4
	size := func(patient int) float64 { return float64(g.Size[to[patient%3].stored]) }
	spacing := func(patient int) float64 { return r3.Norm(g.Steps[to[patient%3].stored]) }
	for _, keeps := range []func(int) bool{
		func(a int) bool { return size(a) == 1 },
		func(a int) bool { return spacing(a) > thick*max(spacing(a+1), spacing(a+2)) },
		func(a int) bool { return thin*size(a) <= min(size(a+1), size(a+2)) },
	} {
		for _, a := range []int{head, back, left} {
			if keeps(a) {
				return a
			}
		}
	}
	return head
}

// Len is the number of slices.
func (g Grid) Len() int { return g.Size[g.view().through.stored] }

// Plane is the stored plane that a slice is, and −1 if it is cut across them.
func (g Grid) Plane(slice int) int {
	if through := g.view().through; through.stored == 2 {
		return g.along(through, slice)
	}
	return -1
}

// along turns a place on an axis into the stored one, or back.
func (g Grid) along(a axis, i int) int {
	if a.backwards {
		return g.Size[a.stored] - 1 - i
	}
	return i
}

// Check refuses a grid past the limits.
func (g Grid) Check() error {
	past := func(limit int, what string) error {
		return fmt.Errorf("a volume of %d×%d×%d voxels, past the limit of %d %s; crop it, or resample it", g.Size[0], g.Size[1], g.Size[2], limit, what)
	}
	switch plane := int64(g.Size[0]) * int64(g.Size[1]); {
	case g.Len() > MaxSlices:
		return past(MaxSlices, "slices")
	case plane > maxPlane:
		return past(maxPlane, "in a slice")
	case plane*int64(g.Size[2]) > maxVoxels:
		return past(maxVoxels, "in all")
	case plane*int64(g.Size[2]) > maxRearrange && g.Plane(0) < 0:
		return past(maxRearrange, "for one that is not stored in axial slices")
	}
	return nil
}
