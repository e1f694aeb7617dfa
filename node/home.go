package node

import (
	"cmp"
	"context"
	"crypto/ecdh"
	"crypto/ed25519"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"

	"consilium/aggregate"
	"consilium/model/data"
	"consilium/node/admin"
	"consilium/node/charter"
	"consilium/node/internal/tomlfile"
)

// A home is a folder that holds all of one site but its images.
const (
	homeFormat   = 1
	siteFile     = "site.toml"
	keysFile     = "keys.toml"
	cardFile     = "card.toml"
	charterFile  = "charter.toml"
	contactsFile = "contacts.toml"
	ledgerFile   = "ledger.toml"
	answersFile  = "answers.toml"
	doorFile     = "admin.json"
	tokenFile    = "admin.token"
	lockFile     = "lock"
	storeDir     = "store"
	weightsDir   = "weights"
	evidenceDir  = "evidence"
	cacheDir     = "cache"
	featuresDir  = "features"
)

// Settings is a site's own choices, which its admin may edit in site.toml.
type Settings struct {
	Name     string           `toml:"name" comment:"The name by which the charter knows this site."`
	Data     string           `toml:"data" comment:"The images; a relative path starts at this folder. With none, the site only relays and votes."`
	Listen   []string         `toml:"listen" comment:"Multiaddrs to listen on. With none, the site only dials out."`
	Announce []string         `toml:"announce" comment:"Multiaddrs at which others reach this site, if they differ from listen."`
	Admin    string           `toml:"admin" comment:"The loopback address of the admin API. Port 0 takes any free one."`
	Features string           `toml:"features,omitempty" comment:"Where vit_gpt2 keeps the images' features, if not in this folder."`
	Images   data.Arrangement `toml:"images" comment:"Where the data keeps its labels and its patients. After a change, run 'consilium data reload'."`
	Trainer  *Trainer         `toml:"trainer,omitempty" comment:"The program that trains an external model. It is told the data's path."`
}

// Check finds the mistakes in the settings that need no look at the disk.
func (s Settings) Check() error {
	probe := newKeys().member(s)
	err := cmp.Or(charter.CheckAddresses(s.Listen), probe.Check(), admin.CheckAddress(s.adminAddress()), s.Images.Check(), s.Trainer.check())
	if i := slices.IndexFunc(s.Announce, unspecific.MatchString); err == nil && i >= 0 {
		err = fmt.Errorf("others cannot dial %s; announce this site's public address or DNS name, and its port", s.Announce[i])
	}
	return err
}

func (s Settings) adminAddress() string { return cmp.Or(s.Admin, "127.0.0.1:0") }

func (s Settings) dataPath(home string) string {
	if filepath.IsAbs(s.Data) {
		return s.Data
	}
	return filepath.Join(home, s.Data)
}

var unspecific = regexp.MustCompile(`^/ip4/0\.0\.0\.0/|^/ip6/::/|/(tcp|udp)/0(/|$)`)

// addresses is where others can dial this site.
func (s Settings) addresses() []string {
	if len(s.Announce) > 0 {
		return s.Announce
	}
	return slices.DeleteFunc(slices.Clone(s.Listen), unspecific.MatchString)
}

type settingsFile struct {
	Format int `toml:"format"`
	Settings
}

type keys struct {
	Format  int         `toml:"format" comment:"This site's secret keys. Send them to no one."`
	Signing charter.Key `toml:"signing_key"`
	Sealing charter.Key `toml:"sealing_key"`
}

func newKeys() keys {
	k := keys{Format: homeFormat}
	rand.Read(k.Signing[:])
	rand.Read(k.Sealing[:])
	return k
}

func (k keys) identity() aggregate.Identity {
	sealing, _ := ecdh.X25519().NewPrivateKey(k.Sealing[:]) // fails on length alone
	return aggregate.Identity{Signing: ed25519.NewKeyFromSeed(k.Signing[:]), Sealing: sealing}
}

func (k keys) member(s Settings) charter.Member {
	id := k.identity()
	return charter.Member{
		Name: s.Name, Addresses: s.addresses(),
		SigningKey: charter.Key(id.Signing.Public().(ed25519.PublicKey)),
		SealingKey: charter.Key(id.Sealing.PublicKey().Bytes()),
	}
}

// Init makes a home with fresh keys, and returns what its card says. It overwrites nothing.
func Init(dir string, s Settings) (charter.Member, error) {
	if err := s.Check(); err != nil {
		return charter.Member{}, err
	}
	for _, name := range []string{keysFile, siteFile, cardFile, charterFile, storeDir} {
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
	s.Admin = s.adminAddress()
	k := newKeys()
	if err := tomlfile.Create(filepath.Join(dir, keysFile), k, 0o600); err != nil {
		return charter.Member{}, err
	}
	self := k.member(s)
	return self, cmp.Or(
		tomlfile.Create(filepath.Join(dir, siteFile), settingsFile{homeFormat, s}, 0o600),
		self.WriteCard(filepath.Join(dir, cardFile)))
}

// home is the files of a home, read.
type home struct {
	dir      string
	settings Settings
	keys     keys
	self     charter.Member
	founding *charter.Charter // nil before the site has joined

	groupColumn string // to read with the images
}

func (h *home) path(name string) string { return filepath.Join(h.dir, name) }

// IsHome reports whether dir holds a site.
func IsHome(dir string) bool {
	_, err := os.Lstat(filepath.Join(dir, siteFile))
	return err == nil
}

func readHome(dir string) (*home, error) {
	h := &home{dir: dir}
	var file settingsFile
	err := tomlfile.Read(h.path(siteFile), "site file", homeFormat, &file)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%s is no site's home; name one with --home, or make one with 'consilium init'", dir)
	}
	if err := cmp.Or(err, tomlfile.Read(h.path(keysFile), "key file", homeFormat, &h.keys)); err != nil {
		return nil, err
	}
	if err := file.Check(); err != nil {
		return nil, fmt.Errorf("%s: %w", h.path(siteFile), err)
	}
	h.settings, h.self = file.Settings, h.keys.member(file.Settings)
	if h.founding, err = charter.Read(h.path(charterFile)); errors.Is(err, fs.ErrNotExist) {
		return h, nil
	}
	return h, err
}

func readJoinedHome(dir string) (*home, error) {
	h, err := readHome(dir)
	if err == nil && h.founding == nil {
		err = fmt.Errorf("%s has joined no federation yet; run 'consilium join' with a charter or an invitation", h.self.Name)
	}
	return h, err
}

// Join binds a home to a charter or an invitation that names its site, and records consent to its privacy budget.
// It keeps a copy of those of the files that are the charter's pretrained weights.
// Joining the same federation again only takes in such files, and the addresses.
func Join(ctx context.Context, dir string, c *charter.Charter, files ...string) (err error) {
	h, err := readHome(dir)
	if err != nil {
		return err
	}
	named := slices.Concat(c.Contacts, c.Members)
	if !slices.ContainsFunc(named, func(m charter.Member) bool { return m.Keys() == h.self.Keys() }) {
		if slices.ContainsFunc(named, func(m charter.Member) bool { return m.Name == h.self.Name }) {
			return fmt.Errorf("the charter names %s with other keys than this home's; send %s to the members, "+
				"for a new charter or for 'consilium members replace'", h.self.Name, h.path(cardFile))
		}
		return fmt.Errorf("the charter does not name %s; send %s to the members, for a new charter or for 'consilium members add'",
			h.self.Name, h.path(cardFile))
	}
	first := h.founding == nil
	if !first && h.founding.Hash() != c.Hash() {
		return fmt.Errorf("%s has joined a different charter (%.6x, and this one is %.6x); use a new home for another federation",
			dir, h.founding.Hash(), c.Hash())
	}
	founding := *c
	founding.Contacts, h.founding = nil, &founding
	if err := h.takeWeights(files); err != nil {
		return err
	}
	s, err := openSite(ctx, h, first)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, s.Close()) }()
	if err := cmp.Or(h.consent(), s.contacts.note(slices.Concat(c.Members, c.Contacts)...)); err != nil || !first {
		return err
	}
	return founding.Write(h.path(charterFile))
}
