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

// Classifies reports whether the class metrics mean anything. A trainer's model may have no classes, and findings are none.
func (m Metrics) Classifies() bool { return len(m.Classes) > 0 && m.Count > 0 && !m.Multilabel() }

// Others lists the leading scores that are no class metrics.
func (m Metrics) Others() (scores []Score) {
	scores = m.findingsInBrief()
	for _, name := range slices.Sorted(maps.Keys(m.Means)) {
		scores = append(scores, Score{name, m.Means[name]})
	}
	return scores
}

// A Table sets several scores of a model beside those of its controls, and has all the words that a printer needs.
type Table struct {
	Key      string    `json:"key"` // the cases in the plural, which also starts each metric's name in a sweep
	Name     string    `json:"name"`
	Count    int       `json:"count"`
	Columns  []Column  `json:"columns"`
	Values   []float64 `json:"values"` // the model's, by column
	Controls []Control `json:"controls"`
	Verdict  string    `json:"verdict"` // a sentence for a terminal, with {model} for the model's name
	Note     string    `json:"note"`    // how to read the table, for a page
}

// A Column is one score of a table.
type Column struct {
	Key  string `json:"key"`
	Name string `json:"name"`
	// Rank is 1 for the chief score, and so on. One of rank 0 gets no curve, and no place in a line.
	Rank int `json:"rank"`
}

// A Control is what a model must beat.
type Control struct {
	Key    string    `json:"key"`
	Name   string    `json:"name"`
	Short  string    `json:"short"` // for a legend
	Values []float64 `json:"values"`
	Fixed  bool      `json:"fixed"` // it is the same beside every model
}

// Ranked lists the places of the columns that have a rank.
func (t Table) Ranked() (places []int) {
	for i, column := range t.Columns {
		if column.Rank > 0 {
			places = append(places, i)
		}
	}
	return places
}

// AllTables lists the tables that have cases.
func (m Metrics) AllTables() []Table {
	all := slices.Clone(m.Tables)
	if m.Reports != nil {
		all = append(all, m.Reports.table())
	}
	return slices.DeleteFunc(all, func(t Table) bool { return t.Count == 0 })
}
