package data

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
)

// listFolder works out each file's split, class and patient from the folders above it.
func listFolder(ctx context.Context, root string, o Options) (*listing, error) {
	if err := o.refuseColumns(root); err != nil {
		return nil, err
	}
	files, unlisted, err := Files(ctx, []string{root}, o.Cache)
	if err != nil {
		return nil, err
	}
	if len(files)+len(unlisted) == 0 {
		return nil, fmt.Errorf("%s holds no files; put each class's images in a folder of its own there", root)
	}
	below := func(file string) string {
		name, _ := filepath.Rel(root, file) // the walk began at root
		return filepath.ToSlash(name)
	}
	l := newListing()
	l.lost = slices.DeleteFunc(unlisted, func(s Skipped) bool { return o.excludes(below(s.Path)) })
	for _, file := range files {
		if name := below(file); !o.excludes(name) {
			l.originals = append(l.originals, original{path: file, tags: tags{name: name}})
		}
	}
	if inner := repeatedSubfolders(l.place(o.Layout)); inner != nil && o.Layout == "" {
		return nil, fmt.Errorf("%s has the same subfolders (%s) in most of its folders, so it is unclear which level names the class; "+
			"add --layout patient/class if these are the classes, or --layout class if the upper folders are", root, strings.Join(inner, ", "))
	}
	if hasSplits(l.originals, func(o original) string { return o.class }) {
		return nil, fmt.Errorf("%s, read as %s, would make classes of its train and test folders; put class folders inside them, or change --layout",
			root, cmp.Or(o.Layout, byClass))
	}
	if len(l.originals) == 0 && len(l.strays) > 0 {
		return nil, fmt.Errorf("%s has files, but none in %s folders; arrange them so, name the folder that holds those folders, "+
			"or name a manifest", root, cmp.Or(o.Layout, byClass))
	}
	l.sort()
	return l, nil
}

func (o Options) refuseColumns(path string) error {
	if column := cmp.Or(o.PathColumn, cmp.Or(o.LabelColumn...), o.PatientColumn, o.SplitColumn, o.CaseColumn, o.SiteColumn, o.GroupColumn); column != "" {
		return fmt.Errorf("%s is no manifest, so it has no column %q; name a CSV file or a workbook as the data, or name no column", path, column)
	}
	if o.Sheet != "" {
		return fmt.Errorf("%s is no workbook, so it has no sheet %q; name the .xlsx as the data, or leave out --sheet", path, o.Sheet)
	}
	return nil
}

// place tags the originals, sets aside those that lie too high, and returns the paths of the rest below their splits.
func (l *listing) place(layout string) (placed [][]string) {
	levels := strings.Split(cmp.Or(layout, byClass), "/")
	// A split holds further folders, which a class that happens to be called "valid" need not.
	split := slices.ContainsFunc(l.originals, func(o original) bool {
		top, _, _ := strings.Cut(o.name, "/")
		return splitNamed(top) != unnamed && strings.Count(o.name, "/") > len(levels)
	})
	splitBelowClass := !split && levels[0] == byClass && hasSplits(l.originals, func(o original) string {
		_, rest, _ := strings.Cut(o.name, "/")
		second, _, _ := strings.Cut(rest, "/")
		return second
	})
	kept := l.originals[:0]
	for _, o := range l.originals {
		path := strings.Split(o.name, "/")
		if split && len(path) > 1 {
			if o.part, path = splitNamed(path[0]), path[1:]; o.part == unnamed {
				l.strays = append(l.strays, Skipped{o.path, "outside the train, val and test folders"})
				continue
			}
		}
		if splitBelowClass && len(path) > 2 && splitNamed(path[1]) != unnamed {
			o.part = splitNamed(path[1])
			path = slices.Delete(path, 1, 2)
		}
		if len(path) <= len(levels) {
			l.strays = append(l.strays, Skipped{o.path, "in no " + strings.Join(levels, "/") + " folder"})
			continue
		}
		o.class = path[slices.Index(levels, "class")]
		if level := slices.Index(levels, "patient"); level >= 0 {
			o.patient = patientKey(path[level])
		}
		if len(path) > 2 { // its folder is not a whole class
			o.bag = o.name[:strings.LastIndex(o.name, "/")]
		}
		kept, placed = append(kept, o), append(placed, path)
	}
	l.originals = kept
	return placed
}

// hasSplits reports whether one level of folders holds both a training and a held-out split.
func hasSplits(originals []original, folder func(original) string) bool {
	found := map[part]bool{}
	for _, o := range originals {
		found[splitNamed(folder(o))] = true
	}
	return found[train] && (found[validation] || found[test])
}

// repeatedSubfolders finds the mark of PATIENT/CLASS/FILE, or of CLASS/images beside CLASS/masks:
// two or more subfolder names that most top folders have, or that many have between them.
// Either would train on the wrong thing.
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
	if few := len(holders) >= 2 && 3*len(holders) <= len(tops); !few {
		maps.DeleteFunc(holders, func(_ string, in map[string]bool) bool { return len(in) < 2 || 2*len(in) <= len(tops) })
	}
	// Many repeated names under a few folders are patients or series, numbered afresh in each class.
	if len(holders) < 2 || len(holders) > max(3, len(tops)) {
		return nil
	}
	return slices.Sorted(maps.Keys(holders))
}
