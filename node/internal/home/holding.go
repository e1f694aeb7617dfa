package home

import (
	"context"
	"errors"
	"os"
	"sync"
	"sync/atomic"

	"github.com/gofrs/flock"

	"consilium/aggregate"
	"consilium/node/charter"
	"consilium/node/internal/agenda"
	"consilium/node/task/tasks"
	"consilium/store"
)

// A holding is what the process that has locked a home shares among the home's studies. It lasts while any is open.
type holding struct {
	lock      *flock.Flock
	openStore func(string, [32]byte) (*store.Store, error)
	contacts  *Contacts

	opening sync.Mutex
	sites   map[aggregate.Hash]*Site

	changing sync.Mutex
	agenda   atomic.Pointer[agenda.Agenda]
}

// Open makes the store if there is none. Unless the site is just joining,
// that means its store was lost, and with it votes that it may have sent.
func Open(ctx context.Context, h *Home, joining bool) (*Site, error) {
	return hold(ctx, h, joining, store.Open)
}

// Inspect opens the store, if need be only to read.
func Inspect(ctx context.Context, h *Home) (*Site, error) { return hold(ctx, h, false, store.Inspect) }

func hold(ctx context.Context, h *Home, joining bool, openStore func(string, [32]byte) (*store.Store, error)) (s *Site, err error) {
	held := &holding{openStore: openStore, sites: map[aggregate.Hash]*Site{}}
	if held.lock, err = lockHome(ctx, h.Dir, h.Founding.StudyName()); err != nil {
		return nil, err
	}
	a, err := readAgenda(h.Dir)
	if held.agenda.Store(&a); err == nil {
		held.contacts, err = readContacts(h.Path(ContactsFile))
	}
	if err == nil {
		s, err = held.open(h, joining)
	}
	if err != nil {
		return nil, errors.Join(err, held.lock.Close())
	}
	return s, nil
}

func (held *holding) open(h *Home, joining bool) (*Site, error) {
	held.opening.Lock()
	defer held.opening.Unlock()
	s := &Site{Home: h, Federation: h.Founding.Hash(), Contacts: held.contacts, held: held, users: 1}
	if open := held.sites[s.Federation]; open != nil {
		open.users++
		return open, nil
	}
	tensors, err := tasks.For(h.Founding).Tensors()
	if s.SetTensors(tensors); err == nil {
		err = os.MkdirAll(h.Path(""), 0o700)
	}
	if err == nil {
		s.Store, err = held.openStore(h.Path(StoreDir), s.Federation)
	}
	if err != nil {
		return nil, err
	}
	if err := s.Begin(joining); err != nil {
		return nil, errors.Join(err, s.Store.Close())
	}
	held.sites[s.Federation] = s
	return s, nil
}

// Study opens one of the home's studies, which may be this one. The caller closes it.
func (s *Site) Study(c *charter.Charter) (*Site, error) {
	h := s.Home
	if c.Hash() != s.Federation {
		var err error
		if h, err = h.at(c, partFile); err != nil {
			return nil, err
		}
	}
	return s.held.open(h, false)
}

// Today is the position of the newest study that has begun, whose members are the consortium's.
func (s *Site) Today(a agenda.Agenda) (head aggregate.Head, rules *charter.Charter, err error) {
	begun := s.Home.Begun(a)
	newest, err := s.Study(begun[len(begun)-1])
	if err != nil {
		return head, nil, err
	}
	head, rules, err = newest.Position()
	return head, rules, errors.Join(err, newest.Close())
}

// Close releases the store once all who opened it have, and the home with its last store.
func (s *Site) Close() (err error) {
	s.held.opening.Lock()
	defer s.held.opening.Unlock()
	if s.users--; s.users != 0 {
		return nil
	}
	delete(s.held.sites, s.Federation)
	if err = s.Store.Close(); len(s.held.sites) == 0 {
		err = errors.Join(err, s.held.lock.Close())
	}
	return err
}
