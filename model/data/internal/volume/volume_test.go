package volume

import (
	"errors"
	"image"
	"math"
	"slices"
	"strings"
	"testing"

	"gonum.org/v1/gonum/spatial/r3"
)

// stored saves 3×4×5 voxels, each 100×left + 10×back + head, with the patient's axes in some order and direction.
func stored(spacing [3]float64, order [3]int, flips int) (v Volume) {
	for axis, patient := range order {
		var step [3]float64
		step[patient], step[(patient+1)%3] = spacing[patient]*float64(1-2*(flips>>axis&1)), 0.1 // a little oblique
		v.Size[axis], v.Steps[axis] = 3+patient, r3.Vec{X: step[0], Y: step[1], Z: step[2]}
	}
	v.Planes = func(use func([]float32) error) (err error) {
		for z := range v.Size[2] {
			plane := make([]float32, v.Size[0]*v.Size[1])
			for i := range plane {
				for a, at := range [3]int{i % v.Size[0], i / v.Size[0], z} {
					plane[i] += float32(v.along(axis{a, flips>>a&1 == 1}, at)) * [3]float32{100, 10, 1}[order[a]]
				}
			}
			err = errors.Join(err, use(plane))
		}
		return err
	}
	return v
}

func TestAll48WaysOfStoringGiveTheSameSlices(t *testing.T) {
	for spacing, want := range map[[3]float64]func(slice, x, y int) int{
		{1.2, 1, 1}: func(slice, x, y int) int { return 100*x + 10*y + slice },     // axial
		{5, 1, 1}:   func(slice, x, y int) int { return 100*slice + 10*x + 4 - y }, // sagittal, with the head at the top
		{1, 5, 1}:   func(slice, x, y int) int { return 100*x + 10*slice + 4 - y }, // coronal
	} {
		for _, order := range [][3]int{{0, 1, 2}, {0, 2, 1}, {1, 0, 2}, {1, 2, 0}, {2, 0, 1}, {2, 1, 0}} {
			for flips := range 8 {
				voxels := 0
				err := stored(spacing, order, flips).Slices(func(v float64) float64 { return v / 255 }, func(slice int, img *image.Gray) error {
					for i, got := range img.Pix {
						if voxels++; int(got) != want(slice, i%img.Stride, i/img.Stride) {
							t.Fatalf("spacing %v, order %v, flips %b: slice %d is %v", spacing, order, flips, slice, img.Pix)
						}
					}
					return nil
				})
				if err != nil || voxels != 60 {
					t.Fatal(voxels, err)
				}
			}
		}
	}
}

func TestLimits(t *testing.T) {
	sagittal := [3]r3.Vec{{Y: 1}, {Z: 1}, {X: 1}}
	for want, g := range map[string]Grid{
		"20000 slices": {Size: [3]int{8, 8, 20001}}, "in a slice": {Size: [3]int{5000, 5000, 1}}, "in all": {Size: [3]int{1024, 1024, 1025}},
		"not stored in axial slices": {[3]int{512, 512, 513}, sagittal},
	} {
		if err := g.Check(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	if err := (Grid{[3]int{512, 512, 512}, sagittal}).Check(); err != nil {
		t.Error(err)
	}
}

func at(depths ...float64) (places []Place) {
	for i, z := range depths {
		places = append(places, Place{8, 8, i + 1, r3.Vec{Z: z}, r3.Vec{X: 1}, r3.Vec{Y: 1}})
	}
	return places
}

func with(places []Place, edit func(*Place)) []Place {
	edit(&places[len(places)-1])
	return places
}

func TestStack(t *testing.T) {
	headCT := func() []Place { return at(0, 4, 8, 12, 16, 17, 24, 31, 38, 45) }
	for name, c := range map[string]struct {
		places []Place
		order  []int
	}{
		"by position":           {at(4, 0, 2), []int{1, 2, 0}},
		"a change of spacing":   {headCT(), []int{0, 1, 2, 3, 4, 5, 6, 7, 8, 9}},
		"a cine loop by number": {with(at(0, 0, 0), func(p *Place) { p.Instance = 0 }), []int{2, 0, 1}},
		"views of two sizes":    {[]Place{{Width: 8, Height: 8, Instance: 2}, {Width: 9, Height: 8, Instance: 1}}, []int{1, 0}},
	} {
		if order, _, err := Stack(c.places); !slices.Equal(order, c.order) {
			t.Errorf("%s: %v, %v", name, order, err)
		}
	}
	for name, places := range map[string][]Place{
		"missing slice: inside":       at(0, 2, 4, 8, 10),
		"missing slice: at an end":    at(0, 4, 6),
		"missing slice: two":          at(0, 2, 4, 6, 10, 14, 16, 18, 20),
		"missing slice: at a change":  slices.Delete(headCT(), 5, 6),
		"doubled slice":               at(0, 2, 2, 4),
		"doubled slice: the only one": with(at(0, 0), func(p *Place) { p.Instance = 1 }),
		"mixed sizes":                 with(at(0, 2, 4), func(p *Place) { p.Width = 9 }),
		"two orientations":            with(at(0, 2, 4), func(p *Place) { p.Down = r3.Vec{Z: 1} }),
		"has none":                    with(at(0, 2, 4), func(p *Place) { p.Down = r3.Vec{} }),
	} {
		want, _, _ := strings.Cut(name, ":")
		if _, _, err := Stack(places); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func histogramOf(values ...[]float32) Histogram {
	h, _ := Volume{Planes: func(use func([]float32) error) error { return use(slices.Concat(values...)) }}.Histogram()
	return h
}

func ramp(from, to int) (values []float32) {
	for v := from; v <= to; v++ {
		values = append(values, float32(v))
	}
	return values
}

func TestHistogram(t *testing.T) {
	spikes := []float32{-1e6, 1e6, float32(math.NaN()), float32(math.Inf(1))}
	if black, white := histogramOf(ramp(-300, 1200), spikes).Range(); black != -300 || white != 1200 {
		t.Errorf("with spikes, the range is %g to %g", black, white)
	}
	if black, white := histogramOf(make([]float32, 1e5), ramp(1, 50)).Range(); black != 0 || white != 50 {
		t.Errorf("on a wide background, the range is %g to %g", black, white)
	}
	for name, values := range map[string][]float32{"CT": ramp(-1000, 1500), "magnitude": ramp(0, 3000), "z-scores": ramp(-3, 9), "phase": ramp(-4096, 4095), "nothing": nil} {
		if histogramOf(values).LooksHounsfield() != (name == "CT") {
			t.Errorf("%s is mistaken", name)
		}
	}
}
