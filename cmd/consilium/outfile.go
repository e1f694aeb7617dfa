package main

import (
	"crypto/rand"
	"errors"
	"fmt"
	"image/png"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"consilium/model"
	"consilium/model/data"
	"consilium/model/external"
	"consilium/node/task/tasks"
)

// outFile is a file that a command writes whole or not at all.
type outFile struct {
	path        string
	permissions fs.FileMode
	// replaces says whether the file that is there may go, and instead is the advice if not.
	replaces func(path string) bool
	instead  string
}

func modelFile(path string) outFile {
	return outFile{path, 0o666, isModel, "only a model is replaced, so choose another --out"}
}

func isModel(path string) bool {
	if _, err := model.Load(path); err == nil || errors.Is(err, model.ErrDrafts) {
		return true
	}
	_, err := external.Load(path)
	return err == nil
}

func invitationFile(path string) outFile {
	return outFile{path, 0o666, func(path string) bool {
		c, err := tasks.ReadCharter(path)
		return err == nil && len(c.Contacts) > 0
	}, "only an invitation is replaced, so choose another --invitation"}
}

// previewFile replaces only a picture of a contact sheet's odd size, since a slip could name a patient's image.
func previewFile(path string) outFile {
	return outFile{path, 0o600, func(path string) bool {
		file, err := os.Open(path)
		if err != nil {
			return false
		}
		defer file.Close() //nolint:errcheck // only read
		config, err := png.DecodeConfig(file)
		return err == nil && data.IsSheet(config)
	}, "only a contact sheet is replaced, so choose another --preview"}
}

func backupFile(path string, force bool) outFile {
	return outFile{path, 0o600, func(string) bool { return force }, "choose another --out, or add --force to replace it"}
}

func (f outFile) check() (exists bool, err error) {
	info, err := os.Lstat(f.path)
	switch exists = err == nil; {
	case exists && !info.Mode().IsRegular():
		return true, fmt.Errorf("%s is a folder, a link or a device; name a plain file", f.path)
	case exists && !f.replaces(f.path):
		return true, fmt.Errorf("%s exists already and was left alone; %s", f.path, f.instead)
	}
	return exists, nil
}

// write calls fill only once the place is known to be good, so no long work is wasted.
func (f outFile) write(notes io.Writer, fill func(io.Writer) error) error {
	if _, err := f.check(); err != nil {
		return err
	}
	scratch := filepath.Join(filepath.Dir(f.path), ".consilium-"+rand.Text())
	file, err := os.OpenFile(scratch, os.O_WRONLY|os.O_CREATE|os.O_EXCL, f.permissions)
	if err != nil {
		return f.unwritable(err)
	}
	defer func() { _ = os.Remove(scratch) }() // it is gone already if all went well
	if err := fill(file); err != nil {
		_ = file.Close()
		if failed, ok := errors.AsType[*fs.PathError](err); ok && failed.Path == scratch {
			return f.unwritable(failed)
		}
		return err
	}
	if err := errors.Join(file.Sync(), file.Close()); err != nil {
		return f.unwritable(err)
	}
	replacing, err := f.check()
	if err != nil {
		return err
	}
	if replacing {
		fmt.Fprintf(notes, "Replacing the earlier %s.\n", plain(f.path))
	}
	return os.Rename(scratch, f.path)
}

func (f outFile) unwritable(err error) error {
	if failed, ok := errors.AsType[*fs.PathError](err); ok {
		err = failed.Err // the scratch file's name would only confuse
	}
	return fmt.Errorf("%s cannot be written (%w); choose a folder that exists, has room and that you may write to", f.path, err)
}
