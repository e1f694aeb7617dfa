package admin

import (
	"cmp"
	"encoding/csv"
	"fmt"
	"io"
	"maps"
	"regexp"
	"slices"
	"strconv"

	"consilium/model/data"
	"consilium/model/metrics"
)

// A Table is one of a report's. Its first row heads the columns, and the first cell of each other row names that.
type Table struct {
	Name        string // of its file
	Title, Note string
	Rows        [][]string
}

// Tables lists all that have rows.
func (r Report) Tables() []Table {
	return slices.DeleteFunc([]Table{
		r.FlowTable(), r.Prevalence(), r.Sites(), r.Methods(), r.CensusTable(), r.BySite(), r.performance(), r.confusion(), r.reliability(), r.roc(), r.rounds(), r.settings(), r.Checklist(),
	}, func(t Table) bool { return len(t.Rows) < 2 })
}

// WriteCSV writes the rows.
func (t Table) WriteCSV(w io.Writer) error {
	rows := make([][]string, len(t.Rows))
	for i, row := range t.Rows {
		for _, cell := range row {
			if !decimal.MatchString(cell) {
				cell = Inert(cell)
			}
			rows[i] = append(rows[i], cell)
		}
	}
	return csv.NewWriter(w).WriteAll(rows)
}

var decimal = regexp.MustCompile(`^-?\d+(\.\d+)?$`)

// Where the comma is the decimal mark, a spreadsheet starts a cell at each semicolon too.
var formulaStart = regexp.MustCompile(`(^|;)([\s\p{Zs}"]*[-=+@＝＋－＠])`)

// Inert keeps a spreadsheet from taking a name for a formula.
func Inert(cell string) string { return formulaStart.ReplaceAllString(cell, "$1'$2") }

func (t *Table) add(cells ...any) {
	var row []string
	for _, cell := range cells {
		row = append(row, text(cell))
	}
	t.Rows = append(t.Rows, row)
}

// text leaves a figure that is undefined empty.
func text(cell any) string {
	switch value := cell.(type) {
	case *float64:
		if value == nil {
			return ""
		}
		return text(*value)
	case float64:
		return strconv.FormatFloat(value, 'f', 6, 64)
	}
	return fmt.Sprint(cell)
}

func (r Report) flowOf() string {
	if r.Simulated {
		return "at all sites"
	}
	return "at " + r.Status.Name
}

// FlowTable goes from the files found to the patients analysed.
func (r Report) FlowTable() Table {
	t := Table{Name: "flow", Title: "From files to patients, " + r.flowOf(), Note: "A frame of a file or an archive counts as an image, and an image with no id as a patient."}
	f := r.Flow
	if f == nil {
		return t
	}
	if !r.Simulated {
		t.Note += " Each site's own report has its flow."
	}
	t.add("stage", "images", "patients")
	t.add("found", f.Read.Images+f.Excluded, "")
	t.add("excluded: unreadable, unlabelled or no image", f.Excluded, "")
	t.add("read", f.Read.Images, f.Read.Patients)
	var external data.Count
	for _, site := range r.external() {
		if r.Simulated { // whose flow covers those sites too
			external.Images, external.Patients = external.Images+site.Metrics.Count, external.Patients+*cmp.Or(site.Metrics.Patients, new(0))
		}
	}
	t.add("left out: a copy, or used before", max(0, f.LeftOut-external.Images), "")
	for i, side := range []data.Count{f.Train, f.Validation, f.Test} {
		t.add([]string{"training", "validation", "test"}[i], side.Images, side.Patients)
	}
	if external.Images > 0 {
		t.add("external test", external.Images, external.Patients)
	}
	return t
}

// Prevalence counts each class on each side, over all sites.
func (r Report) Prevalence() Table {
	t := Table{Name: "prevalence", Title: "Classes, at all sites", Rows: [][]string{{"class"}}}
	for _, class := range r.Classes {
		t.add(class)
	}
	column := func(heading string, cell func(class int) any) {
		t.Rows[0] = append(t.Rows[0], heading)
		for class := range r.Classes {
			t.Rows[1+class] = append(t.Rows[1+class], text(cell(class)))
		}
	}
	scored := func(side string, m *metrics.Metrics) bool {
		if m == nil || m.Count <= 0 || len(m.Classes) != len(r.Classes) {
			return false
		}
		if m.Noise > 0 {
			side += " " + r.Scored(*m).Counted
		} else if m.Noised {
			side += " images, noised"
		} else {
			side += " images"
		}
		column(side, func(class int) any { return m.Images(class) })
		return true
	}
	if len(r.Census) == len(r.Classes) && r.Status.Budget != nil {
		column("training "+r.Unit()+"s, noised", func(class int) any { return r.Census[class].Patients })
	} else if len(r.Census) == len(r.Classes) {
		column("training images", func(class int) any { return r.Census[class].Images })
		column("training patients", func(class int) any { return r.Census[class].Patients })
		t.Note = "A training patient counts for each class that they have an image of. "
	}
	scored("validation", r.Validation)
	if test := r.Status.Test; test != nil && scored("test", &test.Metrics) {
		if p := test.ByPatient; p != nil && len(p.Classes) == len(r.Classes) {
			column("test patients", func(class int) any { return p.Images(class) })
			t.Note += "A test patient counts for the commonest of their labels."
		}
		column("test prevalence", func(class int) any { return fmt.Sprintf("%.3f", float64(test.Images(class))/float64(test.Count)) })
	}
	if len(t.Rows[0]) == 1 {
		t.Rows = nil
	}
	return t
}

// Sites says who contributed what.
func (r Report) Sites() Table {
	t := Table{Name: "sites", Title: "Who contributed", Note: "The sites declare their sizes, which a stopped node does not know."}
	sizes, names := map[string]string{}, slices.Clone(r.Members)
	for _, p := range r.Peers {
		if p.TrainCount > 0 && r.Makes() {
			sizes[p.Name] = strconv.Itoa(p.TrainCount)
		}
	}
	if r.Flow != nil && !r.Simulated {
		sizes[r.Status.Name] = strconv.Itoa(r.Flow.Train.Images)
	}
	rounds := map[string]string{}
	for _, a := range r.Attendance {
		if rounds[a.Name] = fmt.Sprintf("%d of %d", a.Trained, a.Rounds); !slices.Contains(names, a.Name) {
			names = append(names, a.Name) // who has left since
		}
	}
	var validated, tested []string
	if r.Validation != nil {
		validated = r.Validation.Sites
	}
	if r.Status.Test != nil {
		tested = r.Status.Test.Sites
	}
	yes := map[bool]string{true: "yes", false: "no"}
	t.add("site", "training cases", "rounds trained", "in the validation", "in the test")
	for _, name := range names {
		test := yes[slices.Contains(tested, name)]
		if slices.ContainsFunc(r.external(), func(site metrics.SiteResult) bool { return site.Name == name }) {
			test = "external"
		}
		t.add(name, sizes[name], rounds[name], yes[slices.Contains(validated, name)], test)
	}
	for i := 0; i < len(t.Rows) && !r.Makes(); i++ { // nothing trained or validated
		t.Rows[i], t.Note = slices.Delete(t.Rows[i], 1, 4), ""
	}
	if r.Counts() {
		t.Rows = nil
	}
	if r.Simulated {
		t.Note = ""
	}
	return t
}

func (r Report) settings() Table {
	t := Table{Name: "settings", Rows: [][]string{{"key", "value"}}}
	for _, key := range slices.Sorted(maps.Keys(r.Settings)) {
		t.add(key, r.Settings[key])
	}
	return t
}
