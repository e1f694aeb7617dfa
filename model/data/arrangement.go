package data

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

// Arrangement says where a data set keeps its labels and its patients' ids. The zero value is the usual way.
type Arrangement struct {
	Layout         string   `toml:"layout" comment:"What the folders name: class, patient/class or class/patient."`
	PathColumn     string   `toml:"path_column" comment:"A manifest's columns, if they are not called path, label, patient and split."`
	LabelColumn    Columns  `toml:"label_column" comment:"One column of classes, or a list of columns: one-hot, or one for each finding."`
	LabelSeparator string   `toml:"label_separator,omitempty" comment:"What parts the findings in a cell, if the sheet does not show it."`
	PatientColumn  string   `toml:"patient_column"`
	SplitColumn    string   `toml:"split_column"`
	CaseColumn     string   `toml:"case_column" comment:"With data.unit = case, the column whose equal cells make one case."`
	Sheet          string   `toml:"sheet" comment:"A workbook's sheet, if several have those columns."`
	ClassMap       []string `toml:"class_map" comment:"Each is FROM=TO, and gives a class of this site the charter's name. =TO is for blank cells."`
	Exclude        []string `toml:"exclude" comment:"Files and folders to leave out, such as '*_mask.png'."`
	Blocks         int      `toml:"blocks" comment:"Where images have no patient id, this many neighbouring files count as one patient."`
}

// Columns names a manifest's columns. In a file, one may be written without the brackets of a list.
type Columns []string

// UnmarshalText reads one name, or none.
func (c *Columns) UnmarshalText(name []byte) error {
	if *c = nil; len(name) > 0 {
		*c = Columns{string(name)}
	}
	return nil
}

func (a Arrangement) labelColumns() []string {
	if len(a.LabelColumn) > 1 {
		return a.LabelColumn
	}
	return []string{cmp.Or(cmp.Or(a.LabelColumn...), "label")}
}

const (
	byClass        = "class"
	byPatientClass = "patient/class"
	byClassPatient = "class/patient"
)

// Check finds the mistakes that need no look at the disk.
func (a Arrangement) Check() error {
	if !slices.Contains([]string{"", byClass, byPatientClass, byClassPatient}, a.Layout) {
		return fmt.Errorf("there is no layout %q; choose %s, %s or %s", a.Layout, byClass, byPatientClass, byClassPatient)
	}
	if a.Blocks < 0 {
		return fmt.Errorf("blocks of %d files make no sense; give about the number of images that a patient has", a.Blocks)
	}
	for i, name := range a.LabelColumn {
		if slices.ContainsFunc(a.LabelColumn[:i], func(earlier string) bool { return foldHeading(earlier) == foldHeading(name) }) {
			return fmt.Errorf("the label column %q is named twice; name each once", name)
		}
	}
	for _, glob := range a.Exclude {
		if glob == "" || !doublestar.ValidatePattern(foldPath(glob)) {
			return fmt.Errorf("%q is no pattern to exclude; write one like '*_mask.png', and close every [ and {", glob)
		}
	}
	_, err := a.renames()
	return err
}

// A classMap gives the new name of a class, under its key or else its classKey. A blank cell's is empty.
type classMap struct{ exact, loose map[string]string }

func (a Arrangement) renames() (classMap, error) {
	m := classMap{map[string]string{}, map[string]string{}}
	for _, pair := range a.ClassMap {
		at := strings.Index(pair, "=")
		if strings.Count(pair, "=") == 2 && at > 0 && strings.ContainsAny(pair[at-1:at], "<>") { // as in >=5=high
			at = strings.LastIndex(pair, "=")
		}
		from, to := key(pair[:max(at, 0)]), tidy(pair[at+1:])
		if at < 0 || to == "" {
			return m, fmt.Errorf("the class map %q lacks a name; write FROM=TO, as in 0=benign, or =TO for a blank cell", pair)
		}
		if earlier, twice := m.exact[from]; twice && key(earlier) != key(to) {
			return m, fmt.Errorf("the class %q is mapped to both %q and %q; keep one", from, earlier, to)
		}
		m.exact[from], m.loose[classKey(from)] = to, to
	}
	return m, nil
}

// find returns nothing for a name that is not mapped.
func (m classMap) find(name string) string {
	return cmp.Or(m.exact[key(name)], m.loose[classKey(name)])
}

func (m classMap) apply(name string) string { return cmp.Or(m.find(name), tidy(name)) }

// excludes matches a pattern against a file and the folders above it, at any depth.
func (a Arrangement) excludes(name string) bool {
	return slices.ContainsFunc(a.Exclude, func(glob string) bool {
		glob = "**/" + strings.Trim(strings.TrimPrefix(foldPath(glob), "./"), "/")
		name := strings.TrimPrefix(foldPath(name), "/")
		return doublestar.MatchUnvalidated(glob, name) || doublestar.MatchUnvalidated(glob+"/**", name)
	})
}
