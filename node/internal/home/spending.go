package home

import (
	"context"
	"errors"
	"os"
	"slices"

	"consilium/node/admin"
	"consilium/node/charter"
)

// closeLedger notes what the study has spent in all, so that later ones can show it without this store.
func (s *Site) closeLedger(ctx context.Context) error {
	if !s.Home.Founding.Private() {
		return nil
	}
	l, c, err := s.charges(ctx)
	if err != nil {
		return err
	}
	l.Spent = new(s.Home.Budget().Spent(c))
	return s.Home.writeLedger(l)
}

// spentIn is the ε that a private study has spent here.
func (s *Site) spentIn(ctx context.Context, c *charter.Charter) (_ float64, err error) {
	if l, err := s.Home.of(c).readLedger(); err == nil && l.Spent != nil {
		return *l.Spent, nil
	}
	site, err := s.Study(c)
	if err != nil {
		return 0, err
	}
	_, charges, err := site.charges(ctx)
	return site.Home.Budget().Spent(charges), errors.Join(err, site.Close())
}

// SpentOnPatientsOf adds up the studies that have begun on any of a study's patients. It is nil if
// there is no other such study, or none of them all has a budget.
func (s *Site) SpentOnPatientsOf(ctx context.Context, study *charter.Charter) (*admin.Composed, error) {
	begun := s.Home.Begun(s.Agenda())
	if !study.Private() && !slices.ContainsFunc(begun, func(c *charter.Charter) bool { return c.Private() }) {
		return nil, nil
	}
	m, err := s.Home.readMemory()
	if err != nil {
		return nil, err
	}
	all, others, own := &admin.Composed{Studies: []string{}, WithoutPrivacy: []string{}}, 0, s.Home.of(study)
	for _, c := range begun {
		if h := s.Home.of(c); h.folder != own.folder {
			if !s.mayHaveBroughtData(c) || !m.record(own.study().ID).MayShare(m.record(h.study().ID)) {
				continue
			}
			others++
		}
		if !c.Private() {
			all.WithoutPrivacy = append(all.WithoutPrivacy, c.StudyName())
			continue
		}
		spent, err := s.spentIn(ctx, c)
		if err != nil {
			return nil, err
		}
		all.Studies, all.Epsilon, all.Delta = append(all.Studies, c.StudyName()), all.Epsilon+spent, all.Delta+c.Privacy.Delta
	}
	if others == 0 {
		return nil, nil
	}
	return all, nil
}

// mayHaveBroughtData goes by the site's signed answer where it has no file, as after a restore from before that.
func (s *Site) mayHaveBroughtData(c *charter.Charter) bool {
	if _, err := os.Lstat(s.Home.of(c).Path(partFile)); err != nil {
		e, proposed := s.Agenda().Entry(c.Hash())
		return !proposed || e.Has(s.Home.Self.SigningKey, true)
	}
	h, err := s.Home.at(c, partFile)
	return err != nil || h.Settings.Data != "" || h.Settings.Trainer != nil
}
