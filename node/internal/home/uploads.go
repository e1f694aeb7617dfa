package home

import (
	"cmp"
	"fmt"
	"image"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"consilium/model/data"
)

const uploadPrefix = ".upload-"

// DropUploads removes any that a kill left behind.
func (h *Home) DropUploads() {
	left, _ := fs.Glob(os.DirFS(h.Dir), uploadPrefix+"*") // the pattern is sound
	for _, name := range left {
		_ = os.Remove(filepath.Join(h.Dir, name))
	}
}

// ReadUpload goes by way of a file in the home, which only its owner can read, and leaves none.
func (h *Home) ReadUpload(file io.Reader, o data.Options) (image.Image, error) {
	scratch, err := os.CreateTemp(h.Dir, uploadPrefix)
	if err != nil {
		return nil, err
	}
	defer func() { _ = os.Remove(scratch.Name()) }()
	_, err = io.Copy(scratch, file)
	if err := cmp.Or(err, scratch.Close()); err != nil {
		return nil, err
	}
	for frame, unread := range data.Frames(scratch.Name(), o) {
		if err = unread; err == nil {
			return frame.Image, nil
		}
	}
	return nil, fmt.Errorf("that file gives no image (%w); choose a %s file", err, data.Formats)
}
