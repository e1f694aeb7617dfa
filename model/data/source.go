package data

import (
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"strings"
)

// A Source is a data set with its splits. All four sets have the same classes and share pixels.
type Source struct {
	Train, Validation, Test *Set
	All                     *Set
	// NamedTest and NamedValidation are true if the data itself says which images are for that.
	NamedTest, NamedValidation bool
	Skipped                    []Skipped
	// Duplicates lists the names of each group of images that have the same pixels.
	Duplicates [][]string
	// Warnings say what could make a score on this data false. They may name files and patients.
	Warnings []string

	cache *cache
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
	if classes := s.All.classes; len(classes) < 2 {
		return fmt.Errorf("holds one class only (%q), and a model needs two or more; "+
			"add another class, or name the folder that holds the class folders", classes[0])
	}
	if s.Train.Len() == 0 {
		return errors.New("has no images left for training; add images of more patients, under train if the data names its splits")
	}
	return nil
}

// part is a split.
type part int

const (
	unnamed part = iota
	train
	validation
	test
)

func (p part) String() string { return [...]string{"unnamed", "training", "validation", "test"}[p] }

// splitNamed returns the split that a folder or a cell names, if any.
func splitNamed(name string) part {
	switch strings.ToLower(name) {
	case "train", "training":
		return train
	case "val", "valid", "validate", "validation", "dev":
		return validation
	case "test", "testing":
		return test
	}
	return unnamed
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
		all.samples[i] = sample{name: r.name, patient: r.patient, site: r.site, report: r.report, label: labels[r.class], frame: r.frame}
	}
	s := &Source{All: all}
	parts, named := assignParts(records, o.Seed)
	copies := findCopies(records)
	s.Skipped = keepCopiesOnOneSide(records, parts, copies)
	members := map[part][]int{}
	for i, p := range parts {
		members[p] = append(members[p], i)
	}
	s.Train, s.Validation, s.Test = all.Subset(members[train]), all.Subset(members[validation]), all.Subset(members[test])
	s.NamedTest, s.NamedValidation = named[test], named[validation]
	for _, group := range copies {
		s.Duplicates = append(s.Duplicates, all.Subset(group).names())
	}
	s.Warnings = survey{s, parts, named, copies}.warnings(o.Window)
	return s, nil
}

// assignParts honours the splits that the data names, and carves a tenth of the training patients
// off for each one that it does not. A patient's side depends on the id and the seed alone, so new
// images move no one. An image with no patient goes by its pixels.
func assignParts(records []record, seed uint64) (parts []part, named map[part]bool) {
	named = map[part]bool{}
	heldOut := map[string]part{}
	for _, r := range records {
		if named[r.part] = true; r.part > train && r.patient != "" {
			heldOut[r.patient] = r.part
		}
	}
	parts = make([]part, len(records))
	for i, r := range records {
		unit := []byte("patient " + r.patient)
		if r.patient == "" {
			unit = append([]byte("pixels "), r.Digest[:]...)
		}
		hash := sha256.Sum256(append(binary.LittleEndian.AppendUint64(nil, seed), unit...))
		switch bucket := binary.LittleEndian.Uint64(hash[:]) % 10; {
		case r.part > train:
			parts[i] = r.part
		case r.part == unnamed && heldOut[r.patient] != unnamed:
			parts[i] = heldOut[r.patient]
		case bucket == 0 && !named[validation]:
			parts[i] = validation
		case bucket == 1 && !named[test]:
			parts[i] = test
		default:
			parts[i] = train
		}
	}
	return parts, named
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
