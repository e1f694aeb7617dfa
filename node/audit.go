package node

import (
	"context"
	"encoding/hex"
	"errors"
	"slices"

	"consilium/aggregate"
	"consilium/node/admin"
)

// Audit verifies every record and certificate from the charter on, the scores
// that they attest, and every checkpoint held.
func (s *site) Audit(ctx context.Context) (admin.Audit, error) {
	head, _, err := s.position()
	if err != nil {
		return admin.Audit{}, err
	}
	if !begun(head) {
		return admin.Audit{}, errors.New("there is nothing to audit yet: " + lacksWeights)
	}
	held, err := s.verifyCheckpoint(head.State)
	if err != nil {
		return admin.Audit{}, err
	}
	chain := s.newChain()
	if err := s.follow(ctx, chain, head.Height, chain.Verify); err != nil {
		return admin.Audit{}, err
	}
	if !held || !chain.Leads(head) {
		return admin.Audit{}, damaged(errors.New("the current state does not follow from the records"))
	}
	stored, err := s.store.Checkpoints()
	if err != nil {
		return admin.Audit{}, err
	}
	for _, hash := range stored {
		if _, err := s.verifyCheckpoint(hash); err != nil {
			return admin.Audit{}, err
		}
	}
	audit := admin.Audit{
		OK: true, Federation: hex.EncodeToString(s.federation[:]), Records: len(chain.Entries), Rounds: head.Round,
		Checkpoints: len(stored), StateHash: hex.EncodeToString(head.State[:]), Motions: []admin.Motion{},
	}
	for _, e := range chain.Entries {
		if e.Motion != nil {
			audit.Motions = append(audit.Motions, s.describeMotion(aggregate.Pending{Motion: *e.Motion, Signers: e.Signers}, 0))
		}
	}
	return audit, nil
}

// verifyCheckpoint holds no state in memory, so a small machine can restore a large model's backup.
func (s *site) verifyCheckpoint(hash aggregate.Hash) (held bool, err error) {
	hasher := aggregate.StateHasher()
	if held, err = s.store.CopyCheckpoint(hash, hasher); held && err == nil && aggregate.Hash(hasher.Sum(nil)) != hash {
		err = missesHash(hash)
	}
	return held, err
}

// Disclosure lists what has left this site that depends on its data.
func (s *site) Disclosure(ctx context.Context) (admin.Disclosure, error) {
	d := admin.Disclosure{Name: s.self.Name, Privacy: s.founding.Private(), Sent: []admin.Sent{}}
	_, entries, err := s.entries(ctx)
	if err != nil {
		return d, err
	}
	if d.Spending, err = s.spending(ctx); err != nil {
		return d, err
	}
	for _, e := range entries {
		if slices.Contains(e.Roster, s.self.Name) {
			d.Unlisted++
		}
	}
	noted, err := s.store.Disclosures()
	for _, note := range noted {
		sent := admin.Sent{
			Time: note.Time, Round: note.Round, Kind: note.Kind, Bytes: note.Bytes, To: note.To,
			Hash: hex.EncodeToString(note.ID[:]), SumWith: []string{},
		}
		if note.Kind == contributionKind && note.Height < uint64(len(entries)) && slices.Contains(entries[note.Height].Roster, s.self.Name) {
			sent.SumWith = entries[note.Height].Roster
			d.Unlisted--
		}
		d.Sent = append(d.Sent, sent)
	}
	slices.SortStableFunc(d.Sent, func(a, b admin.Sent) int { return a.Time.Compare(b.Time) })
	return d, err
}
