// Package home is the folder that holds all of one site but its images: its settings, keys, ledger, weights and store.
package home

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"consilium/node/charter"
	"consilium/node/internal/tomlfile"
	"consilium/node/task/tasks"
)

// The files of a home.
const (
	homeFormat          = 1
	SiteFile            = "site.toml"
	keysFile            = "keys.toml"
	CardFile            = "card.toml"
	CharterFile         = "charter.toml"
	ContactsFile        = "contacts.toml"
	LedgerFile          = "ledger.toml"
	ClassesFile         = "classes.toml"
	answersFile         = "answers.toml"
	EndpointFile        = "admin.json"
	tokenFile           = "admin.token"
	lockFile            = "lock"
	StoreDir            = "store"
	weightsDir          = "weights"
	LocalEvaluationsDir = "evidence"
	CacheDir            = "cache"
	featuresDir         = "features"
)

// Init makes a home with fresh keys, and returns what its card says. It overwrites nothing.
func Init(dir string, s Settings) (charter.Member, error) {
	if err := s.Check(); err != nil {
		return charter.Member{}, err
	}
	for _, name := range []string{keysFile, SiteFile, CardFile, CharterFile, StoreDir} {
		if _, err := os.Lstat(filepath.Join(dir, name)); err == nil {
			return charter.Member{}, fmt.Errorf("%s already holds a site's %s, and was left alone; choose another --home", dir, name)
		}
	}
	if _, err := os.Stat(s.dataPath(dir)); err != nil && s.Data != "" {
		return charter.Member{}, fmt.Errorf("the images cannot be found (%w); name a folder of class folders, a CSV or .xlsx manifest, or a MedMNIST .npz", err)
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return charter.Member{}, fmt.Errorf("%w; choose a --home that you may write to", err)
	}
	s.Admin = s.AdminAddress()
	k := newKeys()
	if err := tomlfile.Create(filepath.Join(dir, keysFile), k, 0o600); err != nil {
		return charter.Member{}, err
	}
	self := k.member(s)
	return self, cmp.Or(
		tomlfile.Create(filepath.Join(dir, SiteFile), settingsFile{homeFormat, s}, 0o600),
		self.WriteCard(filepath.Join(dir, CardFile)))
}

// A Home is the files of a home, read.
type Home struct {
	Dir      string
	Settings Settings
	keys     keys
	Self     charter.Member
	Founding *charter.Charter // nil before the site has joined

	GroupColumn string // to read with the images
}

// Path is that of a file in the home.
func (h *Home) Path(name string) string { return filepath.Join(h.Dir, name) }

// IsHome reports whether dir holds a site.
func IsHome(dir string) bool {
	_, err := os.Lstat(filepath.Join(dir, SiteFile))
	return err == nil
}

func read(dir string) (*Home, error) {
	h := &Home{Dir: dir}
	var file settingsFile
	err := tomlfile.Read(h.Path(SiteFile), "site file", homeFormat, &file)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%s is no site's home; name one with --home, or make one with 'consilium init'", dir)
	}
	if err := cmp.Or(err, tomlfile.Read(h.Path(keysFile), "key file", homeFormat, &h.keys)); err != nil {
		return nil, err
	}
	if err := file.Check(); err != nil {
		return nil, fmt.Errorf("%s: %w", h.Path(SiteFile), err)
	}
	h.Settings, h.Self = file.Settings, h.keys.member(file.Settings)
	if h.Founding, err = tasks.ReadCharter(h.Path(CharterFile)); errors.Is(err, fs.ErrNotExist) {
		return h, nil
	}
	return h, err
}

// ReadJoined reads a home that has a charter.
func ReadJoined(dir string) (*Home, error) {
	h, err := read(dir)
	if err == nil && h.Founding == nil {
		err = fmt.Errorf("%s has joined no federation yet; run 'consilium join' with a charter or an invitation", h.Self.Name)
	}
	return h, err
}

// Join binds a home to a charter or an invitation that names its site, and records consent to its privacy budget.
// It keeps a copy of those of the files that are the charter's pretrained weights.
// Joining the same federation again only takes in such files, and the addresses.
func Join(ctx context.Context, dir string, c *charter.Charter, files ...string) (err error) {
	h, err := read(dir)
	if err != nil {
		return err
	}
	named := slices.Concat(c.Contacts, c.Members)
	if !slices.ContainsFunc(named, func(m charter.Member) bool { return m.Keys() == h.Self.Keys() }) {
		if slices.ContainsFunc(named, func(m charter.Member) bool { return m.Name == h.Self.Name }) {
			return fmt.Errorf("the charter names %s with other keys than this home's; send %s to the members, "+
				"for a new charter or for 'consilium members replace'", h.Self.Name, h.Path(CardFile))
		}
		return fmt.Errorf("the charter does not name %s; send %s to the members, for a new charter or for 'consilium members add'",
			h.Self.Name, h.Path(CardFile))
	}
	first := h.Founding == nil
	if !first && h.Founding.Hash() != c.Hash() {
		return fmt.Errorf("%s has joined a different charter (%.6x, and this one is %.6x); use a new home for another federation",
			dir, h.Founding.Hash(), c.Hash())
	}
	founding := *c
	founding.Contacts, h.Founding = nil, &founding
	if err := h.takeWeights(files); err != nil {
		return err
	}
	s, err := Open(ctx, h, first)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, s.Close()) }()
	if err := cmp.Or(h.consent(), s.Contacts.Note(slices.Concat(c.Members, c.Contacts)...)); err != nil || !first {
		return err
	}
	return founding.Write(h.Path(CharterFile))
}
