package data

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// numberClasses returns the classes, which are the model's if it has any, and the label for each name found.
func numberClasses(names []string, o Options) (classes []string, labels map[string]int, err error) {
	if o.Multilabel {
		return o.Classes, labelMarks(names, len(o.Classes), o.Private), nil
	}
	renames, err := o.renames()
	if err != nil {
		return nil, nil, err
	}
	counts := map[string]int{}
	for _, name := range names {
		counts[name]++
	}
	rename := renames.apply
	// The commonest spelling names the class, or else the plainest.
	spellings := slices.SortedFunc(maps.Keys(counts), func(a, b string) int {
		return cmp.Or(counts[b]-counts[a], len(tidy(a))-len(tidy(b)), strings.Compare(a, b))
	})
	if classes = o.Classes; classes == nil {
		for _, name := range spellings {
			if findClass(classes, rename(name)) >= 0 {
				continue
			}
			if classes = append(classes, rename(name)); len(classes) > maxClasses {
				return nil, nil, fmt.Errorf("has more than %d classes, which is the limit; if these are patients, "+
					"use --layout patient/class, or list them with their labels in a manifest", maxClasses)
			}
		}
		slices.SortFunc(classes, compareClasses)
	}
	labels = map[string]int{}
	for _, name := range spellings {
		if labels[name] = findClass(classes, rename(name)); labels[name] < 0 {
			return nil, nil, fmt.Errorf("has a class %q that the model does not know; give it one of the model's names (%s) "+
				"with --class-map %q, or leave it out with --exclude (in site.toml: class_map and exclude)",
				rename(name), strings.Join(classes, ", "), tidy(name)+"=NAME")
		}
	}
	return classes, labels, nil
}

// findClass returns the index of name, or else of another spelling of it, or -1.
func findClass(classes []string, name string) int {
	if exact := slices.Index(classes, name); exact >= 0 {
		return exact
	}
	for _, fold := range []func(string) string{key, classKey} {
		folded := fold(name)
		if i := slices.IndexFunc(classes, func(class string) bool { return fold(class) == folded }); i >= 0 {
			return i
		}
	}
	return -1
}

// compareClasses puts numbers first and in order, and is blind to letter case.
func compareClasses(a, b string) int {
	number := func(name string) uint64 {
		if n, err := strconv.ParseUint(key(name), 10, 64); err == nil {
			return n
		}
		return 1<<64 - 1
	}
	return cmp.Or(cmp.Compare(number(a), number(b)), strings.Compare(key(a), key(b)))
}
