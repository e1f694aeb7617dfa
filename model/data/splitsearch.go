package data

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// A splitSearch looks among the columns that are not used for one that says which images are held out.
type splitSearch []unusedColumn

type unusedColumn struct {
	place   int
	heading string
	counts  [test + 1]int // of the filled cells, by the split that they name
}

func newSplitSearch(header line, used []int) (s splitSearch) {
	for i, heading := range header.cells {
		if !slices.Contains(used, i) {
			s = append(s, unusedColumn{place: i, heading: tidy(heading)})
		}
	}
	return s
}

func (s splitSearch) see(l line) {
	for i := range s {
		if cell := strings.TrimSpace(l.cell(s[i].place)); cell != "" {
			s[i].counts[splitNamed(cell)]++
		}
	}
}

// splitHeading leaves out a bare "test" and "valid", which mean other things in a hospital.
var splitHeading = regexp.MustCompile(`split|partition|^(cv|k|str\w+)?fold$|^(data)?(sub)?set$|^(is)?(train|training|holdout|heldout)$|` +
	`^is(test|val|validation)$|^(train|training|test|val|validation)set$|^traintest$`)

func (s splitSearch) warnings() (warnings []string) {
	for _, c := range s {
		heldOut, others := c.counts[validation]+c.counts[test], c.counts[unnamed]
		named := heldOut + c.counts[train]
		byCells := named > others && (c.counts[test] > 0 || c.counts[train] > 0 && heldOut > 0)
		if !byCells && (named+others == 0 || !splitHeading.MatchString(foldHeading(c.heading))) {
			continue
		}
		step := fmt.Sprintf("add --split-column %q", c.heading)
		if others > 0 {
			step = "write train, val or test in its cells, and " + step
		}
		warnings = append(warnings, fmt.Sprintf("The column %q looks like a split and is not used, so images that it holds out may train; %s (in site.toml: split_column).", c.heading, step))
	}
	return warnings
}
