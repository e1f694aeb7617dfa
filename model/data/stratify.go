package data

import (
	"cmp"
	"slices"
)

// enoughPatients is the fewest, of a class or of a site, that give each held-out side one.
const enoughPatients = 5

// stratify moves fresh units from training to a side that is short of their class. It moves no one the other way, so
// all who train would train by the rule alone: a model's rule then tells who is safe to test on, even with no record.
func (s split) stratify(fresh []int) {
	counts, places := s.all.Counts(), map[int]int{}
	for _, u := range fresh {
		if !slices.ContainsFunc(s.units[u], func(i int) bool { return s.parts[i] != train }) {
			places[u] = s.rule.place(s.all.samples[s.units[u][0]])
		}
	}
	// A patient counts for the rarest of their classes.
	strata, everyone := make([][]int, len(counts)), make([]int, len(s.units))
	for u, unit := range s.units {
		rarest := slices.MinFunc(unit, func(a, b int) int {
			return cmp.Or(counts[s.all.Label(a)]-counts[s.all.Label(b)], s.all.Label(a)-s.all.Label(b))
		})
		strata[s.all.Label(rarest)], everyone[u] = append(strata[s.all.Label(rarest)], u), u
	}
	for _, stratum := range append(strata, everyone) {
		for _, side := range []part{test, validation} {
			if !s.named[side] {
				s.fill(side, stratum, places)
			}
		}
	}
}

// fill takes those of the free units that the hash put nearest to the side, and leaves at least one to train on.
func (s split) fill(side part, stratum []int, free map[int]int) {
	var have [test + 1]int
	var candidates []int
	for _, u := range stratum {
		have[s.parts[s.units[u][0]]]++
		if _, is := free[u]; is {
			candidates = append(candidates, u)
		}
	}
	want := int(s.rule.of(side)*float64(len(stratum)) + 1e-9)
	if len(stratum) >= enoughPatients {
		want = max(want, 1)
	}
	slices.SortStableFunc(candidates, func(a, b int) int { return free[a] - free[b] })
	if side == validation {
		slices.Reverse(candidates)
	}
	for _, u := range candidates[:max(0, min(want-have[side], have[train]-1, len(candidates)))] {
		delete(free, u)
		for _, i := range s.units[u] {
			s.parts[i] = side
		}
	}
}
