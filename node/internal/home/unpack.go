package home

import (
	"archive/zip"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"

	"github.com/google/renameio/v2/maybe"

	"consilium/node/internal/tomlfile"
	"consilium/node/task/tasks"
	"consilium/store"
)

// unpack makes a home of a backup, and audits each of its studies.
func unpack(ctx context.Context, archive *zip.Reader, dir string, audit func(*Site) error) (*Home, error) {
	if err := (&Home{Dir: dir}).unpackStudy(archive); err != nil {
		return nil, err
	}
	h, a, err := readWithAgenda(dir)
	if err != nil {
		return nil, err
	}
	if err := h.doubtMemory(); err != nil {
		return nil, err
	}
	for _, c := range h.studies(a) {
		at := h.of(c)
		if _, err := fs.Stat(archive, path.Join(at.folder, dumpEntry)); errors.Is(err, fs.ErrNotExist) { // it was never accepted here
			continue
		}
		if at.folder != "" {
			if err := at.unpackStudy(archive); err != nil {
				return nil, err
			}
		}
		if err := at.auditUnpacked(ctx, archive, audit); err != nil {
			return nil, err
		}
	}
	return h, nil
}

func (h *Home) unpackStudy(archive *zip.Reader) error {
	if err := os.MkdirAll(h.Path(""), 0o700); err != nil {
		return err
	}
	for _, name := range h.backedUp() {
		info, err := fs.Stat(archive, name)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err != nil || info.Size() > maxHomeFile && path.Ext(name) != ".cbor" || info.Size() > maxPatientsFile {
			return errors.Join(fmt.Errorf("its %s is unsound", name), err)
		}
		contents, err := fs.ReadFile(archive, name)
		if err == nil {
			err = maybe.WriteFile(filepath.Join(h.Dir, name), contents, 0o600) // which syncs it
		}
		if err != nil {
			return err
		}
	}
	dump, err := archive.Open(path.Join(h.folder, dumpEntry))
	if err != nil {
		return err
	}
	return errors.Join(store.Restore(h.Path(StoreDir), dump), dump.Close())
}

func (h *Home) auditUnpacked(ctx context.Context, archive *zip.Reader, audit func(*Site) error) error {
	for _, hash := range h.MissingWeights() {
		if err := h.keepWeights(hash, copyOf(archive, weightsEntry(hash))); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	s, err := Open(ctx, h, false)
	if err != nil {
		return err
	}
	head, _, err := s.Position()
	if err == nil && (Begun(head) || head.Height > 0) {
		err = audit(s)
	}
	return errors.Join(err, s.Close())
}

func (h *Home) moveTo(dir string) error {
	if IsHome(dir) {
		if _, err := read(dir); err != nil {
			return err
		}
	}
	// A folder with no site file may still hold keys or a charter, and those would be kept.
	var present keys
	keysErr := tomlfile.Read(filepath.Join(dir, keysFile), "key file", homeFormat, &present)
	founding, charterErr := tasks.ReadCharter(filepath.Join(dir, CharterFile))
	for _, err := range []error{keysErr, charterErr} {
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	if keysErr == nil && present != h.keys || charterErr == nil && founding.Hash() != h.Founding.Hash() {
		return fmt.Errorf("%s is the home of another site or federation than the backup's; restore to a new --home", dir)
	}
	// The backup's weights have passed their hash, so they replace any that are there.
	weights, _ := os.ReadDir(h.Path(weightsDir)) // a backup may have none
	for _, file := range weights {
		to := filepath.Join(dir, weightsDir)
		if err := cmp.Or(os.MkdirAll(to, 0o700), os.Rename(filepath.Join(h.Path(weightsDir), file.Name()), filepath.Join(to, file.Name())), store.SyncDir(to)); err != nil {
			return err
		}
	}
	a, err := readAgenda(h.Dir)
	if err != nil {
		return err
	}
	for _, c := range slices.Backward(h.studies(a)) {
		if err := h.of(c).moveStudyTo(dir); err != nil {
			return err
		}
	}
	return nil
}

// moveStudyTo keeps whatever is there, which may be newer.
func (h *Home) moveStudyTo(dir string) error {
	if _, err := os.Lstat(h.Path(StoreDir)); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	folder := filepath.Join(dir, h.folder)
	if err := os.MkdirAll(folder, 0o700); err != nil {
		return err
	}
	for _, name := range append([]string{path.Join(h.folder, StoreDir)}, h.backedUp()...) {
		if _, err := os.Lstat(filepath.Join(dir, name)); err == nil {
			continue
		}
		if err := os.Rename(filepath.Join(h.Dir, name), filepath.Join(dir, name)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	if h.folder != "" {
		if err := store.SyncDir(filepath.Dir(folder)); err != nil {
			return err
		}
	}
	return store.SyncDir(folder)
}
