package data

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// evidence is what a cell says of a finding. Among several rows of one image the highest counts, so its findings are their union.
type evidence uint8

const (
	unsaid evidence = iota
	denied
	doubted
	asserted
)

func (e evidence) mark() byte {
	return [...]byte{unsaid: markUnknown, denied: markAbsent, doubted: markUnknown, asserted: markPresent}[e]
}

// A claim is evidence of a finding, which has its name after the class map.
type claim struct {
	finding string
	evidence
}

// A statement is what one row says: of some findings, and of all others.
type statement struct {
	claims []claim
	others evidence
}

// A findingRow is a row of a manifest or of an archive's labels. Those of one image have the same key.
type findingRow struct {
	line  int
	key   string
	cells []string
}

// A findingReader turns rows into marks. Its errors read on from the file's name.
type findingReader struct {
	renames   classMap
	separator string
	findings  []string // the model's, or else those that the rows name
	private   bool     // as in Options
	lists     bool     // the cells name the findings
	warnings  []string
}

func (r *findingReader) warn(format string, args ...any) {
	r.warnings = append(r.warnings, fmt.Sprintf(format, args...))
}

// readFindings gives each row the marks of its image, and tells the listing what the findings are.
func (l *listing) readFindings(headings []string, rows []findingRow, o Options) (marks []string, err error) {
	r := findingReader{separator: o.LabelSeparator, findings: o.Classes, private: o.Private}
	if r.renames, err = o.renames(); err != nil {
		return nil, err
	}
	var statements []statement
	if r.lists = !r.hasColumns(headings, rows); r.lists {
		statements, err = r.readLists(rows)
	} else {
		statements, err = r.readColumns(headings, rows)
	}
	if err == nil {
		marks, err = r.merge(rows, statements)
	}
	l.findings, l.labelWarnings, l.warnings = r.findings, r.warnings, append(l.warnings, r.warnings...)
	return marks, err
}

// labelFindings is readLabels for findings.
func (l *listing) labelFindings(headings []string, located []locatedRow, o Options) ([]label, error) {
	rows := make([]findingRow, len(located))
	for i, r := range located {
		rows[i] = findingRow{r.line, cmp.Or(r.folder, r.files[0]), r.labels}
	}
	all, err := l.readFindings(headings, rows, o)
	labels := make([]label, len(all))
	for i, marks := range all {
		if labels[i] = (label{name: marks, class: marks}); strings.Count(marks, string(markUnknown)) == len(marks) {
			labels[i] = label{lack: blank}
		}
	}
	return labels, err
}

// place finds where each name that the rows use stands among the findings. It is −1 for one that the model lacks.
func (r *findingReader) place(statements []statement) (map[string]int, error) {
	var names []string
	places, keys := map[string]int{}, map[string]bool{}
	for _, s := range statements {
		for _, c := range s.claims {
			if _, seen := places[c.finding]; !seen {
				places[c.finding], keys[classKey(c.finding)] = -1, true
			}
			names = append(names, c.finding)
		}
	}
	switch {
	case r.findings != nil:
	case len(keys) == 0:
		return nil, fmt.Errorf("names no finding; name another --label-column")
	case len(keys) > maxClasses:
		return nil, fmt.Errorf("names %d findings, such as %.40q, and the limit is %d; choose among them with --classes, or name another --label-column", len(keys), names[0], maxClasses)
	default:
		r.findings, _, _ = numberClasses(names, Options{}) // they are within the limit
	}
	for name := range places {
		places[name] = findClass(r.findings, name)
	}
	return places, nil
}

func (r *findingReader) merge(rows []findingRow, statements []statement) ([]string, error) {
	places, err := r.place(statements)
	if err != nil {
		return nil, err
	}
	byImage, unlabelled := map[string][]evidence{}, r.unlabelled(places, statements)
	for i, s := range statements {
		said := slices.Repeat([]evidence{s.others}, len(r.findings))
		for _, c := range s.claims {
			if at := places[c.finding]; at >= 0 {
				said[at] = max(said[at], c.evidence)
			}
		}
		for finding, earlier := range byImage[rows[i].key] {
			said[finding] = max(said[finding], earlier)
		}
		for _, finding := range unlabelled {
			said[finding] = unsaid
		}
		byImage[rows[i].key] = said
	}
	marks, unknown := make([]string, len(rows)), 0
	for i, row := range rows {
		letters := make([]byte, len(r.findings))
		for finding, e := range byImage[row.key] {
			letters[finding] = e.mark()
		}
		marks[i] = string(letters)
	}
	for _, said := range byImage {
		unknown += len(slices.DeleteFunc(said, func(e evidence) bool { return e.mark() != markUnknown })) - len(unlabelled)
	}
	if unknown > 0 {
		r.warn("Blank or uncertain: %d of the %d labels, which are left out of training and of the scores. To use them, say what they mean, as in --class-map =0 or --class-map -1=1 (in site.toml: class_map).",
			unknown, len(byImage)*len(r.findings))
	}
	return marks, nil
}

// unlabelled lists the model's findings that the rows say nothing of. Lists deny what they do not name, but
// not if they name others that the model lacks: one of those may be the same finding in another spelling.
// Under privacy they deny even then, or the first patient with a finding would make it absent on all others.
func (r *findingReader) unlabelled(places map[string]int, statements []statement) (findings []int) {
	var ignored, names []string
	named := make([]bool, len(r.findings))
	for name, at := range places {
		if at < 0 {
			ignored = append(ignored, name)
		} else {
			named[at] = true
		}
	}
	if slices.Sort(ignored); ignored != nil {
		r.warn("Not among the model's findings, and so ignored: %d, such as %.40q. If one is another spelling, give it the model's with --class-map (in site.toml: class_map).",
			len(ignored), ignored[:min(len(ignored), 5)])
	}
	denies := slices.ContainsFunc(statements, func(s statement) bool { return s.others == denied })
	for finding, name := range r.findings {
		if !named[finding] && (ignored != nil || !denies) {
			findings, names = append(findings, finding), append(names, name)
		}
	}
	if names != nil && r.private && r.lists {
		r.warn("Never named, and so under privacy absent on every image with a list: %q. Give its spelling with --class-map, or if no one looked for it, give the others a column each.", names)
		return nil
	}
	if names != nil {
		r.warn("Never named, and so unknown on every image: %q. Name its column with --label-column, or its spelling with --class-map (in site.toml: label_column and class_map).", names)
	}
	return findings
}
