package main

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"consilium/model/metrics"
)

// A namedModel is one model's scores, of the same task as those that it is printed with.
type namedModel struct {
	name string
	metrics.Metrics
}

func scoreRow(name string, values []float64) []string {
	row := []string{name}
	for _, value := range values {
		row = append(row, threePlaces(value))
	}
	return row
}

// printTables never gives a score without its controls.
func printTables(w io.Writer, models ...namedModel) {
	for i, first := range models[0].AllTables() {
		rows := [][]string{{fmt.Sprintf("%s of %d %s", first.Name, first.Count, first.Key)}}
		for _, column := range first.Columns {
			rows[0] = append(rows[0], column.Name)
		}
		addControls := func(t metrics.Table, indent string, fixed bool) {
			for _, control := range t.Controls {
				if control.Fixed == fixed {
					rows = append(rows, scoreRow(indent+control.Name, control.Values))
				}
			}
		}
		for _, m := range models {
			t := m.AllTables()[i]
			rows = append(rows, scoreRow("  "+m.name, t.Values))
			addControls(t, "    ", false)
		}
		addControls(first, "  ", true)
		fmt.Fprintln(w)
		printTable(w, rows)
		fmt.Fprintln(w, strings.ReplaceAll(first.Verdict, "{model}", models[0].name))
	}
}

// tablesInBrief gives the ranked scores for a line, and names the controls only at the first.
func tablesInBrief(m *metrics.Metrics) (line string) {
	for _, t := range m.AllTables() {
		t.Controls = slices.SortedFunc(slices.Values(t.Controls), func(a, b metrics.Control) int { return strings.Compare(a.Key, b.Key) })
		for place, i := range t.Ranked() {
			var controls []string
			for _, control := range t.Controls {
				text := threePlaces(control.Values[i])
				if place == 0 {
					text = control.Key + " " + text
				}
				controls = append(controls, text)
			}
			line += fmt.Sprintf("  %s %.3f (%s)", t.Columns[i].Name, t.Values[i], strings.Join(controls, ", "))
		}
	}
	return line
}
