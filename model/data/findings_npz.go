package data

import (
	"fmt"
	"slices"
	"strconv"
)

// readMarks reads labels of shape (N, findings) as the cells of a sheet. A negative one is unknown.
func (s *npzSplit) readMarks(a *array) error {
	raw, err := a.rest()
	if err != nil {
		return err
	}
	findings := a.shape[1]
	s.cells = slices.Collect(slices.Chunk(make([]string, s.count*findings), findings))
	for i, value := range slices.Collect(slices.Chunk(raw, a.width)) {
		image, finding := i/findings, i%findings
		if a.fortran {
			image, finding = i%s.count, i/s.count
		}
		if a.bigEndian {
			slices.Reverse(value)
		}
		switch {
		case a.kind == 'i' && value[len(value)-1] >= 0x80:
			s.cells[image][finding] = "-1"
		case value[0] <= 1 && !slices.ContainsFunc(value[1:], func(b byte) bool { return b != 0 }):
			s.cells[image][finding] = strconv.Itoa(int(value[0]))
		default:
			return fmt.Errorf("has a label above 1 at %s[%d, %d]; save 1 where an image has a finding, 0 where it lacks it, and -1 where that is unknown", a.name, image, finding)
		}
	}
	return nil
}

// markArrays gives the images of each split's original their marks. An archive only numbers its findings.
func (l *listing) markArrays(splits []*npzSplit, o Options) error {
	var headings []string
	var rows []findingRow
	for _, s := range splits {
		switch {
		case s.cells == nil:
			return fmt.Errorf("has one class for each of its %s, and the task is multilabel; save the labels as (N, findings), or set task=classify", s.images.name)
		case len(s.cells[0]) != len(splits[0].cells[0]):
			return fmt.Errorf("has %d findings for its %s and %d for its %s; save the same for both", len(splits[0].cells[0]), splits[0].images.name, len(s.cells[0]), s.images.name)
		}
		for _, cells := range s.cells {
			rows = append(rows, findingRow{len(rows), strconv.Itoa(len(rows)), cells})
		}
	}
	for finding := range rows[0].cells {
		headings = append(headings, strconv.Itoa(finding))
	}
	marks, err := l.readFindings(headings, rows, o)
	for i := 0; i < len(splits) && err == nil; i++ {
		l.originals[i].classes, marks = marks[:splits[i].count], marks[splits[i].count:]
	}
	return err
}
