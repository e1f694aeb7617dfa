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

func TestAnInvitationVouchesOnlyForWhatAnAdminGave(t *testing.T) {
	onCard, announced := "/dns4/north.example/tcp/4710", "/dns4/intranet.example/tcp/22"
	c := &Contacts{path: filepath.Join(t.TempDir(), ContactsFile)}
	err := c.NoteCharter(&charter.Charter{Contacts: []charter.Member{{Addresses: []string{onCard, announced}}}, Vouched: []string{onCard}})
	if err != nil || !slices.Equal(c.Given(), []string{onCard}) || len(c.Addresses(charter.Key{})) != 2 {
		t.Errorf("%v: %v are given, of %v", err, c.Given(), c.Addresses(charter.Key{}))
	}
}
