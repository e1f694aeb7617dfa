package home

import (
	"archive/zip"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"filippo.io/age"
	"github.com/google/renameio/v2/maybe"

	"consilium/node/internal/tomlfile"
	"consilium/node/task/tasks"
	"consilium/store"
)

// A backup is a zip archive of a home's files and a dump of its store. The
// archive's comment names the format, and its checksums show damage. The command encrypts it with age.
const (
	backupLabel   = "consilium backup "
	backupFormat  = "1"
	dumpEntry     = "store.cbor"
	maxHomeFile   = 1 << 20
	ageStart      = "age-encryption.org/"
	restorePrefix = ".restore-"
)

// backedUp ends with the site file, whose presence makes a folder a home.
var backedUp = []string{keysFile, CardFile, CharterFile, ContactsFile, LedgerFile, answersFile, PatientsFile, ClassesFile, tokenFile, SiteFile}

// Backup writes all of the site but its images, secret keys included.
func (s *Site) Backup(ctx context.Context, w io.Writer) error {
	archive := zip.NewWriter(cancellable{ctx: ctx, w: w})
	add := func(name string, write func(io.Writer) error) error {
		header := &zip.FileHeader{Name: name}
		header.SetMode(0o600)
		entry, err := archive.CreateHeader(header)
		if err != nil {
			return err
		}
		return write(entry)
	}
	for _, name := range backedUp {
		contents, err := os.ReadFile(s.Home.Path(name))
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err == nil {
			err = add(name, func(w io.Writer) error { _, err := w.Write(contents); return err })
		}
		if err != nil {
			return err
		}
	}
	missing := s.Home.MissingWeights()
	for _, hash := range s.Home.Founding.Pretrained() {
		if !slices.Contains(missing, hash) {
			if err := add(weightsEntry(hash), copyOf(os.DirFS(s.Home.Dir), weightsEntry(hash))); err != nil {
				return err
			}
		}
	}
	if err := errors.Join(add(dumpEntry, s.Store.Dump), archive.SetComment(backupLabel+backupFormat)); err != nil {
		return err
	}
	return archive.Close()
}

// Restore makes a home from a backup, once that has passed the audit. The home
// must have no store. Files that it has are kept, if they are the same site's.
// One of the identities must open it, unless it is plain.
func Restore(ctx context.Context, dir, backup string, audit func(*Site) error, identities ...age.Identity) (err error) {
	file, err := os.Open(backup)
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("the backup %s is missing; check the path", backup)
	}
	if err != nil {
		return err
	}
	defer file.Close() //nolint:errcheck // only read
	archive, err := readBackup(ctx, file, identities)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	lock, err := lockHome(ctx, dir)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, lock.Close()) }()
	if _, err := os.Lstat(filepath.Join(dir, StoreDir)); err == nil {
		return fmt.Errorf("%s has a store, which may be newer than the backup; restore to a new --home, or move %s away first", dir, filepath.Join(dir, StoreDir))
	}
	abandoned, _ := fs.Glob(os.DirFS(dir), restorePrefix+"*") // by a kill, with the keys in it; the pattern is sound
	for _, name := range abandoned {
		if err := os.RemoveAll(filepath.Join(dir, name)); err != nil {
			return err
		}
	}
	scratch, err := os.MkdirTemp(dir, restorePrefix)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(scratch)) }()
	restored, err := unpack(ctx, archive, scratch, audit)
	if err != nil {
		return fmt.Errorf("%s cannot be restored: %w\nNothing was changed. If the backup is damaged, use another copy", backup, err)
	}
	return restored.moveTo(dir)
}

// cancellable ends a long copy, to w or from r, when its context does.
type cancellable struct {
	ctx context.Context
	w   io.Writer
	r   io.ReaderAt
}

func (c cancellable) Write(p []byte) (int, error) {
	if err := c.ctx.Err(); err != nil {
		return 0, err
	}
	return c.w.Write(p)
}

func (c cancellable) ReadAt(p []byte, offset int64) (int, error) {
	if err := c.ctx.Err(); err != nil {
		return 0, err
	}
	return c.r.ReadAt(p, offset)
}

// readBackup decrypts as the archive is read, so no plain copy of it is ever written.
func readBackup(ctx context.Context, file *os.File, identities []age.Identity) (*zip.Reader, error) {
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	contents, size, name := io.ReaderAt(cancellable{ctx: ctx, r: file}), info.Size(), file.Name()
	start := make([]byte, len(ageStart))
	if _, _ = file.ReadAt(start, 0); string(start) == ageStart { // zip reports a file that cannot be read
		if contents, size, err = age.DecryptReaderAt(contents, size, append(identities, nobody{})...); err != nil {
			return nil, explainDecryption(name, err)
		}
	}
	archive, err := zip.NewReader(contents, size)
	if err != nil {
		return nil, fmt.Errorf("%s is no backup, or is cut short (%w); use another copy", name, err)
	}
	if format, ok := strings.CutPrefix(archive.Comment, backupLabel); !ok {
		return nil, fmt.Errorf("%s is no backup; use a file that 'consilium backup' wrote", name)
	} else if format != backupFormat {
		return nil, fmt.Errorf("%s has format %.9q, and this program reads format %s; install a newer release", name, format, backupFormat)
	}
	return archive, nil
}

// nobody opens nothing. With it, age says what a file needs even when no identity was given.
type nobody struct{}

func (nobody) Unwrap([]*age.Stanza) ([]byte, error) { return nil, age.ErrIncorrectIdentity }

func explainDecryption(name string, err error) error {
	unmatched, ok := errors.AsType[*age.NoIdentityMatchError](err)
	switch {
	case !ok:
		return fmt.Errorf("%s cannot be decrypted (%w); if it is damaged or cut short, use another copy", name, err)
	case slices.Contains(unmatched.StanzaTypes, "scrypt"):
		return fmt.Errorf("%s is encrypted with a passphrase, and that was not given or is wrong; give it with --passphrase-file FILE, or type it at a terminal", name)
	}
	return fmt.Errorf("%s is encrypted to a key that was not given; name the file of that secret key with --identity FILE", name)
}

func unpack(ctx context.Context, archive *zip.Reader, dir string, audit func(*Site) error) (*Home, error) {
	for _, name := range backedUp {
		info, err := fs.Stat(archive, name)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err != nil || info.Size() > maxHomeFile && name != PatientsFile || info.Size() > maxPatientsFile {
			return nil, errors.Join(fmt.Errorf("its %s is unsound", name), err)
		}
		contents, err := fs.ReadFile(archive, name)
		if err == nil {
			err = maybe.WriteFile(filepath.Join(dir, name), contents, 0o600) // which syncs it
		}
		if err != nil {
			return nil, err
		}
	}
	dump, err := archive.Open(dumpEntry)
	if err != nil {
		return nil, err
	}
	if err := errors.Join(store.Restore(filepath.Join(dir, StoreDir), dump), dump.Close()); err != nil {
		return nil, err
	}
	h, err := ReadJoined(dir)
	if err != nil {
		return nil, err
	}
	for _, hash := range h.Founding.Pretrained() {
		if err := h.keepWeights(hash, copyOf(archive, weightsEntry(hash))); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
	}
	if err := h.doubtMemory(); err != nil {
		return nil, err
	}
	s, err := Open(ctx, h, false)
	if err != nil {
		return nil, err
	}
	head, _, err := s.Position()
	if err == nil && (Begun(head) || head.Height > 0) {
		err = audit(s)
	}
	return h, errors.Join(err, s.Close())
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
	for _, hash := range h.Founding.Pretrained() {
		if _, err := os.Lstat(h.weightsPath(hash)); err != nil {
			continue
		}
		to := filepath.Join(dir, weightsDir)
		if err := cmp.Or(os.MkdirAll(to, 0o700), os.Rename(h.weightsPath(hash), filepath.Join(dir, weightsEntry(hash))), store.SyncDir(to)); err != nil {
			return err
		}
	}
	for _, name := range append([]string{StoreDir}, backedUp...) {
		if _, err := os.Lstat(filepath.Join(dir, name)); err == nil {
			continue
		}
		if err := os.Rename(h.Path(name), filepath.Join(dir, name)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return store.SyncDir(dir)
}
