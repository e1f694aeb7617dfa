package data

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// Files lists the files at or below each path, in order, without reading them. It leaves out hidden
// and system files, and does not descend into the folder named by except, which may be empty.
// A path that does not exist is an error.
func Files(ctx context.Context, paths []string, except string) ([]string, []Skipped, error) {
	w := walker{ctx: ctx}
	if info, err := os.Stat(except); err == nil {
		w.except = info
	}
	for _, path := range paths {
		info, err := os.Stat(path)
		if errors.Is(err, fs.ErrNotExist) {
			return nil, nil, fmt.Errorf("%s does not exist; name an image or a folder of images", path)
		}
		if err != nil {
			return nil, nil, fmt.Errorf("%s cannot be opened (%s); check the path and its permissions", path, cause(err))
		}
		if err := w.visit(path, info, nil); err != nil {
			return nil, nil, err
		}
	}
	return w.files, w.skipped, nil
}

// A walker lists files. Unlike filepath.WalkDir it follows links, as data sets are often made of them.
type walker struct {
	ctx     context.Context
	except  fs.FileInfo
	files   []string
	skipped []Skipped
}

func (w *walker) visit(path string, info fs.FileInfo, parents []fs.FileInfo) error {
	switch {
	case len(w.files) > maxImages:
		return fmt.Errorf("there are more than %d files, which is the limit; name a smaller folder", maxImages)
	case info.Mode().IsRegular():
		w.files = append(w.files, path)
	case !info.IsDir():
		w.skipped = append(w.skipped, Skipped{path, "not a regular file"})
	case slices.ContainsFunc(parents, func(parent fs.FileInfo) bool { return os.SameFile(parent, info) }):
		w.skipped = append(w.skipped, Skipped{path, "a link to a folder that holds it"})
	case len(parents) == maxDepth:
		return fmt.Errorf("%s lies more than %d folders deep, which is the limit; move the images up", path, maxDepth)
	default:
		return w.descend(path, append(parents, info))
	}
	return w.ctx.Err()
}

func (w *walker) descend(folder string, parents []fs.FileInfo) error {
	entries, err := os.ReadDir(folder)
	if err != nil {
		// It may be a whole class, so it is not passed over as one file would be.
		return fmt.Errorf("%s cannot be listed (%s); check its permissions", folder, cause(err))
	}
	for _, entry := range entries {
		if isClutter(entry.Name()) {
			continue
		}
		path := filepath.Join(folder, entry.Name())
		info, err := os.Stat(path)
		if err != nil {
			w.skipped = append(w.skipped, Skipped{path, cause(err)})
			continue
		}
		if w.except != nil && os.SameFile(w.except, info) {
			w.skipped = append(w.skipped, Skipped{path, "the output folder"})
			continue
		}
		if err := w.visit(path, info, parents); err != nil {
			return err
		}
	}
	return nil
}

// isClutter reports whether a name is one that operating systems, archivers and DICOM exports leave in folders.
func isClutter(name string) bool {
	switch strings.ToLower(name) {
	case "thumbs.db", "dicomdir", "desktop.ini", "__macosx", "@eadir", "$recycle.bin", "system volume information", "lost+found":
		return true
	}
	return strings.HasPrefix(name, ".")
}
