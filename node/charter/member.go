package charter

import (
	"crypto/ecdh"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"
	"unicode/utf8"

	"github.com/multiformats/go-multiaddr"

	"consilium/aggregate"
	"consilium/node/internal/tomlfile"
)

const maxAddress = 300 // bytes

// Member is one site. It is known by its keys: its addresses may change, and
// are no part of the hash.
type Member struct {
	Name       string   `toml:"name" cbor:"1,keyasint" json:"name"`
	SigningKey Key      `toml:"signing_key" cbor:"2,keyasint" json:"signing_key"` // Ed25519
	SealingKey Key      `toml:"sealing_key" cbor:"3,keyasint" json:"sealing_key"` // X25519
	Addresses  []string `toml:"addresses" cbor:"-" json:"-"`
}

// MemberOf is the reverse of Keys.
func MemberOf(keys aggregate.Member, addresses []string) Member {
	return Member{Name: keys.Name, SigningKey: keys.Signing, SealingKey: keys.Sealing, Addresses: addresses}
}

// Keys is the member as the protocol knows it.
func (m Member) Keys() aggregate.Member {
	return aggregate.Member{Name: m.Name, Signing: m.SigningKey, Sealing: m.SealingKey}
}

// Key is a key, written in hexadecimal.
type Key [32]byte

// MarshalText writes the key in hexadecimal.
func (k Key) MarshalText() ([]byte, error) { return hex.AppendEncode(nil, k[:]), nil }

// UnmarshalText reads a key in hexadecimal.
func (k *Key) UnmarshalText(text []byte) error {
	key, err := hex.AppendDecode(nil, text)
	if err != nil || len(key) != len(k) {
		return fmt.Errorf("a key is %d hexadecimal digits", 2*len(k))
	}
	*k = Key(key)
	return nil
}

// A TrainersModel names the file with which a trainer starts. A site's card may hold one.
type TrainersModel struct {
	Hash       string   `toml:"sha256"`
	Values     int      `toml:"values"`
	Classes    []string `toml:"classes"`
	Means      string   `toml:"means"`
	Multilabel bool     `toml:"multilabel,omitempty"`
}

// card is the public file by which a site makes itself known.
type card struct {
	Format int `toml:"format"`
	Member
	Model *TrainersModel `toml:"model,omitempty" comment:"The model that this site's trainer starts with."`
}

// DecodeCard reads and checks a site's card.
func DecodeCard(r io.Reader) (Member, error) {
	var c card
	if err := tomlfile.Decode(r, "card", format, &c); err != nil {
		return Member{}, err
	}
	return c.Member, c.check()
}

// check knows a key file, which has a card's keys and no name.
func (c card) check() error {
	if c.Name == "" {
		return errors.New("it names no site, so it is no card; use card.toml, and never send keys.toml, which holds a site's secret keys")
	}
	return c.Check()
}

// ReadCard is DecodeCard for a file.
func ReadCard(path string) (Member, error) {
	member, _, err := ReadCardWithModel(path)
	return member, err
}

// ReadCardWithModel also returns the model of the site's trainer, or nil.
func ReadCardWithModel(path string) (Member, *TrainersModel, error) {
	var c card
	if err := tomlfile.Read(path, "card", format, &c); err != nil {
		return Member{}, nil, err
	}
	if err := c.check(); err != nil {
		return Member{}, nil, fmt.Errorf("%s: %w", path, err)
	}
	return c.Member, c.Model, nil
}

// WriteCard writes the member's card to a file that must not exist yet.
func (m Member) WriteCard(path string) error {
	return tomlfile.Create(path, card{format, m, nil}, 0o644)
}

// WriteCardWith also names the model of the site's trainer.
func (m Member) WriteCardWith(path string, t TrainersModel) error {
	return tomlfile.Create(path, card{format, m, &t}, 0o644)
}

// A count in this pattern would take a fifth of every command's start to compile.
var nameLetters = regexp.MustCompile(`^[\pL\pN][\pL\pM\pN._' -]*$`)

func isName(name string) bool {
	return utf8.RuneCountInString(name) <= 63 && nameLetters.MatchString(name)
}

var sealingProbe, _ = ecdh.X25519().NewPrivateKey(make([]byte, len(Key{}))) // it fails on length alone

// Check finds what is wrong with one member.
func (m Member) Check() error {
	if !isName(m.Name) || strings.HasSuffix(m.Name, " ") {
		return fmt.Errorf("%.80q cannot name a site; start with a letter or digit, and use up to 63 of those, spaces and . _ ' -", m.Name)
	}
	// Nothing can be sealed to a point of small order, which would stop every site from making an offer.
	sealing, _ := ecdh.X25519().NewPublicKey(m.SealingKey[:]) // it fails on length alone
	if _, err := sealingProbe.ECDH(sealing); err != nil || m.SigningKey == (Key{}) {
		return fmt.Errorf("%s lacks a sound signing_key or sealing_key; copy them from its card", m.Name)
	}
	return CheckAddresses(m.Addresses)
}

var usableAddress = regexp.MustCompile(`^/(ip4|ip6|dns|dns4|dns6)/[^/]+/(tcp/\d+(/ws|/wss|/tls/ws)?|udp/\d+/quic-v1)$`)

// CheckAddresses finds what is wrong with a site's list of multiaddrs.
func CheckAddresses(addresses []string) error {
	if len(addresses) > aggregate.MaxAddresses {
		return fmt.Errorf("%d addresses are too many for one site; give at most %d", len(addresses), aggregate.MaxAddresses)
	}
	for _, address := range addresses {
		parsed, err := multiaddr.NewMultiaddr(address)
		if err != nil || len(address) > maxAddress || !usableAddress.MatchString(parsed.String()) {
			return fmt.Errorf("%.80q is not an address that a site can use; write one like /ip4/192.0.2.1/tcp/4710, "+
				"/dns4/site.example/tcp/4710/ws or /ip4/192.0.2.1/udp/4710/quic-v1", address)
		}
	}
	return nil
}

func checkMembers(members []Member) error {
	for i, member := range members {
		if err := member.Check(); err != nil {
			return err
		}
		for _, other := range members[:i] {
			if SameName(other.Name, member.Name) {
				return fmt.Errorf("two members are named %s; each site needs a name of its own", member.Name)
			}
			// The network tells members apart by the first bytes of their keys.
			if [8]byte(other.SigningKey[:]) == [8]byte(member.SigningKey[:]) || other.SealingKey == member.SealingKey {
				return fmt.Errorf("%s and %s have the same key; each site must run 'consilium init' for itself", other.Name, member.Name)
			}
		}
	}
	return nil
}
