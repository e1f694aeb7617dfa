package data

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/width"
)

// maxTitleLines is how far down the header may stand.
const maxTitleLines = 50

// A line is a row of a CSV file or of a workbook's sheet, as it is written.
type line struct {
	number int
	cells  []string
	comma  rune // zero in a workbook
}

func (l line) cell(i int) string {
	if i < len(l.cells) {
		return l.cells[i]
	}
	return ""
}

// A table is a manifest's rows.
type table struct {
	rows     []row
	labels   []string // the headings of the label columns
	warnings []string
}

// A row has the cells of a line that count, trimmed. A column that the manifest lacks is empty.
type row struct {
	line                               int
	path, patient, split, site, report string
	caseID                             string
	labels                             []string
}

// A column is one that a manifest may have, under any of some names.
type column struct {
	names    []string
	flag     string
	required bool
	cell     func(*row) *string
}

// columns begins with the path and the labels, and ends with the report.
func (o Options) columns() []column {
	or := func(chosen string, usual ...string) []string {
		if chosen != "" {
			return []string{chosen}
		}
		return usual
	}
	columns := []column{{or(o.PathColumn, "path"), "--path-column", true, func(r *row) *string { return &r.path }}}
	cases := column{or(o.CaseColumn), "--case-column", o.CaseColumn != "", func(r *row) *string { return &r.caseID }}
	if o.unlabelled { // the path stands in for the label, and there is no report
		return append(columns, column{columns[0].names, columns[0].flag, true, func(r *row) *string { return &r.labels[0] }}, cases, column{})
	}
	for i, name := range o.labelColumns() {
		columns = append(columns, column{[]string{name}, "--label-column", true, func(r *row) *string { return &r.labels[i] }})
	}
	return append(columns, []column{
		{or(o.PatientColumn, "patient", "patient id"), "--patient-column", o.PatientColumn != "", func(r *row) *string { return &r.patient }},
		{or(o.SplitColumn, "split"), "--split-column", o.SplitColumn != "", func(r *row) *string { return &r.split }},
		cases,
		{or(o.SiteColumn), "--split by:COLUMN", o.SiteColumn != "", func(r *row) *string { return &r.site }},
		{or(o.GroupColumn), "--by", o.GroupColumn != "", func(r *row) *string { return &r.site }},
		{[]string{"report"}, "", false, func(r *row) *string { return &r.report }},
	}...)
}

// A hyphen that ends a heading is a sign, as in HER2-.
var inHeading = regexp.MustCompile(`[\s_#\x{FEFF}]+|-+([^-])`)

func foldHeading(name string) string {
	return inHeading.ReplaceAllString(key(width.Fold.String(name)), "$1")
}

// places lists where in a header the column stands.
func (c column) places(header []string) (places []int) {
	for i, cell := range header {
		if slices.ContainsFunc(c.names, func(name string) bool { return foldHeading(name) == foldHeading(cell) }) {
			places = append(places, i)
		}
	}
	return places
}

func (c column) missingFrom(header line) error {
	return fmt.Errorf("line %d has no column %q, only %.40q; name the right one with %s",
		header.number, c.names[0], header.cells[:min(len(header.cells), 30)], c.flag)
}

var errEmpty = errors.New("is empty; name the sheet that lists the images")

// findHeader returns the first line that names both the path and the label.
func (o Options) findHeader(top []line) (line, error) {
	columns := o.columns()
	pathColumn, labelColumn := columns[0], columns[1]
	if i := slices.IndexFunc(top, func(l line) bool { return pathColumn.places(l.cells) != nil && labelColumn.places(l.cells) != nil }); i >= 0 {
		return top[i], nil
	}
	if top = slices.DeleteFunc(top, func(l line) bool { return l.filled() == 0 }); len(top) == 0 {
		return line{}, errEmpty
	}
	for _, l := range top {
		if pathColumn.places(l.cells) != nil {
			return line{}, labelColumn.missingFrom(l)
		} else if labelColumn.places(l.cells) != nil {
			return line{}, pathColumn.missingFrom(l)
		}
	}
	// A header is followed by a row that splits as it does, which a title is not.
	likeliest := top[0]
	for i, l := range top {
		next := slices.IndexFunc(top[i+1:], func(below line) bool { return below.comma == l.comma })
		if l.filled() > 1 && (next < 0 || top[i+1+next].filled() > 1) {
			likeliest = l
			break
		}
	}
	if o.unlabelled {
		return line{}, pathColumn.missingFrom(likeliest)
	}
	return line{}, fmt.Errorf("has no header with the columns %q and %q in its first %d lines, and the likeliest, line %d, has %.40q; "+
		"add one, or name yours with --path-column and --label-column",
		pathColumn.names[0], labelColumn.names[0], maxTitleLines, likeliest.number, likeliest.cells[:min(len(likeliest.cells), 30)])
}

func isFilled(cell string) bool { return strings.TrimSpace(cell) != "" }

func (l line) filled() (count int) {
	for _, cell := range l.cells {
		if isFilled(cell) {
			count++
		}
	}
	return count
}

// newTable takes the columns that count from the lines below a header. Its errors read on from the file's name.
func (o Options) newTable(header line, lines iter.Seq2[line, error]) (*table, error) {
	t, columns := &table{}, o.columns()
	places, reportAt := make([][]int, len(columns)), len(columns)-1
	for i, c := range columns {
		// A manifest that is only for classifying is free to have two reports. The first counts.
		if places[i] = c.places(header.cells); len(places[i]) > 1 && i != reportAt {
			return nil, fmt.Errorf("line %d has two columns for %q; rename or remove one", header.number, c.names[0])
		} else if places[i] == nil && c.required {
			return nil, c.missingFrom(header)
		}
	}
	for i := range o.labelColumns() {
		t.labels = append(t.labels, tidy(header.cells[places[1+i][0]]))
	}
	unused := newSplitSearch(header, slices.Concat(places...))
	pathHeading, labelHeading := foldHeading(columns[0].names[0]), foldHeading(columns[1].names[0])
	for l, err := range lines {
		if err != nil {
			return nil, err
		}
		r := row{line: l.number, labels: make([]string, len(t.labels))}
		for i, c := range columns {
			if places[i] != nil {
				*c.cell(&r) = strings.Clone(asText(strings.TrimSpace(l.cell(places[i][0]))))
			}
		}
		if label := foldHeading(r.labels[0]); label == labelHeading && foldHeading(r.path) == pathHeading ||
			label == pathHeading && foldHeading(r.path) == labelHeading { // the header of a second sheet
			places[reportAt] = columns[reportAt].places(l.cells) // each part may or may not have reports
			if !slices.EqualFunc(columns, places, func(c column, at []int) bool { return slices.Equal(c.places(l.cells), at) }) {
				return nil, fmt.Errorf("line %d is a second header with other columns than line %d; give both parts the same order", r.line, header.number)
			}
			continue
		}
		used, comment := append([]string{r.path, r.patient, r.split, r.site, r.caseID}, r.labels...), len(l.cells) == 1 && strings.HasPrefix(l.cells[0], "#")
		if err := l.checkCSV(len(header.cells), r.report); err != nil {
			return nil, err
		} else if comment || !slices.ContainsFunc(used, isFilled) {
			continue
		}
		if err := cmp.Or(checkCells(r.line, used), r.checkSplit(), r.checkIDs()); err != nil {
			return nil, err
		}
		r.report = strings.ToValidUTF8(r.report, "\uFFFD")
		t.rows = append(t.rows, r)
		unused.see(l)
	}
	if len(t.rows) == 0 {
		return nil, fmt.Errorf("has no rows below its header on line %d; add one for each image", header.number)
	}
	if !slices.ContainsFunc(t.rows, func(r row) bool { return splitNamed(r.split) != unnamed }) {
		t.warnings = unused.warnings()
	}
	return t, nil
}

// asText undoes ="007", by which an export keeps Excel from reading an id as a number.
func asText(cell string) string {
	if inner, guarded := strings.CutPrefix(cell, `="`); guarded {
		return strings.TrimSuffix(inner, `"`)
	}
	return cell
}

// uncalculated stands in for a formula whose value the workbook does not hold.
const uncalculated = "#UNCALCULATED"

// failedFormulas lacks #N/A, which is a missing value.
var failedFormulas = []string{"#REF!", "#VALUE!", "#NAME?", "#DIV/0!", "#NUM!", "#NULL!", "#SPILL!", "#CALC!", uncalculated}

func checkCells(line int, cells []string) error {
	for _, cell := range cells {
		if strings.ContainsRune(cell, utf8.RuneError) {
			return fmt.Errorf("line %d has letters that are damaged or in a second encoding, in %.40q; type them again, and save the file as CSV UTF-8", line, cell)
		} else if slices.Contains(failedFormulas, cell) {
			return fmt.Errorf("line %d has a formula with no value (%s); open the sheet in a spreadsheet, mend it there, and save it", line, cell)
		}
	}
	return nil
}

func (r row) checkSplit() error {
	if splitNamed(r.split) == unnamed && r.split != "" && !isBlank(key(r.split)) {
		return fmt.Errorf("line %d has the split %.40q; write train, val or test, or leave the cell empty", r.line, r.split)
	}
	return nil
}

func (r row) checkCase(o Options) error {
	if o.CaseColumn != "" && isBlank(key(r.caseID)) {
		return fmt.Errorf("line %d has nothing in the column %q; give each row the id of its case", r.line, o.CaseColumn)
	}
	return nil
}

var rounded = regexp.MustCompile(`^\d([.,]\d+)?[eE]\+\d+$`)

func (r row) checkIDs() error {
	for _, id := range [][2]string{{"patient", r.patient}, {"case", r.caseID}} {
		if rounded.MatchString(id[1]) {
			return fmt.Errorf("line %d has the %s id %s, which a spreadsheet has rounded; format that column as text and enter the ids again", r.line, id[0], id[1])
		}
	}
	return nil
}
