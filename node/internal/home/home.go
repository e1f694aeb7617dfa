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

// A Home is the files of a home, read, at one of its studies.
type Home struct {
	Dir    string
	keys   keys
	Self   charter.Member
	Joined *charter.Charter // nil before the site has joined
	own    Settings         // as in site.toml

	// Of one study.
	Founding            *charter.Charter
	Settings            Settings
	folder, dataNamedIn string

	GroupColumn string // to read with the images
}

// IsHome reports whether dir holds a site.
func IsHome(dir string) bool {
	_, err := os.Lstat(filepath.Join(dir, SiteFile))
	return err == nil
}

func readSite(dir string) (*Home, error) {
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
	h.own, h.Settings, h.Self = file.Settings, file.Settings, h.keys.member(file.Settings)
	return h, nil
}

// read gives the home at the study that it joined, if it has.
func read(dir string) (*Home, error) {
	h, err := readSite(dir)
	if err != nil {
		return nil, err
	}
	if h.Joined, err = tasks.ReadCharter(h.Path(CharterFile)); errors.Is(err, fs.ErrNotExist) {
		return h, nil
	}
	h.Founding = h.Joined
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
		if err := h.forgetInvitation(ctx, c); err != nil {
			return err
		}
		first = true
	}
	founding := *c
	founding.Contacts, founding.Vouched, h.Founding, h.Joined = nil, nil, &founding, &founding
	a, err := readAgenda(dir)
	for _, study := range h.Begun(a) {
		err = cmp.Or(err, h.of(study).takeWeights(files))
	}
	if err != nil {
		return err
	}
	s, err := Open(ctx, h, first)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, s.Close()) }()
	for _, study := range h.Begun(a) {
		if err := h.of(study).consent(); err != nil {
			return err
		}
	}
	if err := s.Contacts.NoteCharter(c); err != nil || !first {
		return err
	}
	return founding.Write(h.Path(CharterFile))
}

// forgetInvitation lets a newcomer take a fresh one, if the next study began before it was admitted.
func (h *Home) forgetInvitation(ctx context.Context, fresh *charter.Charter) (err error) {
	if h.Joined.Consortium() != fresh.Consortium() {
		return fmt.Errorf("%s has joined a different charter (%.6x, and this one is %.6x); use a new home for another federation",
			h.Dir, h.Joined.Hash(), fresh.Hash())
	}
	joined := fmt.Errorf("%s has joined this consortium already, and hears of its studies from the members; see 'consilium study list'", h.Dir)
	if HasKey(fresh.Keyring(), h.Self.SigningKey) {
		return joined
	}
	s, err := Open(ctx, h, false)
	if err != nil {
		return err
	}
	head, _, err := s.Position()
	if err := errors.Join(err, s.Close()); err != nil {
		return err
	}
	if member, removed := s.Membership(head); member || removed {
		return joined
	}
	_ = os.Remove(h.Path(LedgerFile)) // it has sent nothing
	return cmp.Or(os.RemoveAll(h.Path(StoreDir)), os.RemoveAll(h.Path(ClassesFile)), os.Remove(h.Path(CharterFile)))
}
