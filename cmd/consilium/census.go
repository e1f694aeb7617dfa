package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"consilium/model/census"
	"consilium/node/admin"
	"consilium/node/charter"
)

func censusCommand() *cobra.Command {
	return asking(&cobra.Command{Use: "census", Short: "Show what the sites hold together, and how this one differs"}, "", askCensus, printCensus)
}

func askCensus(site admin.Site, ctx context.Context) (*census.Report, error) {
	switch status, err := site.Status(ctx); {
	case err != nil || status.Census != nil:
		return status.Census, err
	case status.Kind != charter.Census:
		return nil, errors.New("this study is no census; name one with --study, or start one with 'consilium study propose NAME --kind census'")
	case status.Done:
		return nil, errors.New(strings.Join(status.Warnings, " "))
	}
	return nil, errors.New("the census is not summed yet; 'consilium status' says what it waits for")
}

func printCensus(w io.Writer, r *census.Report) {
	fmt.Fprintf(w, "%s hold %s images of %s patients.\n", plain(strings.Join(r.Sites, ", ")), humanize.Comma(r.Images), humanize.Comma(r.Patients))
	totals := []census.Totals{r.Totals}
	if r.Here != nil {
		totals = append(totals, *r.Here)
	}
	const unnamed = "(not named)"
	classes := slices.Sorted(maps.Keys(r.Classes))
	if other := r.OtherClasses.Images; other == nil || *other > 0 {
		classes = append(classes, unnamed)
	}
	sizes, modalities, looks := census.Orders()
	printCounts(w, "class", classes, totals, func(t census.Totals) map[string]census.Count {
		counts := map[string]census.Count{unnamed: t.OtherClasses}
		maps.Copy(counts, t.Classes)
		return counts
	})
	printCounts(w, "longer side", sizes, totals, func(t census.Totals) map[string]census.Count { return t.Sizes })
	printCounts(w, "modality", modalities, totals, func(t census.Totals) map[string]census.Count { return t.Modalities })
	rows := [][]string{[]string{"levels of 255", "mean ± SD", "here"}[:1+len(totals)]}
	for _, look := range looks {
		row := []string{look}
		for _, t := range totals {
			row = append(row, fmt.Sprintf("%.0f ± %.0f", t.Appearance[look].Mean, t.Appearance[look].Deviation))
		}
		rows = append(rows, row)
	}
	fmt.Fprintln(w)
	printTable(w, rows)
	if r.Here != nil && len(r.Differences) == 0 {
		fmt.Fprintln(w, "\nThis site's images are like the others', as far as these figures show.")
	}
	for _, difference := range r.Differences {
		fmt.Fprintln(w, "\nAt this site:", plain(difference))
	}
	printRunWarnings(w, r.Warnings)
}

// printCounts has a row for each of the names that the first totals have. The second, if there are any, are this site's.
func printCounts(w io.Writer, heading string, names []string, totals []census.Totals, of func(census.Totals) map[string]census.Count) {
	rows := [][]string{[]string{heading, "images", "share", "patients", "images here", "share", "patients"}[:1+3*len(totals)]}
	for _, name := range names {
		if _, occurs := of(totals[0])[name]; !occurs {
			continue
		}
		row := []string{name}
		for _, t := range totals {
			switch count, occurs := of(t)[name]; {
			case !occurs:
				row = append(row, "0", "0%", "0")
			case count.Images == nil:
				row = append(row, "-", "-", fmt.Sprintf("under %d", census.LeastPatients))
			default:
				row = append(row, humanize.Comma(*count.Images), fmt.Sprintf("%.0f%%", 100*float64(*count.Images)/float64(max(1, t.Images))), humanize.Comma(*count.Patients))
			}
		}
		rows = append(rows, row)
	}
	fmt.Fprintln(w)
	printTable(w, rows)
}
