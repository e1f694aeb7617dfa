package data

import (
	"errors"
	"fmt"
	"slices"
)

// A Source is a data set with its splits. All four sets have the same classes and share pixels.
type Source struct {
	// Found is what All was before some patients were left out, or else nil.
	Found                   *Set
	Train, Validation, Test *Set
	All                     *Set
	// NamedTest and NamedValidation are true if the data itself says which images are for that.
	NamedTest, NamedValidation bool
	Skipped                    []Skipped
	// Duplicates lists the names of each group of images that have the same pixels.
	Duplicates [][]string
	// Warnings say what could make a score on this data false. They may name files and patients.
	Warnings []string
	// LabelWarnings are those of them that say how findings were read, and so bear on any score.
	LabelWarnings []string

	cache  *cache
	window string
	read   Count // before any patient was left out of All
}

// Close releases the decoded images. The sets cannot be read after it.
func (s *Source) Close() error {
	if s.cache == nil {
		return nil
	}
	return s.cache.close()
}

// Trainable says why a new model could not be trained on this data alone. It reads on from the data's name.
func (s *Source) Trainable() error {
	if s.All.multilabel {
		if err := s.All.checkFindings(); err != nil {
			return err
		}
	}
	if classes := s.All.classes; len(classes) < 2 {
		return fmt.Errorf("holds one class only (%q), and a model needs two or more; "+
			"add another class, or name the folder that holds the class folders", classes[0])
	}
	if s.Train.Len() == 0 {
		return errors.New("has no images left for training; add images of more patients, under train if the data names its splits")
	}
	return nil
}

func newSource(records []record, o Options) (*Source, error) {
	names, channels := make([]string, len(records)), 1
	for i, r := range records {
		if names[i] = r.class; r.Chroma > greyTolerance {
			channels = 3
		}
	}
	classes, labels, err := numberClasses(names, o)
	if err != nil {
		return nil, err
	}
	if o.Classes = classes; o.Channels == 0 {
		o.Channels = channels
	}
	all := NewSet(o)
	all.samples = make([]sample, len(records))
	for i, r := range records {
		all.samples[i] = sample{name: r.name, patient: r.patient, site: r.site, report: r.report, label: labels[r.class], frame: r.frame, named: r.part}
		if o.Multilabel {
			all.samples[i].marks = r.class
		}
	}
	s := &Source{All: all, window: o.Window, read: all.count()}
	split := newSplit(all, o)
	parts, named := split.parts, split.named
	copies := findCopies(records)
	s.Skipped = append(keepCopiesOnOneSide(records, parts, copies), split.leaveOutUsed(o.HeldOut.Record)...)
	members := map[part][]int{}
	for i, p := range parts {
		members[p] = append(members[p], i)
	}
	s.Train, s.Validation, s.Test = all.Subset(members[train]), all.Subset(members[validation]), all.Subset(members[test])
	s.NamedTest, s.NamedValidation = named[test], named[validation]
	for _, group := range copies {
		s.Duplicates = append(s.Duplicates, all.Subset(group).names())
	}
	s.Warnings = append(survey{s, parts, named, copies}.warnings(o.Window), split.shortfalls(o.HeldOut)...)
	return s, nil
}

// findCopies groups the records that have the same pixels.
func findCopies(records []record) (groups [][]int) {
	first, group := make(map[digest]int, len(records)), map[digest]int{}
	for i, r := range records {
		original, seen := first[r.Digest]
		if !seen {
			first[r.Digest] = i
			continue
		}
		if _, grouped := group[r.Digest]; !grouped {
			group[r.Digest], groups = len(groups), append(groups, []int{original})
		}
		groups[group[r.Digest]] = append(groups[group[r.Digest]], i)
	}
	return groups
}

// keepCopiesOnOneSide takes out of the carved splits an image that another patient has on another
// side. Moving it would part it from its patient, and moving the patient would undo an old split.
func keepCopiesOnOneSide(records []record, parts []part, copies [][]int) (left []Skipped) {
	for _, group := range copies {
		kept := group[0]
		for _, i := range group {
			if parts[i] < parts[kept] {
				kept = i
			}
		}
		for _, i := range group {
			if parts[i] != parts[kept] && records[i].part <= train {
				left = append(left, Skipped{records[i].name, fmt.Sprintf("left out of the %v images, as its copy %s is among the %v images", parts[i], records[kept].name, parts[kept])})
				parts[i] = unnamed
			}
		}
	}
	return left
}

// AsTest returns the source with all its images for testing, and none for training or validation. Closing either closes both.
func (s *Source) AsTest() *Source {
	tested := *s
	tested.Train, tested.Validation, tested.Test = s.All.Subset(nil), s.All.Subset(nil), s.All
	ofSides := survey{Source: s}.smallClasses()
	tested.Warnings = slices.DeleteFunc(slices.Clone(s.Warnings), func(warning string) bool { return warning == ofSides })
	return &tested
}
