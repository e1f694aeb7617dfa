package admin

import (
	"fmt"
	"maps"
	"slices"

	"consilium/model/metrics"
)

func (r Report) published() []metrics.SiteResult {
	if r.Status.Test == nil {
		return nil
	}
	return r.Status.Test.BySite
}

// external are the results of the sites that had no part in the model.
func (r Report) external() []metrics.SiteResult {
	return slices.DeleteFunc(slices.Clone(r.published()), func(site metrics.SiteResult) bool { return !site.External })
}

// BySite has the leading scores of each site that has published its own.
func (r Report) BySite() Table {
	t := Table{Name: "by_site", Title: "By site", Note: "With 95% intervals. An external site had no part in the model, and is in no other figure."}
	if !r.Simulated {
		t.Note += " A site has a row only if its admin has agreed."
	}
	for _, site := range r.published() {
		m := site.Metrics
		heading, row := []any{"site", "test", "cases", "patients"}, []any{site.Name, "internal", m.Count, ""}
		if site.External {
			row[1] = "external"
		}
		if m.Patients != nil {
			row[3] = *m.Patients
		}
		for _, f := range r.Status.Test.Leading() {
			if r.Status.Test.Classifies() {
				heading, row = append(heading, f.Name), append(row, withInterval(m, f.Key))
			}
		}
		for _, score := range r.Status.Test.Others() {
			cell := ""
			if i := slices.IndexFunc(m.Others(), func(own metrics.Score) bool { return own.Name == score.Name }); i >= 0 {
				cell = metrics.Text(&m.Others()[i].Value)
			}
			heading, row = append(heading, score.Name), append(row, cell)
		}
		if t.Rows == nil {
			t.add(heading...)
		}
		t.add(row...)
	}
	return t
}

// withInterval is empty for an AUC that is undefined.
func withInterval(r metrics.Result, key string) (cell string) {
	for _, f := range r.Leading() {
		if f.Key == key && (key != "auc" || r.HasAUC()) {
			cell = metrics.Text(&f.Value)
		}
	}
	if interval := r.Intervals[key]; interval != nil {
		cell += fmt.Sprintf(" (%s)", interval)
	}
	return cell
}

// CensusTable counts what a census found at all sites.
func (r Report) CensusTable() Table {
	t := Table{Name: "census", Title: "What the sites hold", Rows: [][]string{{"class", "images", "patients"}}}
	if c := r.Status.Census; c != nil {
		t.Note = "'consilium census' also says what the images look like."
		if c.Approximate {
			t.Note = "The counts are approximate. " + t.Note
		}
		for _, class := range slices.Sorted(maps.Keys(c.Classes)) {
			if count := c.Classes[class]; count.Images != nil && count.Patients != nil {
				t.add(class, *count.Images, *count.Patients)
			} else {
				t.add(class, "withheld", "too few to show")
			}
		}
	}
	return t
}
