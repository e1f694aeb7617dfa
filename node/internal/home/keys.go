package home

import (
	"crypto/ecdh"
	"crypto/ed25519"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"os"
	"runtime"

	"consilium/aggregate"
	"consilium/node/charter"
)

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

// Identity is the site's secret keys, as the round uses them.
func (h *Home) Identity() aggregate.Identity { return h.keys.identity() }

// CheckKeys reports a key file that other users can read.
func (h *Home) CheckKeys() error {
	info, err := os.Stat(h.Path(keysFile))
	if err == nil && runtime.GOOS != "windows" && info.Mode().Perm()&0o077 != 0 {
		err = fmt.Errorf("other users can read %s; run chmod 600 on it", h.Path(keysFile))
	}
	return err
}

// SecretHash is known to this site alone, and is the same after a restart or a restore.
func (h *Home) SecretHash(of ...any) [32]byte {
	mac := hmac.New(sha256.New, h.keys.Sealing[:])
	fmt.Fprintln(mac, "consilium scores 2", h.Founding.Hash(), of)
	return [32]byte(mac.Sum(nil))
}
