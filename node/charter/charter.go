// Package charter is the file that all members share: who they are, and what
// they train. Its hash names the federation.
package charter

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/fxamacker/cbor/v2"
	"golang.org/x/text/unicode/norm"

	"consilium/aggregate"
	"consilium/model"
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
	// Contacts makes the file an invitation: they are the members of today, who
	// may not be the founders. They are no part of the hash.
	Contacts []Member `toml:"contacts,omitempty" cbor:"-"`
}

// New returns a checked charter, which names the files in model.init by their hashes.
func New(settings Settings, classes []string, members []Member) (*Charter, error) {
	c := &Charter{Format: format, Protocol: aggregate.Protocol, Settings: settings, Members: slices.Clone(members)}
	if c.hasTrainer() && c.InitFiles() != nil {
		start, err := DescribeModel(c.Model.Init)
		if err == nil {
			classes, err = c.StartFrom(start, classes)
		}
		if err != nil {
			return nil, err
		}
	}
	for _, class := range classes {
		c.Classes = append(c.Classes, norm.NFC.String(strings.TrimSpace(class))) // as folders' names are read
	}
	c.chooseSumming()
	if err := c.pin(); err != nil {
		return nil, err
	}
	return c, c.found()
}

// Read reads and checks a charter or an invitation.
func Read(path string) (*Charter, error) {
	c := &Charter{Settings: unset()}
	if err := tomlfile.Read(path, "charter", format, c); err != nil {
		return nil, err
	}
	if err := c.found(); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return c, nil
}

// Write writes the charter to a file that must not exist yet.
func (c *Charter) Write(path string) error { return tomlfile.Create(path, c, 0o644) }

// After returns the charter as motions have amended it. The result has another
// hash, which names nothing.
func (c *Charter) After(motions ...aggregate.Motion) (*Charter, error) {
	amended := *c
	members := c.Keyring()
	for _, motion := range motions {
		members = motion.Apply(members)
		switch motion.Kind {
		case aggregate.Extend:
			amended.Rounds += motion.Number
		case aggregate.Set:
			if err := amended.amend(motion.Setting); err != nil {
				return nil, err
			}
		}
	}
	amended.Members = nil
	for _, m := range members {
		amended.Members = append(amended.Members, MemberOf(m, nil))
	}
	return &amended, amended.check()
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

// Spec is the model that the charter describes.
func (c *Charter) Spec() model.Spec {
	spec := c.Settings.Spec()
	spec.Classes = c.Classes
	return spec
}

// found sorts the founders by name, since the protocol numbers them in order.
func (c *Charter) found() error {
	if len(c.Classes) == 0 {
		c.Classes = nil // an empty list would hash differently
	}
	slices.SortFunc(c.Members, func(a, b Member) int { return strings.Compare(a.Name, b.Name) })
	if len(c.Contacts) > MaxMembers {
		return fmt.Errorf("it names %d contacts, and there can be at most %d; ask for a new invitation", len(c.Contacts), MaxMembers)
	}
	if err := cmp.Or(c.check(), checkMembers(c.Contacts)); err != nil || !c.Private() {
		return err
	}
	return c.Budget(len(c.Members)).Check()
}

func (c *Charter) check() error {
	if c.Protocol < 1 || c.Protocol > aggregate.Protocol { // a federation goes on under the rules of the release that it runs
		return fmt.Errorf("the charter names protocol %d, and this program speaks protocol %d; "+
			"install the release that the other sites run", c.Protocol, aggregate.Protocol)
	}
	if err := c.validate(); err != nil {
		return err
	}
	if err := c.Check(len(c.Members)); err != nil {
		return err
	}
	if !byHash.MatchString(c.Model.Init) {
		return errors.New("model.init must name its files by hash; write the charter with 'consilium charter new --set model.init=FILE'")
	}
	if err := c.checkClasses(); err != nil {
		return err
	}
	if err := cmp.Or(c.checkTrainersModel(), c.checkReportTable(), c.checkDecision()); err != nil {
		return err
	}
	if len(c.Members) < c.Exchange.MinSites || len(c.Members) > MaxMembers {
		return fmt.Errorf("that makes %d members; a federation needs from %d (exchange.min_sites) to %d", len(c.Members), c.Exchange.MinSites, MaxMembers)
	}
	return checkMembers(c.Members)
}

func (c *Charter) checkClasses() error {
	distinct := slices.Compact(slices.Sorted(slices.Values(c.Classes)))
	if len(distinct) == 0 && c.hasTrainer() {
		return nil
	}
	if len(distinct) < 2 || len(distinct) < len(c.Classes) || len(distinct) > maxClasses || distinct[0] == "" {
		return fmt.Errorf("the classes must be from 2 to %d different names, none of them empty", maxClasses)
	}
	return nil
}
