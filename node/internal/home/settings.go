package home

import (
	"cmp"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"

	"consilium/model/data"
	"consilium/node/admin"
	"consilium/node/charter"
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
	Trainer  *TrainerSettings `toml:"trainer,omitempty" comment:"The program that trains an external model, or runs a built-in one on a GPU. It is told the data's path."`

	Role               Role `toml:"role,omitempty" comment:"With validate, this site never trains, and all its images are an external test."`
	PublishSiteResults bool `toml:"publish_site_results,omitempty" comment:"The other members may see this site's own test result."`
}

// A Role is what a site does in a study. The zero value trains.
type Role string

// Validate is the role of a site that adds nothing to the model, and tests it on all its images.
const Validate Role = "validate"

func (r Role) String() string { return cmp.Or(string(r), "train") }

// MarshalText is String.
func (r Role) MarshalText() ([]byte, error) { return []byte(r.String()), nil }

// UnmarshalText takes train or validate.
func (r *Role) UnmarshalText(text []byte) error {
	for _, role := range []Role{"", Validate} {
		if string(text) == role.String() {
			*r = role
			return nil
		}
	}
	return fmt.Errorf("a role cannot be %q; give train or validate", text)
}

// Check finds the mistakes in the settings that need no look at the disk.
func (s Settings) Check() error {
	probe := newKeys().member(s)
	err := cmp.Or(charter.CheckAddresses(s.Listen), probe.Check(), admin.CheckAddress(s.AdminAddress()), s.Images.Check(), s.Trainer.check())
	if i := slices.IndexFunc(s.Announce, unspecific.MatchString); err == nil && i >= 0 {
		err = fmt.Errorf("others cannot dial %s; announce this site's public address or DNS name, and its port", s.Announce[i])
	}
	return err
}

// AdminAddress is where the admin API listens.
func (s Settings) AdminAddress() string { return cmp.Or(s.Admin, "127.0.0.1:0") }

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
