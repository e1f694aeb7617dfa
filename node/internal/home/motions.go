package home

import (
	"slices"

	"github.com/fxamacker/cbor/v2"

	"consilium/aggregate"
	"consilium/store"
)

// Membership tells a member from a newcomer and from a site that was put out.
func (s *Site) Membership(head aggregate.Head) (member, removed bool) {
	members, former := s.Roll(head)
	return HasKey(members, s.Home.Self.SigningKey), HasKey(former, s.Home.Self.SigningKey)
}

// Roll is today's members, and those that were removed or given new keys.
func (s *Site) Roll(head aggregate.Head) (members, former []aggregate.Member) {
	members = s.Home.Founding.Keyring()
	for _, motion := range head.Motions {
		former = append(former, members...)
		members = motion.Apply(members)
		former = slices.DeleteFunc(former, func(m aggregate.Member) bool { return HasKey(members, m.Signing) })
	}
	return members, former
}

// HasKey reports whether one of the members signs with this key.
func HasKey(members []aggregate.Member, key aggregate.Key) bool {
	return slices.ContainsFunc(members, func(m aggregate.Member) bool { return m.Signing == key })
}

// signedMotions is how the store keeps this admin's signatures. They lapse when any motion passes.
type signedMotions struct {
	Passed  int                `cbor:"1,keyasint"`
	Motions []aggregate.Motion `cbor:"2,keyasint"`
}

// Signed lists the motions that this admin has signed, and that have not lapsed by this head.
func (s *Site) Signed(head aggregate.Head) ([]aggregate.Motion, error) {
	encoded, err := s.Store.Signed()
	if err != nil || encoded == nil {
		return nil, err
	}
	var signed signedMotions
	if err := cbor.Unmarshal(encoded, &signed); err != nil {
		return nil, Damaged(err)
	}
	if signed.Passed != len(head.Motions) {
		return nil, nil
	}
	return signed.Motions, nil
}

// KeepSigned stores this admin's signatures, with the checkpoint that a rollback among them needs.
func (s *Site) KeepSigned(head aggregate.Head, motions []aggregate.Motion, target *store.Checkpoint) error {
	encoded, err := cbor.Marshal(signedMotions{len(head.Motions), motions})
	if err != nil {
		return err
	}
	return s.Store.Commit(store.Change{Signed: encoded, Checkpoint: target})
}

// Pins adds to the checkpoints that must be kept those that a rollback may yet need.
func Pins(motions []aggregate.Pending, states ...[32]byte) [][32]byte {
	for _, pending := range motions {
		states = append(states, pending.Motion.State)
	}
	return states
}
