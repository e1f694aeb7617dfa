package census

import (
	"fmt"
	"maps"
	"slices"

	"github.com/dustin/go-humanize"
)

// Tables give the classes, sizes, modalities and appearance, for a terminal or a page. Each starts with a heading,
// and has this site's part beside the whole.
func (r *Report) Tables() [][][]string {
	totals := []Totals{r.Totals}
	if r.Here != nil {
		totals = append(totals, *r.Here)
	}
	const unnamed = "(not named)"
	classes := slices.Sorted(maps.Keys(r.Classes))
	if other := r.OtherClasses.Images; other == nil || *other > 0 {
		classes = append(classes, unnamed)
	}
	sizes, modalities, looks := Orders()
	appearance := [][]string{[]string{"levels of 255", "mean ± SD", "here"}[:1+len(totals)]}
	for _, look := range looks {
		row := []string{look}
		for _, t := range totals {
			row = append(row, fmt.Sprintf("%.0f ± %.0f", t.Appearance[look].Mean, t.Appearance[look].Deviation))
		}
		appearance = append(appearance, row)
	}
	return [][][]string{
		countsTable("class", classes, totals, func(t Totals) map[string]Count {
			counts := map[string]Count{unnamed: t.OtherClasses}
			maps.Copy(counts, t.Classes)
			return counts
		}),
		countsTable("longer side", sizes, totals, func(t Totals) map[string]Count { return t.Sizes }),
		countsTable("modality", modalities, totals, func(t Totals) map[string]Count { return t.Modalities }),
		appearance,
	}
}

// countsTable has a row for each of the names that the first totals have. The second, if there are any, are this site's.
func countsTable(heading string, names []string, totals []Totals, of func(Totals) map[string]Count) [][]string {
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
				row = append(row, "-", "-", fmt.Sprintf("under %d", LeastPatients))
			default:
				row = append(row, humanize.Comma(*count.Images), fmt.Sprintf("%.0f%%", 100*float64(*count.Images)/float64(max(1, t.Images))), humanize.Comma(*count.Patients))
			}
		}
		rows = append(rows, row)
	}
	return rows
}
