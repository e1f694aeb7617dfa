package data

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

// A finder resolves what a manifest calls a file or a folder, to names that are relative to the manifest or absolute.
type finder struct {
	root, except string
	own          []string // how a path may begin with the manifest's own folder: a/b/, or b/
	// These are made only once a cell does not name a file as it is written.
	files, folders nameIndex
}

// A nameIndex holds names under each of their spellings.
type nameIndex map[string][]string

// A match is what a cell may mean.
type match struct{ files, folders []string }

func newFinder(manifest, except string) *finder {
	f := &finder{root: filepath.Dir(manifest), except: except}
	whole, _ := filepath.Abs(f.root) // without it, no path begins with the folder
	for rest, more := foldPath(whole)+"/", true; more && rest != ""; {
		if _, rest, more = strings.Cut(rest, "/"); rest != "" {
			f.own = append(f.own, rest)
		}
	}
	return f
}

func (f *finder) path(name string) string {
	if filepath.IsAbs(name) {
		return name
	}
	return filepath.Join(f.root, name)
}

func cleanCell(cell string) string { return path.Clean(strings.ReplaceAll(cell, `\`, "/")) }

func (f *finder) find(ctx context.Context, cell string) (m match, err error) {
	names := []string{cleanCell(cell)}
	if names[0] == "." {
		return m, nil
	}
	for _, own := range f.own {
		if depth := strings.Count(own, "/"); strings.HasPrefix(foldPath(names[0]), own) {
			names = append(names, strings.SplitN(names[0], "/", depth+1)[depth])
		}
	}
	for _, name := range names {
		if info, err := os.Stat(f.path(name)); err == nil && info.Mode().IsRegular() {
			return match{files: []string{name}}, ctx.Err()
		} else if err == nil && info.IsDir() && m.folders == nil {
			m.folders = []string{name}
		}
	}
	if f.files == nil {
		if err := f.makeIndex(ctx); err != nil {
			return m, err
		}
	}
	if m.files = f.files.lookUp(names); m.folders == nil {
		m.folders = f.folders.lookUp(names)
	}
	return m, ctx.Err()
}

func (x nameIndex) lookUp(names []string) []string {
	for _, name := range names {
		for _, spelling := range []string{foldPath(name), key(name)} {
			if found := x[spelling]; found != nil {
				return found
			}
		}
	}
	return nil
}

func (x nameIndex) add(name string, spellings ...string) {
	slices.Sort(spellings)
	for _, spelling := range slices.Compact(spellings) {
		x[spelling] = append(x[spelling], name)
	}
}

// makeIndex files each image and its folders under their paths and their base names, and an image also without its extension.
func (f *finder) makeIndex(ctx context.Context) error {
	files, _, err := f.below(ctx, ".")
	f.files, f.folders = nameIndex{}, nameIndex{}
	seen := map[string]bool{".": true}
	for _, name := range slices.DeleteFunc(files, isNote) {
		bare := strings.TrimSuffix(strings.TrimSuffix(name, path.Ext(name)), ".nii")
		f.files.add(name, foldPath(name), foldPath(bare), foldPath(path.Base(name)), foldPath(path.Base(bare)), key(path.Base(bare)))
		for folder := path.Dir(name); !seen[folder]; folder = path.Dir(folder) {
			seen[folder] = true
			f.folders.add(folder, foldPath(folder), foldPath(path.Base(folder)), key(path.Base(folder)))
		}
	}
	return err
}

// below names the files at any depth of a folder.
func (f *finder) below(ctx context.Context, folder string) ([]string, []Skipped, error) {
	files, unlisted, err := Files(ctx, []string{f.path(folder)}, f.except)
	for i, file := range files {
		name, _ := filepath.Rel(f.path(folder), file) // the walk began there
		files[i] = path.Join(folder, filepath.ToSlash(name))
	}
	return files, unlisted, err
}

// whyNot says why a cell matches nothing.
func (f *finder) whyNot(cell string) string {
	name := cleanCell(cell)
	switch _, err := os.Stat(f.path(name)); {
	case err == nil:
		return "it is not a regular file"
	case !errors.Is(err, fs.ErrNotExist):
		return fmt.Sprintf("it cannot be opened: %s", cause(err))
	case path.IsAbs(name) || strings.HasPrefix(name, "../") || strings.Index(name, ":/") == 1:
		return "it does not exist on this machine"
	}
	whole, _ := filepath.Abs(f.root) // as in newFinder
	return "no file or folder below " + whole + " has that name"
}
