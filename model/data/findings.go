package data

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
)

// An image's marks have a letter for each finding. They stand in the place of its class's name until it is in a set.
const (
	markUnknown = '?'
	markAbsent  = '0'
	markPresent = '1'
)

// A findingsError refuses labels that give an image more than one class.
type findingsError struct {
	error
	found string // what shows it
}

func severalFindings(found, remedy string) error {
	return findingsError{fmt.Errorf("%s, and an image can have one class only; %s, or set task=multilabel", found, remedy), found}
}

func repeatedRows(first, second int, image, one, other string) error {
	return severalFindings(fmt.Sprintf("lines %d and %d give %s several findings, %.40q and %.40q", first, second, image, one, other),
		"keep one row for each image, or merge the two with --class-map")
}

// refuseRepeats finds two rows that give one image different labels.
func (lr labelReader) refuseRepeats(rows []locatedRow) error {
	first := map[string]locatedRow{}
	for _, r := range rows {
		switch earlier, seen := first[r.files[0]]; {
		case isMissing(r.labels[0]):
		case !seen:
			first[r.files[0]] = r
		case lr.named(earlier.labels[0]).class != lr.named(r.labels[0]).class:
			return repeatedRows(earlier.line, r.line, r.files[0], earlier.labels[0], r.labels[0])
		}
	}
	return nil
}

// OpenEither is Open, but reads the labels as findings if they give an image more than one class.
func OpenEither(ctx context.Context, path string, o Options) (*Source, error) {
	source, err := Open(ctx, path, o)
	several, found := errors.AsType[findingsError](err)
	if o.Multilabel = true; !found && (err == nil || o.LabelSeparator == "") {
		return source, err
	}
	if source, err = Open(ctx, path, o); err == nil && found {
		source.Warnings = append(source.Warnings, fmt.Sprintf("The task is multilabel, since %s %s. If an image should have one class, add --set task=classify.", filepath.Base(path), several.found))
	}
	return source, err
}

// Multilabel reports whether the classes are findings, of which an image may have any. Label then serves only to stratify.
func (s *Set) Multilabel() bool { return s.multilabel }

// Marks says of each finding that image i has it (1), lacks it (0), or that no one has said (−1).
func (s *Set) Marks(i int) []int8 {
	marks := make([]int8, len(s.samples[i].marks))
	for finding := range marks {
		marks[finding] = int8(strings.IndexByte(string([]byte{markUnknown, markAbsent, markPresent}), s.samples[i].marks[finding]) - 1)
	}
	return marks
}

// Unknown returns the number of images on which each finding is unknown.
func (s *Set) Unknown() []int {
	counts := make([]int, len(s.classes))
	for _, sample := range s.samples {
		for _, finding := range sample.marked(markUnknown) {
			counts[finding]++
		}
	}
	return counts
}

// Labels lists image i's class, or its findings.
func (s *Set) Labels(i int) []int { return s.samples[i].labels() }

// LabelText names them.
func (s *Set) LabelText(i int) string {
	var names []string
	for _, label := range s.Labels(i) {
		names = append(names, s.classes[label])
	}
	if names == nil {
		return "no finding"
	}
	return strings.Join(names, " and ")
}

func (s sample) labels() []int {
	if s.marks == "" {
		return []int{s.label}
	}
	return s.marked(markPresent)
}

func (s sample) marked(mark byte) (findings []int) {
	for finding := range len(s.marks) {
		if s.marks[finding] == mark {
			findings = append(findings, finding)
		}
	}
	return findings
}

// labelMarks gives each image the class that splits and probes spread it by: its rarest finding, or with none the commonest of all.
// Under privacy no one else's findings may count, so it is its first.
func labelMarks(names []string, findings int, private bool) map[string]int {
	labels, counts := map[string]int{}, make([]int, findings)
	for _, marks := range names {
		for _, finding := range (sample{marks: marks}).marked(markPresent) {
			counts[finding]++
		}
	}
	if private {
		clear(counts)
	}
	for _, marks := range names {
		if present := (sample{marks: marks}).marked(markPresent); present != nil {
			labels[marks] = slices.MinFunc(present, func(a, b int) int { return counts[a] - counts[b] })
		} else {
			labels[marks] = slices.Index(counts, slices.Max(counts))
		}
	}
	return labels
}

// checkFindings says why a model could not learn a set's findings. It reads on from the data's name.
func (s *Set) checkFindings() error {
	if len(s.classes) < 2 {
		return fmt.Errorf("has one finding only (%q); name more, or tell it from its absence with task=classify", s.classes[0])
	}
	present, unknown := s.Counts(), s.Unknown()
	if never := slices.Index(present, 0); never >= 0 {
		return fmt.Errorf("has no image with the finding %q, so no model can learn it; add some, give it the sheet's spelling with --class-map, or name the other findings with --classes", s.classes[never])
	}
	for finding, name := range s.classes {
		if present[finding]+unknown[finding] == s.Len() {
			return fmt.Errorf("has no image that is known to lack the finding %q, so no model can learn it; add some, or say what a blank means, as in --class-map =0", name)
		}
	}
	return nil
}
