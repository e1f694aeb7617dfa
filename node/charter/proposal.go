package charter

import (
	"fmt"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
)

const (
	// FirstStudy is the name of the study that founds a consortium.
	FirstStudy = "first"
	maxName    = 200  // bytes
	maxAbout   = 2000 // characters
)

// A Proposal makes a charter that of a later study.
type Proposal struct {
	Name  string `toml:"name" cbor:"1,keyasint"`
	About string `toml:"about" cbor:"2,keyasint"`
	By    string `toml:"by" cbor:"3,keyasint"`
	// Time, by the proposer's clock, only orders the queue.
	Time       int64 `toml:"unix_milliseconds" cbor:"4,keyasint"`
	Consortium Key   `toml:"consortium" cbor:"5,keyasint"`
}

// StudyName is what admins call the charter's study.
func (c *Charter) StudyName() string {
	if c.Proposal == nil {
		return FirstStudy
	}
	return c.Proposal.Name
}

// Consortium is the hash of the first study's charter.
func (c *Charter) Consortium() [32]byte {
	if c.Proposal == nil {
		return c.Hash()
	}
	return c.Proposal.Consortium
}

// SameName reports whether two names would be taken for one, by a person or by a file system.
func SameName(a, b string) bool { return strings.EqualFold(norm.NFC.String(a), norm.NFC.String(b)) }

// CheckStudyName refuses a name that could not be a folder's.
func CheckStudyName(name string) error {
	if len(name) > maxName {
		return fmt.Errorf("%.40q… is too long for a study's name; use up to 63 characters, in at most %d bytes", name, maxName)
	}
	if !isName(name) || strings.TrimRight(name, " .") != name {
		return fmt.Errorf("%.80q cannot name a study; start with a letter or digit, use up to 63 of those, spaces and . _ ' -, and end with no space or point", name)
	}
	return nil
}

func (p *Proposal) check() error {
	switch {
	case p == nil:
		return nil
	case SameName(p.Name, FirstStudy):
		return fmt.Errorf("%q names the consortium's first study; choose another name", FirstStudy)
	case utf8.RuneCountInString(p.About) > maxAbout || !utf8.ValidString(p.About):
		return fmt.Errorf("a study's description must be UTF-8 text of at most %d characters; shorten it, and send the rest by mail", maxAbout)
	}
	return CheckStudyName(p.Name)
}
