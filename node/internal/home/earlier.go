package home

import (
	"context"
	"slices"

	"consilium/aggregate"
	"consilium/node/charter"
)

// NoteExact keeps the tag of the patients that the site is about to put into an exact sum.
func (h *Home) NoteExact(patients [32]byte) error {
	kept, err := h.readAnswers()
	if err != nil || kept.Patients != nil && *kept.Patients == patients {
		return err
	}
	kept.Patients = new(charter.Key(patients))
	return h.writeAnswers(kept)
}

// closeAnswers keeps what later studies must know of this one's exact sum.
func (s *Site) closeAnswers(ctx context.Context) error {
	head, entries, err := s.Entries(ctx)
	roster, self := aggregate.ExactRoster(head, entries), s.Home.Self.Name
	if err != nil || !slices.Contains(roster, self) {
		return err
	}
	kept, err := s.Home.readAnswers()
	if err != nil {
		return err
	}
	kept.Sites = len(roster)
	for _, e := range entries {
		kept.Published = kept.Published || slices.ContainsFunc(e.Statements(), func(s aggregate.Statement) bool { return s.Site == self && len(s.Body) > 0 })
	}
	return s.Home.writeAnswers(kept)
}

// EarlierSums lists the exact sums of earlier studies that the site was in, as it stands to them with these patients,
// and reports whether it published its part of any. Where it has lost a study's tag, it takes the patients to be the same.
func (s *Site) EarlierSums(patients [32]byte) (sums []aggregate.EarlierSum, published bool, err error) {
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
			sums = append(sums, aggregate.EarlierSum{Study: [8]byte(study[:]), Sites: uint8(kept.Sites), Same: kept.Patients == nil || *kept.Patients == patients})
		}
	}
	return sums[max(0, len(sums)-aggregate.MaxEarlier):], published, nil
}
