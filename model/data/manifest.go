package data

import (
	"context"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

const maxManifestBytes = 512 << 20

// listManifest finds the file that each row of a manifest names.
func listManifest(ctx context.Context, manifest string, o Options) (*listing, error) {
	if o.Layout != "" {
		return nil, fmt.Errorf("%s is a manifest, whose columns give the classes and patients; leave out --layout, or name a folder", manifest)
	}
	file, err := os.Open(manifest)
	if err != nil {
		return nil, fmt.Errorf("%s cannot be opened (%s); check its permissions", manifest, cause(err))
	}
	defer file.Close() //nolint:errcheck // only read
	if info, err := file.Stat(); err == nil && info.Size() > maxManifestBytes {
		return nil, fmt.Errorf("%s is larger than the limit of %d MiB; remove columns that are not needed", manifest, maxManifestBytes>>20)
	}
	rows, err := readRows(file, o)
	if err != nil {
		return nil, fmt.Errorf("%s %w", manifest, err)
	}
	l, finder, first := newListing(), finder{root: filepath.Dir(manifest), except: o.Cache}, map[string]row{}
	for _, r := range rows {
		at := fmt.Sprintf("%s line %d", manifest, r.line)
		if o.excludes(r.path) {
			continue
		}
		names, err := finder.find(ctx, r.path)
		if err != nil {
			return nil, err
		}
		found := len(names) > 0
		switch names = slices.DeleteFunc(names, o.excludes); {
		case len(names) > 1:
			return nil, fmt.Errorf("%s: %q could be %s or %s; give its path, or leave one out with --exclude", at, r.path, names[0], names[1])
		case r.path == "":
			l.lost = append(l.lost, Skipped{manifest, fmt.Sprintf("line %d names no file", r.line)})
		case !found:
			l.lost = append(l.lost, Skipped{r.path, fmt.Sprintf("line %d names it, and it is not below %s", r.line, finder.root)})
		case len(names) == 0:
		case isBlank(key(r.label)):
			l.lost = append(l.lost, Skipped{finder.path(names[0]), fmt.Sprintf("line %d gives it no label", r.line)})
		case r.site == "" && o.SiteColumn != "":
			return nil, fmt.Errorf("%s has nothing in the column %q; fill it in, or choose another --split", at, o.SiteColumn)
		default:
			earlier, twice := first[names[0]]
			if !twice {
				first[names[0]] = r
				l.originals = append(l.originals, original{path: finder.path(names[0]), tags: tags{
					name: names[0], class: r.label, patient: patientKey(r.patient), site: key(r.site), report: r.report, part: splitNamed(r.split),
				}})
			} else if key(earlier.label) != key(r.label) || patientKey(earlier.patient) != patientKey(r.patient) || splitNamed(earlier.split) != splitNamed(r.split) {
				return nil, fmt.Errorf("%s gives %s another label, patient or split than line %d; keep one of them", at, r.path, earlier.line)
			}
		}
	}
	l.sort()
	return l, nil
}

// A finder resolves what a manifest calls a file.
type finder struct {
	root, except string
	index        map[string][]string // made only once a path is not found as it is written
}

func (f *finder) path(name string) string {
	if filepath.IsAbs(name) {
		return name
	}
	return filepath.Join(f.root, name)
}

// find returns the names of the files that a cell may mean.
func (f *finder) find(ctx context.Context, cell string) ([]string, error) {
	if cell == "" {
		return nil, nil
	}
	name := path.Clean(strings.ReplaceAll(cell, `\`, "/"))
	if info, err := os.Stat(f.path(name)); err == nil && info.Mode().IsRegular() {
		return []string{name}, ctx.Err()
	}
	if f.index == nil {
		if err := f.makeIndex(ctx); err != nil {
			return nil, err
		}
	}
	for _, spelling := range []string{foldPath(name), key(name)} {
		if names := f.index[spelling]; names != nil {
			return slices.Clone(names), nil
		}
	}
	return nil, nil
}

// makeIndex files each image under its path and its base name, with and without the extension.
func (f *finder) makeIndex(ctx context.Context) error {
	files, _, err := Files(ctx, []string{f.root}, f.except)
	f.index = map[string][]string{}
	for _, file := range slices.DeleteFunc(files, isNote) {
		name, _ := filepath.Rel(f.root, file) // the walk began at root
		name = filepath.ToSlash(name)
		bare := strings.TrimSuffix(name, path.Ext(name))
		spellings := []string{foldPath(name), foldPath(bare), foldPath(path.Base(name)), foldPath(path.Base(bare)), key(path.Base(bare))}
		slices.Sort(spellings)
		for _, spelling := range slices.Compact(spellings) {
			f.index[spelling] = append(f.index[spelling], name)
		}
	}
	return err
}
