package metrics

import (
	"maps"
	"slices"
)

// A Score is one figure of a model, named as a table would head it.
type Score struct {
	Name  string
	Value float64
}

// Classifies reports whether the class metrics mean anything. A trainer's model may have no classes.
func (m Metrics) Classifies() bool { return len(m.Classes) > 0 && m.Count > 0 }

// Others lists the leading scores that are no class metrics.
func (m Metrics) Others() (scores []Score) {
	for _, name := range slices.Sorted(maps.Keys(m.Means)) {
		scores = append(scores, Score{name, m.Means[name]})
	}
	return scores
}
