package data

import (
	"cmp"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// maxTitleLines is how far down the header may stand.
const maxTitleLines = 50

// reportColumn may come twice, as a manifest that is only for classifying is free to have it. The first counts.
const reportColumn = "report"

// A row is one line of a manifest, with its cells trimmed. A column that the manifest lacks is empty.
type row struct {
	line                                      int
	path, label, patient, split, site, report string
}

// A column is one that a manifest may have, under any of some names.
type column struct {
	names    []string
	flag     string
	required bool
	cell     func(*row) *string
}

func (o Options) columns() []column {
	or := func(chosen string, usual ...string) []string {
		if chosen != "" {
			return []string{chosen}
		}
		return usual
	}
	return []column{
		{or(o.PathColumn, "path"), "--path-column", true, func(r *row) *string { return &r.path }},
		{or(o.LabelColumn, "label"), "--label-column", true, func(r *row) *string { return &r.label }},
		{or(o.PatientColumn, "patient", "patient id"), "--patient-column", o.PatientColumn != "", func(r *row) *string { return &r.patient }},
		{[]string{"split"}, "", false, func(r *row) *string { return &r.split }},
		{or(o.SiteColumn), "--split by:COLUMN", o.SiteColumn != "", func(r *row) *string { return &r.site }},
		{or(o.GroupColumn), "--by", o.GroupColumn != "", func(r *row) *string { return &r.site }},
		{[]string{reportColumn}, "", false, func(r *row) *string { return &r.report }},
	}
}

var inHeading = regexp.MustCompile(`[\s_#\x{FEFF}-]+`)

// places lists where in a header the column stands.
func (c column) places(header []string) (places []int) {
	fold := func(name string) string { return inHeading.ReplaceAllString(key(name), "") }
	for i, cell := range header {
		if slices.ContainsFunc(c.names, func(name string) bool { return fold(name) == fold(cell) }) {
			places = append(places, i)
		}
	}
	return places
}

func newCSV(text string, comma rune) *csv.Reader {
	reader := csv.NewReader(strings.NewReader(text))
	reader.Comma, reader.FieldsPerRecord, reader.TrimLeadingSpace = comma, -1, comma != '\t'
	return reader
}

// findHeader returns the first line that names both the path and the label, and the text below it.
func findHeader(text string, columns []column) (header []string, comma rune, line int, body string, err error) {
	var likeliest []string
	for body = text; body != "" && line < maxTitleLines; {
		line++
		text, body, _ = strings.Cut(body, "\n")
		for _, comma := range ",;\t" {
			reader := newCSV(text[:min(len(text), 1<<16)], comma)
			reader.LazyQuotes = true
			header, _ = reader.Read() // a title need not be CSV
			if columns[0].places(header) != nil && columns[1].places(header) != nil {
				return header, comma, line, body, nil
			}
			if header = slices.DeleteFunc(header, isEmpty); len(header) > len(likeliest) {
				likeliest = header
			}
		}
	}
	return nil, 0, 0, "", fmt.Errorf("has no header with the columns %q and %q in its first %d lines, and the likeliest has %.40q; "+
		"add one, or name yours with --path-column and --label-column", columns[0].names[0], columns[1].names[0], maxTitleLines, likeliest[:min(len(likeliest), 30)])
}

func isEmpty(cell string) bool { return strings.TrimSpace(cell) == "" }

// readRows reads a manifest as spreadsheets save it. Its errors read on from the file's name.
func readRows(file io.Reader, o Options) (rows []row, err error) {
	raw, err := io.ReadAll(transform.NewReader(file, unicode.BOMOverride(unicode.UTF8.NewDecoder())))
	if err != nil {
		return nil, fmt.Errorf("cannot be read (%s); check the disk", cause(err))
	}
	text := strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(raw))
	if strings.ContainsRune(text[:min(len(text), 1024)], 0) {
		return nil, errors.New("is not UTF-8 text, nor UTF-16 with a byte order mark; save it as CSV UTF-8")
	}
	if isEmpty(text) {
		return nil, errors.New("is empty; save the sheet that lists the images as CSV UTF-8")
	}
	columns := o.columns()
	header, comma, headerLine, body, err := findHeader(text, columns)
	if err != nil {
		return nil, err
	}
	places := make([][]int, len(columns))
	for i, c := range columns {
		if places[i] = c.places(header); len(places[i]) > 1 && c.names[0] != reportColumn {
			return nil, fmt.Errorf("line %d has two columns for %q; rename or remove one", headerLine, c.names[0])
		} else if places[i] == nil && c.required {
			return nil, fmt.Errorf("line %d has no column %q, only %.40q; correct %s", headerLine, c.names[0], header[:min(len(header), 30)], c.flag)
		}
	}
	reportAt := len(columns) - 1
	for reader := newCSV(body, comma); ; {
		cells, err := reader.Read()
		if errors.Is(err, io.EOF) {
			return rows, nil
		}
		if bad, ok := errors.AsType[*csv.ParseError](err); ok {
			return nil, strayQuote(headerLine + bad.StartLine)
		}
		line, _ := reader.FieldPos(0)
		r := row{line: headerLine + line}
		for i, c := range columns {
			if places[i] != nil && places[i][0] < len(cells) {
				*c.cell(&r) = strings.Clone(strings.TrimSpace(cells[places[i][0]]))
			}
		}
		// Two ditto marks are valid CSV: one cell, from the end of a cell to the start of another, that swallows the rows between.
		swallows := func(cell string) bool {
			inner, edges := strings.Trim(cell, " "), string(comma)+"\n"
			pasted := strings.HasPrefix(inner, "\n") && strings.HasSuffix(inner, "\n") && strings.TrimSpace(cell) == r.report
			return !pasted && strings.Contains(inner, "\n") && strings.ContainsRune(inner, comma) &&
				strings.ContainsAny(inner[:1], edges) && strings.ContainsAny(inner[len(inner)-1:], edges)
		}
		switch used := r.path + r.label + r.patient + r.split + r.site; {
		case slices.ContainsFunc(cells, swallows):
			return nil, strayQuote(r.line)
		case used == "" || len(cells) == 1 && strings.HasPrefix(cells[0], "#"):
		case columns[0].places([]string{r.path}) != nil && columns[1].places([]string{r.label}) != nil ||
			columns[0].places([]string{r.label}) != nil && columns[1].places([]string{r.path}) != nil: // the header of a second sheet
			places[reportAt] = columns[reportAt].places(cells) // each part may or may not have reports
			if !slices.EqualFunc(columns, places, func(c column, at []int) bool { return slices.Equal(c.places(cells), at) }) {
				return nil, fmt.Errorf("line %d is a second header with other columns than line %d; give both parts the same order", r.line, headerLine)
			}
		case len(cells) > len(header) && !isEmpty(strings.Join(cells[len(header):], "")):
			return nil, fmt.Errorf("line %d has %d cells and the header has %d; put quotes around a cell that holds %q", r.line, len(cells), len(header), comma)
		case strings.ContainsRune(used, '\uFFFD'):
			return nil, fmt.Errorf("line %d is not UTF-8 text; save the file as CSV UTF-8", r.line)
		case len(rows) == maxImages:
			return nil, errTooManyImages
		default:
			if err := cmp.Or(r.checkSplit(), r.checkPatient()); err != nil {
				return nil, err
			}
			rows = append(rows, r)
		}
	}
}

func strayQuote(line int) error {
	return fmt.Errorf(`line %d has a stray or unclosed quote; put quotes around the whole cell, and write a quote inside it as ""`, line)
}

func (r row) checkSplit() error {
	if splitNamed(r.split) == unnamed && !isBlank(key(r.split)) {
		return fmt.Errorf("line %d has the split %.40q; write train, val or test, or leave the cell empty", r.line, r.split)
	}
	return nil
}

var rounded = regexp.MustCompile(`^\d[.,]\d+[eE]\+\d+$`)

func (r row) checkPatient() error {
	if rounded.MatchString(r.patient) {
		return fmt.Errorf("line %d has the patient id %s, which a spreadsheet has rounded; format that column as text and enter the ids again", r.line, r.patient)
	}
	return nil
}
