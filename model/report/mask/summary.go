package mask

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"consilium/model/data"
)

// A Summary says what masking takes out of a set's reports. It quotes them, so it stays at the site.
type Summary struct {
	Reports int `json:"reports"`
	// Changed is how many of the reports lose something.
	Changed int `json:"changed"`
	// Passages come by kind, and then the commonest first.
	Passages []Count `json:"passages"`
}

// A Count is how often a passage was masked.
type Count struct {
	Kind  string `json:"kind"`
	Text  string `json:"text"`
	Count int    `json:"count"`
}

// Summarise passes over the images that have no report.
func Summarise(set *data.Set) Summary {
	s, counts := Summary{Passages: []Count{}}, map[Passage]int{}
	for i := range set.Len() {
		if strings.TrimSpace(set.Report(i)) == "" {
			continue
		}
		_, passages := Apply(set.Report(i))
		s.Reports, s.Changed = s.Reports+1, s.Changed+min(len(passages), 1)
		for _, p := range passages {
			counts[p]++
		}
	}
	for _, p := range slices.SortedFunc(maps.Keys(counts), func(a, b Passage) int {
		return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(counts[b], counts[a]), cmp.Compare(a.Text, b.Text))
	}) {
		s.Passages = append(s.Passages, Count{p.Kind, p.Text, counts[p]})
	}
	return s
}
