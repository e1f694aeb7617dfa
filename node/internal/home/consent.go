package home

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/google/renameio/v2/maybe"

	"consilium/aggregate"
	"consilium/node/admin"
	"consilium/node/internal/agenda"
	"consilium/node/task"
	"consilium/node/task/tasks"
	"consilium/store"
)

// Agenda is the studies that the site has heard of.
func (s *Site) Agenda() agenda.Agenda { return *s.held.agenda.Load() }

// ErrAgenda marks a failure of this site's disk, and not of a proposal.
var ErrAgenda = errors.New("the list of studies cannot be written")

// changeAgenda stores a change before any member can hear of it.
func (s *Site) changeAgenda(change func(agenda.Agenda) (agenda.Agenda, error)) error {
	s.held.changing.Lock()
	defer s.held.changing.Unlock()
	a, err := change(s.Agenda())
	if err != nil {
		return err
	}
	if encoded := a.Encode(); !slices.Equal(encoded, s.Agenda().Encode()) {
		if err := cmp.Or(maybe.WriteFile(s.Home.Path(agendaFile), encoded, 0o600), store.SyncDir(s.Home.Dir)); err != nil {
			return fmt.Errorf("%w (%w); check that the disk has room", ErrAgenda, err)
		}
	}
	s.held.agenda.Store(&a)
	return nil
}

func (s *Site) judge(members []aggregate.Member) agenda.Judge {
	return agenda.Judge{Key: s.Home.Identity().Signing, Joined: s.Home.Joined, Members: members, Check: tasks.CheckCharter}
}

// Hear takes in a neighbour's entry of the agenda.
func (s *Site) Hear(encoded []byte, members []aggregate.Member) error {
	return s.changeAgenda(func(a agenda.Agenda) (agenda.Agenda, error) { return a.Hear(encoded, s.judge(members)) })
}

var errNoMember = errors.New("this site is no member, so its answer does not count; see 'consilium status'")

// mayAccept finds why the site cannot accept a study, which is its own proposal if the agenda lacks it.
func (s *Site) mayAccept(a agenda.Agenda, e agenda.Entry) error {
	_, rules, err := s.Today(a)
	if err != nil {
		return err
	}
	held, known := a.Entry(e.Hash)
	switch {
	case !HasKey(rules.Keyring(), s.Home.Self.SigningKey):
		return errNoMember
	case !known:
		return a.Admit(e.Signed(s.Home.Identity().Signing, true), s.judge(rules.Keyring()))
	case a.HasBegun(e.Hash):
		h := s.Home.of(e.Charter)
		if _, err := os.Lstat(h.Path(partFile)); err == nil || a.Begun[len(a.Begun)-1] != e.Hash {
			return fmt.Errorf("%s has begun already; to change its data, edit %s and run 'consilium data reload'", e.Name(), h.Path(partFile))
		}
		return nil // as after a restore from before the answer
	case !e.IsAmong(rules.Keyring()):
		return fmt.Errorf("the members have changed since %s was proposed; propose it again, under another name", e.Name())
	}
	if _, declined, _ := held.Tally(); declined != nil {
		return fmt.Errorf("%s was declined by %s; propose it again, under another name", e.Name(), strings.Join(declined, ", "))
	}
	return nil
}

// Accept tries the study on the data that Draft has named, and only then signs. So a study that all have accepted can start at each.
// fetchWeights gets those that the site lacks.
func (s *Site) Accept(ctx context.Context, e agenda.Entry, fetchWeights func(*Home) error) (images admin.Images, err error) {
	if err := s.mayAccept(s.Agenda(), e); err != nil {
		return images, err
	}
	h, err := s.Home.again(e.Charter, draftFile)
	if err != nil {
		return images, err
	}
	if len(h.MissingWeights()) > 0 {
		if err := fetchWeights(h); err != nil {
			return images, err
		}
	}
	if images, err = h.tryStudy(ctx); err != nil {
		_ = os.Remove(h.Path(ClassesFile)) // of data that was not taken
		if _, earlier := os.Lstat(h.Path(partFile)); earlier == nil {
			return images, fmt.Errorf("%w\nThis site's earlier acceptance of %s stands, with the data that it named. Mend that and accept again, or decline it", err, e.Name())
		}
		return images, fmt.Errorf("%w\nThis site has not accepted %s. Mend that and accept again, add --no-data to let it run without this site's data, or decline it", err, e.Name())
	}
	return images, s.changeAgenda(func(a agenda.Agenda) (agenda.Agenda, error) {
		if err := s.mayAccept(a, e); err != nil {
			return a, err
		}
		held, _ := a.Entry(e.Hash)
		site, err := s.held.open(h, !held.Has(h.Self.SigningKey, true))
		if err != nil {
			return a, err
		}
		if err := errors.Join(h.consent(), site.Close()); err != nil {
			return a, err
		}
		err = cmp.Or(os.Rename(h.Path(draftFile), h.Path(partFile)), store.SyncDir(h.Path("")), store.SyncDir(h.Path("..")))
		return a.With(e.Signed(h.Identity().Signing, true)), err
	})
}

// tryStudy does what the node will do when the study begins.
func (h *Home) tryStudy(ctx context.Context) (admin.Images, error) {
	if _, err := h.StartingModel(); err != nil {
		return admin.Images{}, err
	}
	if delegator, ok := tasks.For(h.Founding).(task.Delegator); ok && (h.Settings.Trainer != nil || h.Settings.Data != "") {
		count, err := h.RunTrainerOnce(ctx, delegator)
		return TrainersImages(count, false), err
	}
	_ = os.Remove(h.Path(ClassesFile)) // those of an earlier answer's data
	images, err := h.TrainingImages(ctx)
	if err != nil {
		return admin.Images{}, err
	}
	return DescribeImages(images), errors.Join(h.CheckMemory(h.Founding, images), images.Close())
}

// Decline also takes back an acceptance. Should the study begin before the others have heard, the site brings no data to it.
func (s *Site) Decline(e agenda.Entry) error {
	return s.changeAgenda(func(a agenda.Agenda) (agenda.Agenda, error) {
		h := s.Home.of(e.Charter)
		switch {
		case a.HasBegun(e.Hash):
			return a, fmt.Errorf("%s has begun already; to leave it, set data = '' in %s and start the node again", e.Name(), h.Path(partFile))
		case !HasKey(e.Charter.Keyring(), h.Self.SigningKey):
			return a, errNoMember
		}
		err := os.Remove(h.Path(partFile))
		if errors.Is(err, fs.ErrNotExist) {
			err = nil
		} else if err == nil {
			err = cmp.Or(store.SyncDir(h.Path("")), os.RemoveAll(h.Path(CacheDir)))
		}
		return a.With(e.Signed(h.Identity().Signing, false)), err
	})
}

// MoveOn opens the study that this one's last motion names, and makes it the home's newest.
func (s *Site) MoveOn(ctx context.Context, next agenda.Entry) (site *Site, err error) {
	if err := errors.Join(s.closeLedger(ctx), s.closeAnswers(ctx)); err != nil {
		return nil, err
	}
	err = s.changeAgenda(func(a agenda.Agenda) (agenda.Agenda, error) {
		h, err := s.Home.Again(next.Charter)
		if err != nil {
			return a, err
		}
		if site, err = s.held.open(h, false); err != nil {
			return a, err
		}
		a.Begun = append(slices.Clip(a.Begun), next.Hash)
		return a, h.consent() // a site that has not accepted has no data to spend it on
	})
	if err != nil && site != nil {
		return nil, errors.Join(err, site.Close())
	}
	return site, err
}

// DropCaches frees what only the rounds needed.
func (h *Home) DropCaches() {
	for _, name := range []string{CacheDir, featuresDir} {
		_ = os.RemoveAll(h.Path(name)) // either is made again when it is wanted
	}
}
