package home

import (
	"errors"
	"io/fs"
	"slices"
	"sync"

	"consilium/node/charter"
	"consilium/node/internal/tomlfile"
)

// Contacts is the address book: where each site was last said to be, by a
// charter, an invitation, a card or the site itself. Being in it gives no vote.
type Contacts struct {
	path string
	mu   sync.Mutex
	file contactsContents
}

type contactsContents struct {
	Format int              `toml:"format" comment:"The node keeps this file. To give a member's address by hand, edit charter.toml."`
	Given  []string         `toml:"given,omitempty" comment:"The addresses that came from an admin, and not from a member's own word."`
	Sites  []charter.Member `toml:"sites"`
}

func readContacts(path string) (*Contacts, error) {
	c := &Contacts{path: path, file: contactsContents{Format: homeFormat}}
	err := tomlfile.Read(path, "contacts file", homeFormat, &c.file)
	if errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	return c, err
}

// All lists the sites.
func (c *Contacts) All() []charter.Member {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.file.Sites
}

// Addresses is where a site was last said to be.
func (c *Contacts) Addresses(key charter.Key) []string { return addressesIn(c.All(), key) }

func addressesIn(sites []charter.Member, key charter.Key) []string {
	if i := slices.IndexFunc(sites, func(m charter.Member) bool { return m.SigningKey == key }); i >= 0 {
		return sites[i].Addresses
	}
	return nil
}

// Given lists the addresses that an admin has given the node.
func (c *Contacts) Given() []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.file.Given
}

// Note takes in an admin's charter, invitation or card.
func (c *Contacts) Note(sites ...charter.Member) error { return c.note(sites, true) }

// Hear takes in what sites say of themselves.
func (c *Contacts) Hear(sites ...charter.Member) error { return c.note(sites, false) }

// note writes the file only if something is new.
func (c *Contacts) note(sites []charter.Member, given bool) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	book, changed := slices.Clone(c.file.Sites), false
	for _, site := range sites {
		for _, address := range site.Addresses {
			if given && !slices.Contains(c.file.Given, address) {
				c.file.Given, changed = append(c.file.Given, address), true
			}
		}
		i := slices.IndexFunc(book, func(m charter.Member) bool { return m.SigningKey == site.SigningKey })
		if i < 0 {
			book, changed = append(book, site), true
		} else if !slices.Equal(book[i].Addresses, site.Addresses) {
			book[i], changed = site, true
		}
	}
	if !changed {
		return nil
	}
	c.file.Sites = book
	return tomlfile.Replace(c.path, c.file)
}

// Addresses is where to dial a site: where it last was, and what the charter's
// file says, which an admin may have corrected by hand.
func (s *Site) Addresses(key charter.Key) []string {
	all := slices.Concat(s.Contacts.Addresses(key), addressesIn(s.Home.Joined.Members, key))
	slices.Sort(all)
	return append([]string{}, slices.Compact(all)...)
}

// GivenAddresses are those of a site's that came from an admin.
func (s *Site) GivenAddresses(key charter.Key) []string {
	given := slices.Concat(s.Contacts.Given(), addressesIn(s.Home.Joined.Members, key))
	return slices.DeleteFunc(s.Addresses(key), func(address string) bool { return !slices.Contains(given, address) })
}

// NoteCharter takes in a charter or an invitation, whose contacts may be where they only said they were.
func (c *Contacts) NoteCharter(from *charter.Charter) error {
	vouched := slices.Clone(from.Contacts)
	for i, m := range vouched {
		vouched[i].Addresses = slices.DeleteFunc(slices.Clone(m.Addresses), func(address string) bool { return !slices.Contains(from.Vouched, address) })
	}
	return errors.Join(c.Note(slices.Concat(from.Members, vouched)...), c.Hear(from.Contacts...))
}
