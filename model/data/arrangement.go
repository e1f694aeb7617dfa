package data

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
	"golang.org/x/text/unicode/norm"
)

// Arrangement says where a data set keeps its labels and its patients' ids. The zero value is the usual way.
type Arrangement struct {
	Layout        string   `toml:"layout" comment:"What the folders name: class, patient/class or class/patient."`
	PathColumn    string   `toml:"path_column" comment:"A manifest's columns, if they are not called path, label and patient."`
	LabelColumn   string   `toml:"label_column"`
	PatientColumn string   `toml:"patient_column"`
	ClassMap      []string `toml:"class_map" comment:"Each is FROM=TO, and gives a class of this site the charter's name."`
	Exclude       []string `toml:"exclude" comment:"Files and folders to leave out, such as '*_mask.png'."`
	Blocks        int      `toml:"blocks" comment:"Where images have no patient id, this many neighbouring files count as one patient."`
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
	for _, glob := range a.Exclude {
		if glob == "" || !doublestar.ValidatePattern(foldPath(glob)) {
			return fmt.Errorf("%q is no pattern to exclude; write one like '*_mask.png', and close every [ and {", glob)
		}
	}
	_, err := a.renames()
	return err
}

// renames gives the new name of each class, under its key.
func (a Arrangement) renames() (map[string]string, error) {
	renames := map[string]string{}
	for _, pair := range a.ClassMap {
		from, to, _ := strings.Cut(pair, "=")
		from, to = key(from), tidy(to)
		if from == "" || to == "" {
			return nil, fmt.Errorf("the class map %q lacks a name; write FROM=TO, as in 0=benign", pair)
		}
		if earlier, twice := renames[from]; twice && key(earlier) != key(to) {
			return nil, fmt.Errorf("the class %q is mapped to both %q and %q; keep one", from, earlier, to)
		}
		renames[from] = to
	}
	return renames, nil
}

// excludes matches a pattern against a file and the folders above it, at any depth.
func (a Arrangement) excludes(name string) bool {
	return slices.ContainsFunc(a.Exclude, func(glob string) bool {
		glob = "**/" + strings.Trim(strings.TrimPrefix(foldPath(glob), "./"), "/")
		name := strings.TrimPrefix(foldPath(name), "/")
		return doublestar.MatchUnvalidated(glob, name) || doublestar.MatchUnvalidated(glob+"/**", name)
	})
}

// tidy removes stray spaces, and the differences in how macOS and Linux spell accents.
func tidy(text string) string {
	return norm.NFC.String(strings.Join(strings.Fields(strings.ToValidUTF8(text, "\uFFFD")), " "))
}

var wholeNumber = regexp.MustCompile(`^0*(\d+)(?:[.,]0+)?$`)

// key is the same for all spellings of a name. A spreadsheet may turn 007 into 7, or 7.0.
func key(name string) string {
	return wholeNumber.ReplaceAllString(strings.ToLower(tidy(name)), "$1")
}

// foldPath is the same for all spellings of a path that Windows or macOS would accept.
func foldPath(path string) string {
	return strings.ToLower(norm.NFC.String(strings.ReplaceAll(path, `\`, "/")))
}
