package query

import (
	"context"
	"encoding/hex"
	"errors"
	"slices"

	"consilium/aggregate"
	"consilium/node/admin"
	"consilium/node/internal/home"
)

// Audit verifies every record and certificate from the charter on, the scores
// that they attest, and every checkpoint held.
func (q *Reader) Audit(ctx context.Context) (admin.Audit, error) {
	head, _, err := q.site.Position()
	if err != nil {
		return admin.Audit{}, err
	}
	if !home.Begun(head) {
		return admin.Audit{}, errors.New("there is nothing to audit yet: " + home.LacksWeightsText)
	}
	held, err := q.site.VerifyCheckpoint(head.State)
	if err != nil {
		return admin.Audit{}, err
	}
	chain := q.site.NewChain()
	if err := q.site.Follow(ctx, chain, head.Height, chain.Verify); err != nil {
		return admin.Audit{}, err
	}
	if !held || !chain.Leads(head) {
		return admin.Audit{}, home.Damaged(errors.New("the current state does not follow from the records"))
	}
	stored, err := q.site.Store.Checkpoints()
	if err != nil {
		return admin.Audit{}, err
	}
	for _, hash := range stored {
		if _, err := q.site.VerifyCheckpoint(hash); err != nil {
			return admin.Audit{}, err
		}
	}
	audit := admin.Audit{
		OK: true, Federation: hex.EncodeToString(q.site.Federation[:]), Records: len(chain.Entries), Rounds: head.Round,
		Checkpoints: len(stored), StateHash: hex.EncodeToString(head.State[:]), Motions: []admin.Motion{},
	}
	for _, e := range chain.Entries {
		if e.Motion != nil {
			audit.Motions = append(audit.Motions, DescribeMotion(aggregate.Pending{Motion: *e.Motion, Signers: e.Signers}, q.home.Self.Name, 0))
		}
	}
	return audit, nil
}

// Disclosure lists what has left this site that depends on its data.
func (q *Reader) Disclosure(ctx context.Context) (admin.Disclosure, error) {
	d := admin.Disclosure{Name: q.home.Self.Name, Privacy: q.home.Founding.Private(), Sent: []admin.Sent{}}
	_, entries, err := q.site.Entries(ctx)
	if err != nil {
		return d, err
	}
	if d.Spending, err = q.site.Spending(ctx); err != nil {
		return d, err
	}
	for _, e := range entries {
		if e.Summed(q.home.Self.Name) {
			d.Unlisted++
		}
	}
	noted, err := q.site.Store.Disclosures()
	for _, note := range noted {
		sent := admin.Sent{
			Time: note.Time, Round: note.Round, Kind: note.Kind, Bytes: note.Bytes, To: note.To,
			Hash: hex.EncodeToString(note.ID[:]), SumWith: []string{},
		}
		if note.Kind == home.ContributionKind && note.Height < uint64(len(entries)) && slices.Contains(entries[note.Height].Roster, q.home.Self.Name) {
			sent.SumWith = entries[note.Height].Roster
			d.Unlisted--
		}
		d.Sent = append(d.Sent, sent)
	}
	slices.SortStableFunc(d.Sent, func(a, b admin.Sent) int { return a.Time.Compare(b.Time) })
	return d, err
}
