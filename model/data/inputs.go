package data

import (
	"archive/zip"
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"os"
	"path/filepath"
	"slices"
)

// Inputs are the images that a model is asked about. They need no labels, and none is read before it is wanted.
type Inputs struct {
	// Files are in the order in which they were named. An archive's array is ARCHIVE:ARRAY.
	Files   []string
	Skipped []Skipped

	listed     map[string]listed // by file, of a manifest
	namesCases bool
	arrays     map[string]*npzSplit
	archive    *zip.ReadCloser
}

// listed is what a manifest says of a file.
type listed struct{ cell, bag string }

// List finds the images of what Open reads. Of the arrangement, it ignores what concerns labels, patients and splits.
// The caller closes the result.
func List(ctx context.Context, path string, o Options) (*Inputs, error) {
	_, err := listerFor(path)
	if err := cmp.Or(o.Check(), err); err != nil {
		return nil, err
	}
	in, read := new(Inputs), (*Inputs).listManifest
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		read = (*Inputs).listFolder
	} else if hasExtension(path, ".npz") {
		read = (*Inputs).listArchive
	}
	if err := read(in, ctx, path, o); err != nil {
		return nil, errors.Join(err, in.Close())
	}
	return in, nil
}

func (in *Inputs) listFolder(ctx context.Context, folder string, o Options) (err error) {
	if err := o.refuseColumns(folder); err != nil {
		return err
	}
	in.Files, in.Skipped, err = Files(ctx, []string{folder}, "")
	in.Files = slices.DeleteFunc(in.Files, func(file string) bool {
		name, _ := filepath.Rel(folder, file) // the walk began there
		return o.excludes(filepath.ToSlash(name))
	})
	return err
}

func (in *Inputs) listManifest(ctx context.Context, manifest string, o Options) error {
	o.unlabelled, o.LabelColumn = true, nil
	m, rows, err := locateManifest(ctx, manifest, o)
	if err != nil {
		return err
	}
	in.Skipped, in.listed, in.namesCases = m.listing.lost, map[string]listed{}, o.CaseColumn != ""
	for _, r := range rows {
		if err := r.checkCase(o); err != nil {
			return fmt.Errorf("%s %w", manifest, err)
		}
		for _, name := range r.files {
			file, own := m.finder.path(name), listed{cmp.Or(r.caseID, r.path), cmp.Or(key(r.caseID), r.folder)}
			switch earlier, twice := in.listed[file]; {
			case !twice && len(in.Files) == maxImages:
				return fmt.Errorf("%s %w", manifest, errTooManyImages)
			case !twice: // a sheet may have a row for each finding
				in.Files, in.listed[file] = append(in.Files, file), own
			case in.namesCases && earlier.bag != own.bag:
				return fmt.Errorf("%s line %d gives %s a second case id; keep one of them", manifest, r.line, name)
			}
		}
	}
	return nil
}

func (in *Inputs) listArchive(_ context.Context, path string, o Options) (err error) {
	if o.Unit == CaseUnit {
		return fmt.Errorf("%s is an archive of single images, and the model answers for cases; name folders or a manifest", path)
	}
	if in.archive, err = openArchive(path, o); err != nil {
		return err
	}
	splits, err := findSplits(&in.archive.Reader)
	if err != nil {
		return fmt.Errorf("%s %w", path, err)
	}
	in.arrays = map[string]*npzSplit{}
	for _, s := range splits {
		name := path + ":" + s.images.name
		in.Files, in.arrays[name] = append(in.Files, name), s
	}
	return nil
}

// Close releases an archive.
func (in *Inputs) Close() error {
	if in.archive == nil {
		return nil
	}
	return in.archive.Close()
}

// IsManifest reports whether ListedAs has anything to say.
func (in *Inputs) IsManifest() bool { return in.listed != nil }

// ListedAs is the cell of the manifest that names a file, or its case.
func (in *Inputs) ListedAs(file string) string { return in.listed[file].cell }

// Len is about how many images a file holds, as far as is known without reading it.
func (in *Inputs) Len(file string) int {
	if array := in.arrays[file]; array != nil {
		return array.count
	}
	return 1
}

// Frames is the function of that name, for one of the Files. An array is read once.
func (in *Inputs) Frames(file string, o Options) iter.Seq2[Frame, error] {
	array := in.arrays[file]
	if array == nil {
		return Frames(file, o)
	}
	return func(yield func(Frame, error) bool) {
		number := 0
		for frame, err := range array.frames {
			if number++; err == nil {
				if frame.Number = number; isFlat(frame.Image) {
					err = errBlank
				}
			}
			if !yield(frame, err) {
				return
			}
		}
	}
}

// Cases groups the files by their headers, and pictures by their folders, or as the manifest does. It adds to Skipped.
func (in *Inputs) Cases(ctx context.Context) ([]Case, error) {
	l := newListing()
	for _, file := range in.Files {
		t := tags{name: filepath.ToSlash(file), bag: filepath.ToSlash(filepath.Dir(file))}
		if in.IsManifest() {
			t.bag = in.listed[file].bag
		}
		l.originals = append(l.originals, original{path: file, tags: t})
	}
	l.sort()
	members, err := readMembers(ctx, l.originals)
	if err != nil {
		return nil, err
	}
	cases := groupCases(members, in.namesCases)
	for _, c := range cases {
		if err := c.checkTags(in.namesCases); err != nil {
			return nil, fmt.Errorf("the manifest %w", err)
		}
	}
	for _, m := range members {
		if m.err != nil {
			in.Skipped = append(in.Skipped, Skipped{m.path, m.err.Error()})
		}
	}
	return cases, nil
}

// FirstFile is one of the case's.
func (c Case) FirstFile() string { return c.scans[0][0].path }
