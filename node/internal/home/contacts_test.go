package home

import (
	"errors"
	"path/filepath"
	"slices"
	"testing"

	"consilium/node/charter"
)

func TestAMembersOwnWordIsNotAnAdmins(t *testing.T) {
	path := filepath.Join(t.TempDir(), ContactsFile)
	onCard, announced := []string{"/dns4/card.test/tcp/1"}, []string{"/dns4/announced.test/tcp/1"}
	c, err := readContacts(path)
	if err := errors.Join(err, c.Note(charter.Member{Addresses: onCard}), c.Hear(charter.Member{Addresses: announced})); err != nil {
		t.Fatal(err)
	}
	if c, err = readContacts(path); err != nil || !slices.Equal(c.Given(), onCard) || !slices.Equal(c.Addresses(charter.Key{}), announced) {
		t.Errorf("the file holds %+v (%v)", c.file, err)
	}
}
