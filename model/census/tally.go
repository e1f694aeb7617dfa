package census

import (
	"math"
	"slices"
)

// A tally is the last sum. Each patient counts once in its moments, so that a site can tell a difference from chance.
type tally struct {
	images, patients, unidentified int64

	classes    [maxClasses + 1]category
	sizes      [len(sizeBands)]category
	modalities [len(modalities)]category
	looks      [len(looks)]moments
}

// A category counts some of the images, and the patients who have any. share is of each patient's images.
type category struct {
	images, patients int64
	share            moments
}

// moments sum a value, and its square, over patients.
type moments struct{ sum, squares int64 }

const momentUnit = 1 << 10

func (m *moments) add(value float64) {
	fixed := int64(math.Round(value * momentUnit))
	m.sum, m.squares = m.sum+fixed, m.squares+fixed*fixed
}

// over gives the mean and the standard deviation among so many patients.
func (m moments) over(patients int64) (mean, deviation float64) {
	n := float64(max(1, patients))
	mean = float64(m.sum) / n
	return mean / momentUnit, math.Sqrt(max(0, float64(m.squares)/n-mean*mean)) / momentUnit
}

// lanes fixes their order on the wire.
func (t *tally) lanes() []*int64 {
	lanes := []*int64{&t.images, &t.patients, &t.unidentified}
	for _, categories := range [][]category{t.classes[:], t.sizes[:], t.modalities[:]} {
		for i := range categories {
			c := &categories[i]
			lanes = append(lanes, &c.images, &c.patients, &c.share.sum, &c.share.squares)
		}
	}
	for i := range t.looks {
		lanes = append(lanes, &t.looks[i].sum, &t.looks[i].squares)
	}
	return lanes
}

// readTally is nil for lanes of another length.
func readTally(lanes []int64) *tally {
	t := new(tally)
	if len(lanes) != len(t.lanes()) {
		return nil
	}
	for i, lane := range t.lanes() {
		*lane = max(0, lanes[i])
	}
	return t
}

// without is nil unless part can be a part of t.
func (t *tally) without(part *tally) *tally {
	rest, taken := *t, part.lanes()
	for i, lane := range rest.lanes() {
		if *lane -= *taken[i]; *lane < 0 {
			return nil
		}
	}
	return &rest
}

// count leaves the rare classes out of every lane, or a total would give their number away.
func (c Census) count(f *Findings, h Holdings) (lanes []int64) {
	t, places := new(tally), c.places(f, h)
	for _, pictures := range h.patients {
		var counted []picture
		for _, p := range pictures {
			var classes []int
			for _, class := range p.classes {
				if place := places[class]; slices.Contains(f.Common, place) && !slices.Contains(classes, place) {
					classes = append(classes, place)
				}
			}
			if onlyRare := f.Screened && classes == nil && p.classes != nil; !onlyRare {
				p.classes = classes
				counted = append(counted, p)
			}
		}
		t.add(counted)
	}
	for _, lane := range t.lanes() {
		lanes = append(lanes, *lane)
	}
	return lanes
}

// add takes in one patient.
func (t *tally) add(pictures []picture) {
	if len(pictures) == 0 {
		return
	}
	all, images := float64(len(pictures)), map[*category]int64{}
	var means [len(looks)]float64
	for _, p := range pictures {
		for _, class := range p.classes {
			images[&t.classes[class]]++
		}
		images[&t.sizes[p.size]]++
		images[&t.modalities[p.modality]]++
		for i, value := range p.looks {
			means[i] += value / all
		}
		if !p.identified {
			t.unidentified++
		}
	}
	t.images, t.patients = t.images+int64(len(pictures)), t.patients+1
	for c, count := range images {
		c.images, c.patients = c.images+count, c.patients+1
		c.share.add(float64(count) / all)
	}
	for i, mean := range means {
		t.looks[i].add(mean)
	}
}
