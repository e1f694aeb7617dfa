package node

import (
	"cmp"
	"crypto/ecdh"
	"crypto/ed25519"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/pelletier/go-toml/v2"

	"consilium/aggregate"
	"consilium/node/charter"
)

// A home is a folder that holds all of one site but its images.
const (
	homeFormat  = 1
	siteFile    = "site.toml"
	keysFile    = "keys.toml"
	charterFile = "charter.toml"
	storeDir    = "store"
)

type site struct {
	Format int      `toml:"format"`
	Name   string   `toml:"name"`
	Listen []string `toml:"listen"`
}

type keys struct {
	Format  int         `toml:"format"`
	Signing charter.Key `toml:"signing_key"`
	Sealing charter.Key `toml:"sealing_key"`
}

func (k keys) identity() aggregate.Identity {
	sealing, _ := ecdh.X25519().NewPrivateKey(k.Sealing[:]) // fails on length alone
	return aggregate.Identity{Signing: ed25519.NewKeyFromSeed(k.Signing[:]), Sealing: sealing}
}

func (k keys) member(name string) charter.Member {
	id := k.identity()
	return charter.Member{
		Name:       name,
		SigningKey: charter.Key(id.Signing.Public().(ed25519.PublicKey)),
		SealingKey: charter.Key(id.Sealing.PublicKey().Bytes()),
	}
}

// Init makes a home with fresh keys for a site that listens on these
// multiaddrs, and returns its entry for the charter. It overwrites nothing.
func Init(home, name string, listen []string) (charter.Member, error) {
	k := keys{Format: homeFormat}
	rand.Read(k.Signing[:])
	rand.Read(k.Sealing[:])
	if err := os.MkdirAll(home, 0o700); err != nil {
		return charter.Member{}, err
	}
	if err := createFile(filepath.Join(home, keysFile), k); err != nil {
		return charter.Member{}, err
	}
	return k.member(name), createFile(filepath.Join(home, siteFile), site{homeFormat, name, listen})
}

// Join puts a charter in a home that has none.
func Join(home string, c *charter.Charter) error {
	return createFile(filepath.Join(home, charterFile), c)
}

func createFile(path string, contents any) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("%s exists already; use another home", path)
	}
	if err != nil {
		return err
	}
	return errors.Join(toml.NewEncoder(file).Encode(contents), file.Sync(), file.Close())
}

type home struct {
	site    site
	keys    keys
	charter *charter.Charter
}

func readHome(dir string) (h home, err error) {
	read := func(name string, decode func([]byte) error) error {
		path := filepath.Join(dir, name)
		file, err := os.ReadFile(path)
		if err != nil {
			return fmt.Errorf("%s is no site's home: %w", dir, err)
		}
		if err := decode(file); err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
		return nil
	}
	err = cmp.Or(
		read(siteFile, func(file []byte) error { return charter.DecodeFile(file, homeFormat, &h.site) }),
		read(keysFile, func(file []byte) error { return charter.DecodeFile(file, homeFormat, &h.keys) }),
		read(charterFile, func(file []byte) (err error) { h.charter, err = charter.Parse(file); return err }),
	)
	return h, err
}
