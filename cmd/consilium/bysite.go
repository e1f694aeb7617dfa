package main

import (
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"consilium/model/metrics"
	"consilium/node"
	"consilium/node/admin"
)

func printBySite(w io.Writer, sites []metrics.SiteResult) {
	if len(sites) == 0 {
		return
	}
	rows := [][]string{{"site", "images", "patients"}}
	for _, f := range figures(sites[0].Metrics) {
		rows[0] = append(rows[0], f.Name)
	}
	for _, site := range sites {
		r := site.Metrics
		row := []string{site.Name, strconv.Itoa(r.Count), "-"}
		if site.External {
			row[0] += " (external)"
		}
		if r.Patients != nil {
			row[2] = strconv.Itoa(*r.Patients)
		}
		for _, f := range figures(r) {
			text := threePlaces(f.Value)
			if f.Key == "auc" {
				text = aucText(r.Metrics)
			}
			if interval := r.Intervals[f.Key]; interval != nil {
				text += fmt.Sprintf(" (%v)", interval)
			}
			row = append(row, text)
		}
		rows = append(rows, row)
	}
	fmt.Fprintln(w)
	printTable(w, rows)
}

// figures are a result's chief scores, whatever its task.
func figures(r metrics.Result) (all []metrics.Figure) {
	if r.Classifies() {
		all = r.Leading()
	}
	for _, score := range r.Others() {
		all = append(all, metrics.Figure{Key: strings.ToLower(score.Name), Score: score})
	}
	return all
}

// printOwnTest is for a site that only validates.
func printOwnTest(w io.Writer, s admin.Status) {
	if s.OwnTest == nil || s.Role != node.Validate.String() {
		return
	}
	seen := "which no other site sees"
	if s.Test != nil && slices.ContainsFunc(s.Test.BySite, func(row metrics.SiteResult) bool { return row.Name == s.Name }) {
		seen = "as published"
	}
	fmt.Fprintf(w, "\nThe external test on this site's images, %s:\n", seen)
	printMetrics(w, s.OwnTest.Metrics)
	printResult(w, *s.OwnTest)
}
