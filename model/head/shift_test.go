package head

import (
	"math"
	"testing"
)

// shifts fits all the sites' cases together, and gives each site's Shift.
func shifts(width int, sites ...Cases) (found []float64) {
	var all Cases
	for _, c := range sites {
		for _, unit := range c.Units {
			all.Units = append(all.Units, nil)
			for _, image := range unit {
				all.Units[len(all.Units)-1] = append(all.Units[len(all.Units)-1], len(all.Labels))
				all.Labels, all.Features = append(all.Labels, c.Labels[image]), append(all.Features, c.Features[image])
			}
		}
	}
	s := settings(3, false, "")
	s.Width = width
	f := s.Local(all, Cases{})
	for _, c := range sites {
		found = append(found, f.Shift(c))
	}
	return found
}

func TestOnlyTheSiteThatIsShiftedIsFar(t *testing.T) {
	const width, by = 20, 4
	random := seeded(1)
	odd := draw(random, width, 20, 200, 100)
	for _, x := range odd.Features {
		x[9] += by
	}
	got := shifts(width, odd, draw(random, width, 200, 20, 100), draw(random, width, 100, 100, 100), draw(random, width, 100, 100, 100), draw(random, width, 0, 100, 200))
	if math.Abs(got[0]-by) > 0.5 || max(got[1], got[2], got[3], got[4]) > FarShift/2.0 {
		t.Errorf("the shifts are %.2f, want %d at the first site alone", got, by)
	}
}

func TestNeitherLabelSkewNorFewPatientsAreAShift(t *testing.T) {
	const width = 100
	random := seeded(2)
	few := draw(random, width, 2, 2, 2) // six patients, with the same image thirty times
	for i, unit := range few.Units {
		for range 29 {
			few.Units[i] = append(few.Units[i], unit[0])
		}
	}
	for _, sites := range [][]Cases{
		{draw(random, width, 500, 10, 0), draw(random, width, 10, 500, 0), draw(random, width, 0, 0, 500), draw(random, width, 6, 6, 0), {}},
		{few, draw(random, width, 900, 900, 900)},
	} {
		for site, shift := range shifts(width, sites...) {
			if !(shift < FarShift/2.0) {
				t.Errorf("site %d of %d has a shift of %.2f", site, len(sites), shift)
			}
		}
	}
}
