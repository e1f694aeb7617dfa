package data

import (
	"cmp"
	"errors"
	"fmt"
	"path"

	"consilium/model/data/internal/dicom"
)

var (
	errBeside     = errors.New("a picture beside a scan, and no part of its case")
	errIncomplete = errors.New("its series has a file that cannot be read, and may lack the slice that matters; export the series again, or remove that file")
)

// scanKey is the same for the files of one series. An anonymiser may give every series one UID, or none.
func (m *member) scanKey() string {
	if m.format != dicomFormat || m.Frames > 1 {
		return "file " + m.name
	}
	return fmt.Sprintf("series %q %q", cmp.Or(m.Series, path.Dir(m.name)), m.PatientID)
}

// A grouping is cases in the making.
type grouping struct {
	cases    []Case
	byKey    map[string]int
	scans    map[string]scanPlace
	inFolder map[string]map[int]bool // the cases that have a file there
}

type scanPlace struct{ of, scan int }

// groupCases makes a case of each bag, if a column has named those, or else of each scan and each bag of pictures.
func groupCases(members []*member, named bool) []Case {
	hasScan := map[string]bool{}
	for _, m := range members {
		hasScan[m.bag] = hasScan[m.bag] || m.err == nil && m.format != pictureFormat && m.bag != "" && !named
	}
	g := grouping{byKey: map[string]int{}, scans: map[string]scanPlace{}, inFolder: map[string]map[int]bool{}}
	for _, m := range members {
		switch {
		case m.err != nil:
		case m.format == pictureFormat && hasScan[m.bag]:
			m.err = errBeside
		case m.bag != "" && (named || m.format == pictureFormat):
			g.add(m, "bag "+m.bag)
		default:
			g.add(m, m.scanKey())
		}
	}
	for _, m := range members {
		if m.err != nil && m.format == dicomFormat && !errors.Is(m.err, dicom.ErrNoImage) {
			g.spoil(m)
		}
	}
	for i, c := range g.cases {
		if folder := path.Dir(c.Name); len(c.members()) > 1 && len(g.inFolder[folder]) == 1 {
			g.cases[i].Name = folder
		}
	}
	return g.cases
}

// add puts a file with the rest of its scan, and a new scan in the case with this key.
func (g *grouping) add(m *member, key string) {
	at, known := g.scans[m.scanKey()]
	if !known {
		if at.of, known = g.byKey[key]; !known {
			at.of, g.byKey[key] = len(g.cases), len(g.cases)
			g.cases = append(g.cases, Case{Name: m.name})
		}
		c := &g.cases[at.of]
		at.scan, c.scans = len(c.scans), append(c.scans, nil)
		g.scans[m.scanKey()] = at
	}
	files, folder := &g.cases[at.of].scans[at.scan], path.Dir(m.name)
	if *files = append(*files, m); g.inFolder[folder] == nil {
		g.inFolder[folder] = map[int]bool{}
	}
	g.inFolder[folder][at.of] = true
}

// spoil marks the case of a damaged DICOM file: that of its UID, or without one, the only case in its folder.
// No gap would show that a first or last slice is missing.
func (g *grouping) spoil(m *member) {
	at, known := g.scans[m.scanKey()]
	if beside := g.inFolder[path.Dir(m.name)]; !known && m.Series == "" && len(beside) == 1 {
		for at.of = range beside {
			first := g.cases[at.of].scans[0][0]
			if known = first.format == dicomFormat && first.Frames == 1; known {
				g.cases[at.of].suspect = m.name
			}
		}
	}
	if known {
		g.cases[at.of].fault = blame(g.cases[at.of].scans[0][0].path, errIncomplete)
	}
}
