package metrics

import (
	"math/rand/v2"
	"slices"
)

// Images is the number of images of each class in a tally.
func (t Tally) Images(classes int) []int64 {
	images := make([]int64, classes)
	for i, count := range t.Counts[:classes*classes] {
		images[i/classes] += count
	}
	return images
}

// CountNoise is one or two either way. It leaves zero alone, so that it makes up no class. Only a count of one can vanish, which keeps zero from being certain.
func CountNoise(count int64, random *rand.Rand) int64 {
	return min(count, max(1, count-1), 1+random.Int64N(2)) * (2*random.Int64N(2) - 1)
}

// Noised returns the tally of a set that has a few of its images dropped or doubled. The size of each class moves by
// perSet, which must be the same under every model, or rounds would average it away. perAnswer moves one count of its errors.
func (t Tally) Noised(classes int, perSet, perAnswer *rand.Rand) Tally {
	matrix := slices.Clone(t.Counts[:classes*classes])
	for class, images := range t.Images(classes) {
		row := matrix[class*classes:][:classes]
		commonest := slices.Index(row, slices.Max(row))
		change := CountNoise(images, perSet)
		if images+change == 0 && images == sum(matrix) { // a site with images must not seem to have none
			change = -change
		}
		for _, other := range perAnswer.Perm(classes) {
			if other != commonest && row[other] > 0 {
				moved := perAnswer.Int64N(3) - 1
				row[other], row[commonest] = row[other]+moved, row[commonest]-moved
				break
			}
		}
		if row[commonest] += change; row[commonest] < 0 {
			copy(row, t.Counts[class*classes:])
			resize(row, images+change, perAnswer)
		}
	}
	return t.with(matrix, classes, perAnswer)
}

// Thinned returns the tally of so many of its images, drawn evenly.
func (t Tally) Thinned(classes int, images int64, random *rand.Rand) Tally {
	matrix := slices.Clone(t.Counts[:classes*classes])
	resize(matrix, images, random)
	return t.with(matrix, classes, random)
}

// with gives a tally another confusion matrix. The histograms and the loss follow, or they would give the old one away.
func (t Tally) with(matrix []int64, classes int, random *rand.Rand) Tally {
	old := t.Counts[:classes*classes]
	t.Counts = slices.Concat(matrix, t.Counts[len(old):])
	t.Loss = int64(float64(t.Loss) * ratio(float64(sum(matrix)), int(sum(old))))
	called := func(matrix []int64, class int) (rightly, wrongly int64) {
		for label := range classes {
			wrongly += matrix[label*classes+class]
		}
		rightly = matrix[class*classes+class]
		return rightly, wrongly - rightly
	}
	for class, images := range t.Images(classes) {
		positive, negative := t.histograms(class, classes)
		oldHits, oldAlarms := called(old, class)
		hits, alarms := called(matrix, class)
		resizeHalves(positive, images, oldHits, hits, random)
		resizeHalves(negative, sum(matrix)-images, oldAlarms, alarms, random)
	}
	return t
}

// resizeHalves brings a histogram to a total. Its upper half, the scores over one half, changes as the images called that class did.
func resizeHalves(histogram []int64, total, calledBefore, called int64, random *rand.Rand) {
	lower, upper := histogram[:scoreBins/2], histogram[scoreBins/2:]
	above := min(total, sum(upper)*max(called, 0)/max(calledBefore, 1))
	if sum(lower) == 0 {
		above = total
	}
	resize(upper, above, random)
	resize(lower, total-above, random)
}

// resize scales counts to a total by systematic sampling, so that each moves by its share and none appears from nothing.
func resize(counts []int64, total int64, random *rand.Rand) {
	before := sum(counts)
	if before == 0 {
		return
	}
	var passed, given int64
	offset := random.Int64N(before)
	for i, count := range counts {
		passed += count
		counts[i] = (passed*total+offset)/before - given
		given += counts[i]
	}
}

func sum(counts []int64) (total int64) {
	for _, count := range counts {
		total += count
	}
	return total
}

// Consistent reports whether a tally could be one of real images: no count is negative, and the histograms agree with the matrix.
func (t Tally) Consistent(classes int) bool {
	if slices.ContainsFunc(t.Counts, func(count int64) bool { return count < 0 }) || t.Loss < 0 {
		return false
	}
	all := sum(t.Counts[:classes*classes])
	for class, images := range t.Images(classes) {
		if positive, negative := t.histograms(class, classes); sum(positive) != images || sum(negative) != all-images {
			return false
		}
	}
	return true
}
