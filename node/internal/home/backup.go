package home

import (
	"archive/zip"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"filippo.io/age"

	"consilium/node/charter"
	"consilium/node/internal/agenda"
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
	var weights []string
	listed := s.Agenda() // once, as the next study may begin meanwhile
	for _, c := range s.Home.studies(listed) {
		h := s.Home.of(c)
		if _, err := os.Lstat(h.Path(StoreDir)); errors.Is(err, fs.ErrNotExist) && h.folder != "" && !listed.HasBegun(c.Hash()) {
			continue
		}
		for _, name := range h.backedUp() {
			contents, err := os.ReadFile(filepath.Join(h.Dir, name))
			if name == agendaFile && err == nil {
				contents = listed.Encode()
			}
			if err == nil {
				err = add(name, func(w io.Writer) error { _, err := w.Write(contents); return err })
			}
			if err != nil && !errors.Is(err, fs.ErrNotExist) {
				return err
			}
		}
		missing := h.MissingWeights()
		for _, hash := range c.Pretrained() {
			if !slices.Contains(missing, hash) && !slices.Contains(weights, hash) {
				if err := add(weightsEntry(hash), copyOf(os.DirFS(h.Dir), weightsEntry(hash))); err != nil {
					return err
				}
				weights = append(weights, hash)
			}
		}
		site, err := s.Study(c)
		if err != nil {
			return err
		}
		if err := errors.Join(add(path.Join(h.folder, dumpEntry), site.Store.Dump), site.Close()); err != nil {
			return err
		}
	}
	return errors.Join(archive.SetComment(backupLabel+backupFormat), archive.Close())
}

// studies lists the charters of all that the home has heard of, the one that it joined first.
func (h *Home) studies(a agenda.Agenda) []*charter.Charter {
	charters := []*charter.Charter{h.Joined}
	for _, e := range a.Entries {
		if e.Hash != h.Joined.Hash() {
			charters = append(charters, e.Charter)
		}
	}
	return charters
}

// backedUp names the study's files, from the home. Those of the study that was joined end with the site file, whose presence makes a folder a home.
func (h *Home) backedUp() (names []string) {
	for _, name := range []string{LedgerFile, answersFile, ownFile, ClassesFile, partFile} {
		names = append(names, path.Join(h.folder, name))
	}
	if h.folder == "" {
		names = append(names, keysFile, CardFile, CharterFile, ContactsFile, agendaFile, PatientsFile, tokenFile, SiteFile)
	}
	return names
}

// Restore makes a home from a backup, once that has passed the audit. The home
// must lack some study's store. Stores and files that it has are kept, if they are the same site's.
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
	lock, err := lockHome(ctx, dir, "")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, lock.Close()) }()
	if !slices.ContainsFunc(archive.File, func(f *zip.File) bool {
		_, err := os.Lstat(filepath.Join(dir, path.Dir(f.Name), StoreDir))
		return path.Base(f.Name) == dumpEntry && err != nil
	}) && IsHome(dir) {
		return fmt.Errorf("%s has a store, which may be newer than the backup; restore to a new --home, or first move away the one that is damaged: %s, or that of a later study in %s",
			dir, filepath.Join(dir, StoreDir), filepath.Join(dir, studiesDir))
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
