package aggregate

import (
	"maps"
	"math"
	"slices"
)

// A term is an unknown in a sum of scores: a site's exact scores of one version of a held-out set, or its
// noise on them. The model is no part of it, since the count of each class is the same under any.
type term struct {
	site         *site
	set, version int
	noise        bool
}

// An answer is what one site put into a height's sum of each set.
type answer [3][]term

// noteAnswer records what a site that follows its Work reports.
func (w *world) noteAnswer(s *site, work *Work) {
	var a answer
	for set, precision := range work.Precisions {
		if precision == Withheld || s.lacks[set] || !slices.Contains(s.machine.cohort.sets, set) {
			continue
		}
		if a[set] = []term{{s, set, s.version, false}}; precision == Noised {
			a[set] = append(a[set], term{s, set, s.version, true})
		} else {
			w.seen["exact answers"]++
		}
	}
	if w.answers[work.Height] == nil {
		w.answers[work.Height] = map[Key]answer{}
	}
	w.answers[work.Height][s.member.Signing] = a
}

// noteRead takes a sum for read as soon as one share of it is out, whatever comes of the round.
func (w *world) noteRead(height uint64, r *record, members []Member) {
	w.read[height] = nil
	for _, e := range r.Roster {
		w.read[height] = append(w.read[height], members[e.Member].Signing)
	}
}

// checkSubtraction finds a member that can work out another site's exact scores, or how they
// changed with its data, from all the sums that were read and what it sent itself.
func (w *world) checkSubtraction() {
	for _, reader := range w.sites {
		var known span
		for _, height := range slices.Sorted(maps.Keys(w.read)) {
			for set := range 3 {
				sum := combination{}
				for _, key := range w.read[height] {
					for _, t := range w.answers[height][key][set] {
						if t.site != reader {
							sum[t] = 1
						}
					}
				}
				known.add(sum)
			}
		}
		for _, s := range w.sites {
			for set := range 3 {
				for version := range s.version + 1 {
					own, before := term{s, set, version, false}, term{s, set, version - 1, false}
					if len(known.reduce(combination{own: 1})) == 0 || len(known.reduce(combination{own: 1, before: -1})) == 0 {
						w.t.Fatalf("P2: %s can work out the exact scores of %s by subtraction", reader.member.Name, s.member.Name)
					}
				}
			}
		}
	}
}

// A combination is linear, with no coefficient of zero.
type combination map[term]float64

// A span holds combinations in echelon form: none has the leading term of one before it.
type span []struct {
	leading term
	combination
}

func (s span) reduce(c combination) combination {
	for _, row := range s {
		factor := c[row.leading] / row.combination[row.leading]
		for t, coefficient := range row.combination {
			if c[t] -= factor * coefficient; math.Abs(c[t]) < 1e-9 {
				delete(c, t)
			}
		}
	}
	return c
}

func (s *span) add(c combination) {
	for leading := range s.reduce(c) {
		*s = append(*s, span{{leading, c}}...)
		return
	}
}
