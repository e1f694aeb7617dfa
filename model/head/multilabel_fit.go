package head

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
)

// The features are summed over groups of images that overlap: all of them, then those with each finding, and
// then those on which each is unknown.
func (s Settings) groups() int { return 1 + 2*len(s.Classes) }

// groupsOf lists an image's, rising.
func groupsOf(marks []int8) []int {
	groups := []int{0}
	for i, wanted := range []int8{Present, Unknown} {
		for finding, mark := range marks {
			if mark == wanted {
				groups = append(groups, 1+i*len(marks)+finding)
			}
		}
	}
	return groups
}

// censusOfFindings is each finding's census, that of all images, and how far each two groups overlap. There a patient counts once at most.
func (s Settings) censusOfFindings() Step {
	step, binary := s.pooled().census(), s.binary().census()
	all, findings := step, len(s.Classes)
	overlapAt := all.Lanes + findings*binary.Lanes
	if step.Lanes = overlapAt; s.Width > 0 {
		step.Lanes += triangleLen(s.groups())
	}
	step.summarise = func(f *Findings, c Cases, lanes []int64) {
		all.summarise(f, c.pooled(), lanes)
		for finding := range findings {
			binary.summarise(f, c.known(finding), lanes[all.Lanes+finding*binary.Lanes:])
		}
		if s.Width > 0 {
			c.addOverlaps(lanes[overlapAt:])
		}
	}
	step.derive = func(f *Findings, sum total) {
		f.Images, f.Patients = []int64{sane(sum.lanes[0])}, []int64{sane(sum.lanes[1])}
		for finding := range findings {
			binary.derive(s.each(f, finding), sum.part(all.Lanes+finding*binary.Lanes, binary.Lanes))
		}
		if s.Width > 0 {
			f.Summed = f.safeGroups(sum.reals()[overlapAt:])
		}
	}
	return step
}

// known is the labels and the patients of one finding's problem.
func (c Cases) known(finding int) (known Cases) {
	for _, marks := range c.Marks {
		known.Labels = append(known.Labels, int(marks[finding]))
	}
	for _, unit := range c.Units {
		known.Units = append(known.Units, slices.DeleteFunc(slices.Clone(unit), func(image int) bool { return c.Marks[image][finding] == Unknown }))
	}
	return known
}

func (c Cases) addOverlaps(lanes []int64) {
	for _, unit := range c.Units {
		for _, image := range unit {
			groups := groupsOf(c.Marks[image])
			for i, a := range groups {
				for _, b := range groups[:i+1] {
					lanes[triangleLen(a)+b] += max(1, realUnit/int64(len(unit)))
				}
			}
		}
	}
}

// safeGroups chooses those whose sums of features single no one out. Groups that are each large may still do so together:
// left effusions and right ones, less all effusions, leave the one patient with both. So a group must differ from any
// weighted sum of those before it by several patients, or by none. Its pivot in the overlaps' Cholesky factor sums
// their squared residuals, so over the largest that one can have, it is at most their number.
func (f *Findings) safeGroups(overlaps triangle) (safe []bool) {
	const leastApart, rounding = leastPatients / 2, 1e-7
	var basis []int
	var factor triangle
	for group := range overlaps.side() {
		row := make([]float64, len(basis))
		for i, earlier := range basis {
			row[i] = overlaps.row(group)[earlier]
		}
		largest := largestResidual(basis, row, factor.solve(row))
		factor.forward(row)
		apart, enough := overlaps.row(group)[group]-dot(row, row), f.fits(0)
		if group > 0 {
			own := &f.Each[(group-1)%len(f.Each)]
			enough = own.fits(0) && own.fits(1)
		}
		several := apart >= mul(leastApart, mul(largest, largest))
		safe = append(safe, enough && (several || math.Abs(apart) < rounding))
		if enough && several {
			basis, factor = append(basis, group), append(append(factor, row...), math.Sqrt(apart))
		}
	}
	return safe
}

// largestResidual bounds how far one image can lie from a group's regression on the basis, and is at least 1.
// Every image is in group 0, and one of the group's own is in no other that the group does not overlap.
func largestResidual(basis []int, overlaps, coefficients []float64) float64 {
	var highest, lowest, lowestWithin float64 // that the regression can give an image
	for i, c := range coefficients {
		up, down := max(c, 0), min(c, 0)
		if basis[i] == 0 {
			up, down = c, c
		}
		if highest, lowest = highest+up, lowest+down; overlaps[i] > 0 {
			lowestWithin += down
		}
	}
	return max(1, highest, -lowest, 1-lowestWithin)
}

// ridges give each finding's candidates, as shares of the features' mean variance. The first stands if validation cannot choose:
// it was the best by cross-validation on 2,000 chest X-rays. More images want less.
var ridges = [len(candidates)]float64{2, 0.5, 0.05}

// fitFindings finds each finding's discriminants from its groups' sums and one Gram matrix, which needs no label.
// A group that was not summed, of a few images with no mark, stays among those that the finding is told from.
func (s Settings) fitFindings() Step {
	step, width := s.pooled().fit(), s.Width
	all := step
	row := func(lanes []int64, group int) []int64 { // its images, and their sum
		if group > 0 {
			lanes = lanes[all.Lanes+(group-1)*(1+width):]
		}
		return lanes[:1+width]
	}
	step.Lanes, step.sample = all.Lanes+(s.groups()-1)*(1+width), sampleByMarks
	step.summarise = func(f *Findings, c Cases, lanes []int64) {
		all.summarise(f, c.pooled(), lanes)
		for _, image := range slices.Concat(c.Units...) {
			for _, group := range groupsOf(c.Marks[image])[1:] {
				if sum := row(lanes, group); f.Summed[group] && finite(c.Features[image]...) {
					sum[0]++
					for i, value := range c.Features[image] {
						sum[1+i] += quantised(value)
					}
				}
			}
		}
	}
	step.derive = func(f *Findings, sum total) {
		m := readMoments(sum.lanes[:all.Lanes], 1, width)
		if !(m.total.meanDiagonal() > 1.0/featureUnit/featureUnit) {
			return
		}
		f.Typicality, f.ClassMeans = newTypicality(m)
		for _, ridge := range ridges {
			factor := m.total.cholesky(mul(ridge, m.total.meanDiagonal()))
			for finding := 0; finding < len(f.Each) && factor != nil; finding++ {
				present, absent := row(sum.lanes, 1+finding), slices.Clone(row(sum.lanes, 0))
				for i, unknown := range row(sum.lanes, 1+len(f.Each)+finding) {
					absent[i] -= present[i] + unknown
				}
				f.Each[finding].addDiscriminant(factor, absent, present)
			}
		}
	}
	return step
}

// addDiscriminant takes each side's images and sum of features. With two classes, the covariance of all gives the same direction as that within them.
func (f *Findings) addDiscriminant(covariance triangle, absent, present []int64) {
	if min(absent[0], present[0]) < leastPatients || count(f.Named, true) < 2 {
		return
	}
	width := len(present) - 1
	apart, between := make([]float64, width), make([]float64, width)
	for i := range width {
		a, p := float64(absent[1+i])/mul(featureUnit, float64(absent[0])), float64(present[1+i])/mul(featureUnit, float64(present[0]))
		apart[i], between[i] = p-a, mul(0.5, p+a)
	}
	w := covariance.solve(apart)
	weights := slices.Concat(make([]float32, width), convert[float32](w), []float32{0, float32(-dot(w, between))})
	if scale := min(1, startingMargin/dot(w, apart)); finite(weights...) && scale > 0 {
		f.Heads = append(f.Heads, f.newHead(weights, scale, true))
	}
}

// sampleByMarks takes each combination of marks for a class, so that no sum or difference of groups holds a few patients alone.
func sampleByMarks(c Cases, random *rand.Rand) [][]int {
	combinations := map[string]int{}
	c.Labels = make([]int, len(c.Marks))
	for image, marks := range c.Marks {
		key := fmt.Sprint(marks)
		if _, seen := combinations[key]; !seen {
			combinations[key] = len(combinations)
		}
		c.Labels[image] = combinations[key]
	}
	return sampleByClass(c, random)
}
