package home

import (
	"context"
	"slices"

	"consilium/aggregate"
	"consilium/node/charter"
	"consilium/node/task"
	"consilium/node/task/tasks"
)

// Patients tells whether a site holds in one study those that it held in another.
type Patients struct {
	Tag charter.Key `toml:"tag"`
	// Tags compare only where the images were read alike. Otherwise the counts do, which are zero for a trainer's.
	ReadAs string `toml:"read_as"`
	Count  int    `toml:"count"`
}

// mayBe errs towards sameness, which forbids more sums.
func (p *Patients) mayBe(now Patients) bool {
	switch {
	case p == nil: // as after a restore
		return true
	case p.ReadAs == now.ReadAs:
		return p.Tag == now.Tag
	}
	return p.Count == now.Count || p.Count == 0 || now.Count == 0
}

// NoteExact keeps the patients that the site is about to put into an exact sum.
func (h *Home) NoteExact(patients Patients) error {
	kept, err := h.readAnswers()
	if err != nil || kept.Patients != nil && *kept.Patients == patients {
		return err
	}
	kept.Patients = &patients
	return h.writeAnswers(kept)
}

// closeAnswers keeps what later studies must know of this one's exact sum.
func (s *Site) closeAnswers(ctx context.Context) error {
	head, entries, err := s.Entries(ctx)
	if err != nil {
		return err
	}
	kept, err := s.Home.readAnswers()
	if err != nil {
		return err
	}
	roster, self := aggregate.ExactRoster(head, entries), s.Home.Self.Name
	if slices.Contains(roster, self) {
		kept.Sites = len(roster)
	}
	for _, e := range entries {
		kept.Published = kept.Published || slices.ContainsFunc(e.Statements(), func(s aggregate.Statement) bool { return s.Site == self && len(s.Body) > 0 })
	}
	return s.Home.writeAnswers(kept)
}

// EarlierSums lists the exact sums of earlier studies that the site was in, as it stands to them with these patients,
// and reports whether it published its part of any.
func (s *Site) EarlierSums(patients Patients) (sums []aggregate.EarlierSum, published bool, err error) {
	for _, c := range s.Home.Begun(s.Agenda()) {
		study := c.Hash()
		if study == s.Federation {
			break
		}
		kept, err := s.Home.of(c).readAnswers()
		if err != nil {
			return nil, false, err
		}
		if published = published || kept.Published; kept.Sites > 0 {
			sums = append(sums, aggregate.EarlierSum{Study: [8]byte(study[:]), Sites: uint8(kept.Sites), Same: kept.Patients.mayBe(patients)})
		}
	}
	return sums[max(0, len(sums)-aggregate.MaxEarlier):], published, nil
}

// TestedBefore reports whether this study evaluates a model whose test an earlier one summed exactly here.
func (s *Site) TestedBefore() (bool, error) {
	own := s.Home.Founding
	if !task.Can[task.Observer](tasks.For(own)) {
		return false, nil
	}
	makers, err := s.Home.Lineage()
	for _, c := range s.Home.Begun(s.Agenda()) {
		if c.Hash() == s.Federation || err != nil {
			break
		}
		if makers.Has(task.StudyOf(c).ID) || c.Model.Init == own.Model.Init && c.StudyKind() == own.StudyKind() {
			if kept, err := s.Home.of(c).readAnswers(); err != nil || kept.Sites > 0 {
				return true, err
			}
		}
	}
	return false, err
}
