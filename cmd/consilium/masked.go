package main

import (
	"fmt"
	"io"
	"strconv"

	"consilium/model/data"
	"consilium/model/report/mask"
)

// maskedIn is nil for images with no reports.
func maskedIn(set *data.Set) *mask.Summary {
	if s := mask.Summarise(set); s.Reports > 0 {
		return &s
	}
	return nil
}

func printMasked(w io.Writer, s *mask.Summary) {
	const mostOfAKind = 5
	if s == nil {
		return
	}
	fmt.Fprintf(w, "Reports: %d. Masking changes %d of them before a model learns them. It misses a name that has no title or label.\n\n", s.Reports, s.Changed)
	rows, seen := [][]string{{"masked", "kind", "times"}}, map[string]int{}
	for _, p := range s.Passages {
		if seen[p.Kind]++; seen[p.Kind] <= mostOfAKind {
			rows = append(rows, []string{fmt.Sprintf("%.60q", p.Text), p.Kind, strconv.Itoa(p.Count)})
		}
	}
	shown := len(rows) - 1
	if shown == 0 {
		return
	}
	if printTable(w, rows); shown < len(s.Passages) {
		fmt.Fprintf(w, "And %d more, which --json lists.\n", len(s.Passages)-shown)
	}
	fmt.Fprintln(w)
}
