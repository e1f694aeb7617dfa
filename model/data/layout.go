package data

import (
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/text/unicode/norm"
)

// splitNamed returns the split that a folder's name stands for, if any.
func splitNamed(folder string) part {
	switch strings.ToLower(folder) {
	case "train", "training":
		return train
	case "val", "valid", "validation":
		return validation
	case "test", "testing":
		return test
	}
	return unnamed
}

// place works out each file's split and class from the folders above it. A record's name is its
// path below root. Files that lie in no class folder come back as strays.
func place(root string, files []string) (records []record, strays []Skipped, err error) {
	paths := make([][]string, len(files))
	for i, file := range files {
		relative, err := filepath.Rel(root, file)
		if err != nil {
			return nil, nil, err
		}
		paths[i] = strings.Split(relative, string(filepath.Separator))
	}
	split := hasSplits(paths)
	var inClasses [][]string
	for i, path := range paths {
		r := record{name: strings.Join(path, "/")}
		if split && len(path) > 1 {
			if r.part = splitNamed(path[0]); r.part == unnamed {
				strays = append(strays, Skipped{files[i], "outside the train, val and test folders"})
				continue
			}
			path = path[1:]
		}
		if len(path) == 1 {
			strays = append(strays, Skipped{files[i], "in no class folder"})
			continue
		}
		// macOS and Linux spell accents differently, and a model's classes travel between them.
		r.class = norm.NFC.String(strings.ToValidUTF8(path[0], "\uFFFD"))
		records = append(records, r)
		inClasses = append(inClasses, path)
	}
	if inner := repeatedSubfolders(inClasses); inner != nil {
		return nil, nil, fmt.Errorf("%s has the same subfolders (%s) in most of its folders, so it is unclear which level names the class; "+
			"arrange the images as CLASS/FILE or SPLIT/CLASS/FILE", root, strings.Join(inner, ", "))
	}
	unifyCase(records)
	return records, strays, nil
}

// hasSplits tells split folders from classes that happen to be called "valid" or "test": a split
// holds class folders.
func hasSplits(paths [][]string) bool {
	return slices.ContainsFunc(paths, func(path []string) bool {
		return len(path) > 2 && splitNamed(path[0]) != unnamed
	})
}

// repeatedSubfolders finds the mark of PATIENT/CLASS/FILE, or of CLASS/images beside CLASS/masks:
// two or more subfolder names that most top folders have. Either would train on the wrong thing.
func repeatedSubfolders(paths [][]string) []string {
	tops := map[string]bool{}
	holders := map[string]map[string]bool{}
	for _, path := range paths {
		tops[path[0]] = true
		if len(path) > 2 {
			if holders[path[1]] == nil {
				holders[path[1]] = map[string]bool{}
			}
			holders[path[1]][path[0]] = true
		}
	}
	maps.DeleteFunc(holders, func(_ string, in map[string]bool) bool { return len(in) < 2 || 2*len(in) <= len(tops) })
	// Many repeated names under a few folders are patients or series, numbered afresh in each class.
	if len(holders) < 2 || len(holders) > max(3, len(tops)) {
		return nil
	}
	return slices.Sorted(maps.Keys(holders))
}

// unifyCase gives test/normal the class of train/Normal.
func unifyCase(records []record) {
	trained := map[string]bool{}
	for _, r := range records {
		if r.part == train {
			trained[r.class] = true
		}
	}
	classes := slices.Sorted(maps.Keys(trained))
	for i, r := range records {
		if trained[r.class] {
			continue
		}
		if match := findClass(classes, r.class); match >= 0 {
			records[i].class = classes[match]
		}
	}
}
