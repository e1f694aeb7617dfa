// Package charter is the file that all members share: who they are, and what
// they train. Its hash names the federation.
package charter

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/fxamacker/cbor/v2"
	"github.com/pelletier/go-toml/v2"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"consilium/aggregate"
	"consilium/model"
)

const (
	format = 1
	// MaxMembers is the size of the largest federation.
	MaxMembers = 100
)

// Charter binds a federation.
type Charter struct {
	Format   int      `toml:"format" cbor:"-"`
	Protocol int      `toml:"protocol" cbor:"20,keyasint"`
	Classes  []string `toml:"classes" cbor:"21,keyasint"`
	Settings
	Members []Member `toml:"members" cbor:"22,keyasint"`
}

// Member is one site. It is known by its keys: its addresses may change, and
// are no part of the hash.
type Member struct {
	Name       string   `toml:"name" cbor:"1,keyasint"`
	SigningKey Key      `toml:"signing_key" cbor:"2,keyasint"` // Ed25519
	SealingKey Key      `toml:"sealing_key" cbor:"3,keyasint"` // X25519
	Addresses  []string `toml:"addresses,omitempty" cbor:"-"`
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

// New returns a checked charter.
func New(settings Settings, classes []string, members []Member) (*Charter, error) {
	c := &Charter{Format: format, Protocol: aggregate.Protocol, Classes: classes, Settings: settings, Members: slices.Clone(members)}
	return c, c.check()
}

// Parse reads and checks a charter file.
func Parse(file []byte) (*Charter, error) {
	c := new(Charter)
	if err := DecodeFile(file, format, c); err != nil {
		return nil, err
	}
	return c, c.check()
}

// DecodeFile reads any of a site's TOML files, which names its format, into v.
func DecodeFile(file []byte, format int, v any) error {
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), file)
	if err != nil {
		return err
	}
	var head struct{ Format int }
	if err = toml.Unmarshal(text, &head); err == nil {
		if head.Format > format {
			return fmt.Errorf("it has format %d, and this program reads format %d; install a newer release", head.Format, format)
		}
		if head.Format < 1 {
			return errors.New("it names no format; check that it is the right file")
		}
		err = toml.NewDecoder(bytes.NewReader(text)).DisallowUnknownFields().Decode(v)
	}
	if place, ok := errors.AsType[*toml.DecodeError](err); ok {
		line, _ := place.Position()
		return fmt.Errorf("line %d: %w; correct or remove that line", line, place)
	}
	return err
}

// Hash covers the charter's meaning, so comments, line ends, the order of keys
// and of members, and addresses do not count.
func (c *Charter) Hash() [32]byte {
	mode, _ := cbor.CoreDetEncOptions().EncMode() // fixed options and a fixed type cannot fail
	encoded, _ := mode.Marshal(c)
	return sha256.Sum256(slices.Concat([]byte("consilium charter 1"), encoded))
}

// Spec is the model that the charter describes.
func (c *Charter) Spec() model.Spec {
	return model.Spec{Name: c.Model.Name, Size: c.Model.Size, Channels: c.Model.Channels, Classes: c.Classes}
}

// Training is how the named site trains. Each site draws from a stream of its own.
func (c *Charter) Training(site string) model.Training {
	digest := sha256.Sum256(fmt.Appendf(nil, "%d %s", c.Seed, site))
	return model.Training{
		Epochs: c.Train.Epochs, Batch: c.Train.Batch, Rounds: c.Rounds, LR: c.Train.LR, WeightDecay: c.Train.WeightDecay,
		Augment: true, Seed: binary.BigEndian.Uint64(digest[:]),
	}
}

var siteName = regexp.MustCompile(`^[\pL\pN][\pL\pN._-]{0,62}$`)

// check also sorts the members by name: the protocol numbers them in that order.
func (c *Charter) check() error {
	if c.Protocol != aggregate.Protocol {
		return fmt.Errorf("the charter names protocol %d, and this program speaks protocol %d; "+
			"install the release that the other sites run", c.Protocol, aggregate.Protocol)
	}
	if err := c.validate(); err != nil {
		return err
	}
	if distinct := slices.Compact(slices.Sorted(slices.Values(c.Classes))); len(distinct) < 2 || len(distinct) < len(c.Classes) {
		return errors.New("the classes must be two or more different names")
	}
	if len(c.Members) < c.Exchange.MinSites || len(c.Members) > MaxMembers {
		return fmt.Errorf("the charter has %d members; it needs from %d (exchange.min_sites) to %d", len(c.Members), c.Exchange.MinSites, MaxMembers)
	}
	slices.SortFunc(c.Members, func(a, b Member) int { return strings.Compare(a.Name, b.Name) })
	for i, member := range c.Members {
		if !siteName.MatchString(member.Name) {
			return fmt.Errorf("%q cannot name a site; use up to 63 letters, digits, dots, dashes and underscores", member.Name)
		}
		if member.SigningKey == (Key{}) || member.SealingKey == (Key{}) {
			return fmt.Errorf("%s lacks a key; give it a signing_key and a sealing_key", member.Name)
		}
		for _, other := range c.Members[:i] {
			if strings.EqualFold(other.Name, member.Name) || other.SigningKey == member.SigningKey || other.SealingKey == member.SealingKey {
				return fmt.Errorf("members %s and %s share a name or a key; each site needs its own", other.Name, member.Name)
			}
		}
	}
	return nil
}
