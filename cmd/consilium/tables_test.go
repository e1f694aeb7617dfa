package main

import (
	"strings"
	"testing"

	"consilium/model/metrics"
	"consilium/node/admin"
)

func TestATableOfAnyTaskIsShown(t *testing.T) {
	m := metrics.Metrics{Count: 7, Tables: []metrics.Table{{
		Key: "masks", Name: "Outlines", Count: 7, Verdict: "So does {model}.", Note: "A blank mask is the floor.",
		Columns:  []metrics.Column{{Key: "dice", Name: "Dice", Rank: 1}, {Key: "iou", Name: "IoU"}},
		Values:   []float64{0.75, 0.5},
		Controls: []metrics.Control{{Key: "blank", Name: "a blank mask", Short: "none", Values: []float64{0.25, 0.125}, Fixed: true}},
	}}}
	var text, page strings.Builder
	printTables(&text, namedModel{"ours", m}, namedModel{"theirs", m})
	const want = `
Outlines of 7 masks  Dice   IoU
  ours               0.750  0.500
  theirs             0.750  0.500
  a blank mask       0.250  0.125
So does ours.
`
	if text.String() != want {
		t.Errorf("got %s", &text)
	}
	if got := tablesInBrief(&m); got != "  Dice 0.750 (blank 0.250)" {
		t.Errorf("the line has %q", got)
	}
	report := admin.Report{Status: admin.Status{Test: &metrics.Result{Metrics: m}}, History: []admin.Round{{Round: 1, Validation: &m}}, Compare: map[string]metrics.Metrics{"pooled": m}}
	if err := report.Write(&page); err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{"<th>IoU</th><td>0.500</td><td>0.125</td>", "Outlines of the pooled model", "<h2>Outlines: Dice</h2>", "</svg>none<", "is the floor"} {
		if !strings.Contains(page.String(), want) {
			t.Errorf("the model card lacks %q", want)
		}
	}
}

func TestDraftsInALine(t *testing.T) {
	scores := func(value float64) metrics.TextScores { return metrics.TextScores{RougeL: value, FindingF1: value / 2} }
	m := &metrics.Metrics{Reports: &metrics.Drafts{Count: 2, Model: scores(0.8), Constant: scores(0.4), Shuffled: scores(0.2)}}
	if got := tablesInBrief(m); got != "  ROUGE-L 0.800 (constant 0.400, shuffled 0.200)  finding F1 0.400 (0.200, 0.100)" {
		t.Errorf("got %q", got)
	}
}
