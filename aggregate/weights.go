package aggregate

import "slices"

// weightRatio is the most that a site may count for, as a multiple of the pivot: the MinSites-th largest size.
// So MinSites sites always show in the sum, and a false size buys little.
const weightRatio = 4

// pivot is the rank-th largest of some sizes, or the smallest if there are fewer.
func pivot(sizes []uint32, rank int) uint64 {
	if len(sizes) == 0 {
		return 0
	}
	return uint64(slices.Sorted(slices.Values(sizes))[max(0, len(sizes)-rank)])
}

// boundWeights returns what sites of these declared sizes count for in the mean.
func boundWeights(sizes []uint32, minSites int) []uint32 {
	most, weights := weightRatio*pivot(sizes, minSites), make([]uint32, len(sizes))
	for i, size := range sizes {
		weights[i] = uint32(min(uint64(size), most))
	}
	return weights
}

// weigh bounds a cohort's sizes. After a void round the pivot is the smallest, so that any MinSites
// can hide each other, and a large site that always abstains cannot keep the small ones from training.
func (m *Machine) weigh(sizes []uint32) []uint32 {
	if m.head.Voids > 0 {
		return boundWeights(sizes, len(sizes))
	}
	return boundWeights(sizes, m.config.MinSites)
}

// hidesUpdates reports whether MinSites of a roster weigh enough to show beside the cohort's largest.
func (m *Machine) hidesUpdates(roster []*message) bool {
	var weights []uint32
	for _, msg := range roster {
		weights = append(weights, m.cohort.weights[m.cohort.place(msg.author)])
	}
	return weightRatio*weightRatio*pivot(weights, m.config.MinSites) >= uint64(slices.Max(m.cohort.weights))
}
