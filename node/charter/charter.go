// Package charter is the file that all members share: who they are, and what
// they train. Its hash names the federation. It is plain data: package tasks knows what
// the settings mean, and gives each function here that makes a charter its Check.
package charter

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"reflect"
	"slices"
	"strings"

	"github.com/fxamacker/cbor/v2"
	"golang.org/x/text/unicode/norm"

	"consilium/aggregate"
	"consilium/node/internal/tomlfile"
)

const (
	format     = 1
	maxClasses = 256
	// MaxMembers is the size of the largest federation.
	MaxMembers = aggregate.MaxMembers
	// MaxRounds is the length of the longest run.
	MaxRounds = 1_000_000
)

// Charter binds a federation.
type Charter struct {
	Format   int      `toml:"format" cbor:"-"`
	Protocol int      `toml:"protocol" cbor:"20,keyasint"`
	Classes  []string `toml:"classes" cbor:"21,keyasint"`
	Settings
	Members []Member `toml:"members" cbor:"22,keyasint"`
	// Proposal is nil in the charter that founds a consortium.
	Proposal *Proposal `toml:"proposal,omitempty" cbor:"23,keyasint,omitempty"`
	// Contacts makes the file an invitation: they are the members of today, who
	// may not be the founders. They are no part of the hash.
	Contacts []Member `toml:"contacts,omitempty" cbor:"-"`
	// Vouched are those of the contacts' addresses that an admin gave. The rest are members' own word.
	Vouched []string `toml:"vouched,omitempty" cbor:"-"`
}

// A Check finds what is wrong with the settings of a charter whose members and classes are sound.
type Check func(*Charter) error

// ErrClasses refuses a list of classes.
var ErrClasses = fmt.Errorf("the classes must be from 2 to %d different names, none of them empty", maxClasses)

// New returns a checked charter, which names the files in model.init by their hashes.
func New(settings Settings, classes []string, members []Member, check Check) (*Charter, error) {
	c := &Charter{Format: format, Protocol: aggregate.Protocol, Settings: settings, Members: slices.Clone(members)}
	for _, class := range classes {
		c.Classes = append(c.Classes, norm.NFC.String(strings.TrimSpace(class))) // as folders' names are read
	}
	c.chooseSumming()
	if err := c.pin(); err != nil {
		return nil, err
	}
	return c, c.found(check)
}

// Read reads and checks a charter or an invitation.
func Read(path string, check Check) (*Charter, error) {
	c := blank()
	if err := tomlfile.Read(path, "charter", format, c); err != nil {
		return nil, err
	}
	if err := c.found(check); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return c, nil
}

// Decode is Read for a charter's text.
func Decode(r io.Reader, check Check) (*Charter, error) {
	c := blank()
	if err := tomlfile.Decode(r, "charter", format, c); err != nil {
		return nil, err
	}
	return c, c.found(check)
}

func blank() *Charter {
	c := new(Charter)
	unset(reflect.ValueOf(&c.Settings).Elem())
	return c
}

// Write writes the charter to a file that must not exist yet.
func (c *Charter) Write(path string) error { return tomlfile.Create(path, c, 0o644) }

// After returns the charter as motions have amended it. The result has another
// hash, which names nothing.
func (c *Charter) After(keys []Setting, check Check, motions ...aggregate.Motion) (*Charter, error) {
	amended := *c
	members := c.Keyring()
	for _, motion := range motions {
		members = motion.Apply(members)
		switch motion.Kind {
		case aggregate.Extend:
			amended.Rounds += motion.Number
		case aggregate.Set:
			if err := amended.amend(keys, motion.Setting); err != nil {
				return nil, err
			}
		}
	}
	amended.Members = nil
	for _, m := range members {
		amended.Members = append(amended.Members, MemberOf(m, nil))
	}
	return &amended, amended.check(check)
}

// Local is the charter for training with no federation: no shared model pulls, and no one waits for a round.
func (c *Charter) Local() *Charter {
	local := *c
	local.Strategy.Mu, local.Exchange.RoundTimeout = 0, Duration{}
	return &local
}

// Keyring is the members as the protocol knows them.
func (c *Charter) Keyring() (members []aggregate.Member) {
	for _, m := range c.Members {
		members = append(members, m.Keys())
	}
	return members
}

// Hash covers the charter's meaning, so comments, line ends, the order of keys
// and of members, and addresses do not count.
func (c *Charter) Hash() [32]byte {
	mode, _ := cbor.CoreDetEncOptions().EncMode() // fixed options and a fixed type cannot fail
	encoded, _ := mode.Marshal(c)
	return sha256.Sum256(slices.Concat([]byte("consilium charter 1"), encoded))
}

// found sorts the founders by name, since the protocol numbers them in order.
func (c *Charter) found(check Check) error {
	if len(c.Classes) == 0 {
		c.Classes = nil // an empty list would hash differently
	}
	slices.SortFunc(c.Members, func(a, b Member) int { return strings.Compare(a.Name, b.Name) })
	if len(c.Contacts) > MaxMembers {
		return fmt.Errorf("it names %d contacts, and there can be at most %d; ask for a new invitation", len(c.Contacts), MaxMembers)
	}
	return cmp.Or(c.Proposal.check(), c.check(check), checkMembers(c.Contacts))
}

func (c *Charter) check(check Check) error {
	if c.Protocol < 1 || c.Protocol > aggregate.Protocol { // a federation goes on under the rules of the release that it runs
		return fmt.Errorf("the charter names protocol %d, and this program speaks protocol %d; "+
			"install the release that the other sites run", c.Protocol, aggregate.Protocol)
	}
	if !byHash.MatchString(c.Model.Init) {
		return errors.New("model.init must name its files by hash; write the charter with 'consilium charter new --set model.init=FILE'")
	}
	distinct := slices.Compact(slices.Sorted(slices.Values(c.Classes)))
	if len(distinct) == 1 || len(distinct) < len(c.Classes) || len(distinct) > maxClasses || slices.Contains(distinct, "") {
		return ErrClasses
	}
	if len(c.Members) < max(1, c.Exchange.MinSites) || len(c.Members) > MaxMembers {
		return fmt.Errorf("that makes %d members; a federation needs from %d (exchange.min_sites) to %d", len(c.Members), c.Exchange.MinSites, MaxMembers)
	}
	return cmp.Or(checkMembers(c.Members), check(c))
}
