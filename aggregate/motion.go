package aggregate

import (
	"slices"
	"time"
)

// Motion is a change that a quorum of admins must each sign. Each checks it
// before signing; a Machine checks only the signatures.
type Motion struct {
	Kind    string `cbor:"1,keyasint"`
	Member  Member `cbor:"2,keyasint,omitzero"`  // to add, to remove, or with its new keys
	Number  int    `cbor:"3,keyasint,omitempty"` // the round to go back to, or the rounds to add
	State   Hash   `cbor:"4,keyasint,omitzero"`  // the checkpoint to go back to, or the charter of the study to begin
	Pause   bool   `cbor:"5,keyasint,omitempty"` // pause after the rollback
	Setting string `cbor:"6,keyasint,omitempty"` // KEY=VALUE, or that study's name; the owner gives it meaning
}

// The kinds of motion.
const (
	Add      = "add"
	Remove   = "remove"
	Replace  = "replace"
	Pause    = "pause"
	Resume   = "resume"
	Rollback = "rollback"
	Extend   = "extend"
	Set      = "set"
	// Begin ends this chain, and names the study that follows it.
	Begin = "begin"
)

const (
	// maxSigned is how many of a member's signatures stand at once: the newest.
	maxSigned = 8
	maxMotion = 512 // bytes, encoded
)

// Apply returns the members after the motion.
func (m Motion) Apply(members []Member) []Member {
	members = slices.Clone(members)
	i := slices.IndexFunc(members, func(member Member) bool { return member.Name == m.Member.Name })
	switch {
	case m.Kind == Add && i < 0:
		return append(members, m.Member)
	case m.Kind == Remove && i >= 0:
		return slices.Delete(members, i, i+1)
	case m.Kind == Replace && i >= 0:
		members[i] = m.Member
	}
	return members
}

// Successor is the motion that ended the chain, if one has.
func (h Head) Successor() (Motion, bool) { return successor(h.Motions) }

// Ended reports whether another study has followed this one. No record can come after that.
func (h Head) Ended() bool {
	_, ended := h.Successor()
	return ended
}

func successor(passed []Motion) (Motion, bool) {
	if last := len(passed) - 1; last >= 0 && passed[last].Kind == Begin {
		return passed[last], true
	}
	return Motion{}, false
}

func (m Motion) admits() bool { return m.Kind == Add || m.Kind == Replace }

// Sign adds this member's signature to a motion, and returns all that it has
// signed, for Saved. The owner stores that before it next calls Advance.
// A motion that could not travel (over 512 bytes, or not UTF-8) is left out.
func (m *Machine) Sign(motion Motion) (signed []Motion) {
	if m.self < 0 {
		return nil
	}
	own := &m.peers[m.self].signed
	if encoded := encode(motion); len(encoded) <= maxMotion && decodeExactly(encoded, new(Motion)) == nil {
		*own = slices.DeleteFunc(*own, func(s signedMotion) bool { return s.Motion == motion })
		*own = append(*own, signedMotion{Motion: motion, Signature: m.sign(m.identity.Signing, m.motionText(motion))})
		*own = (*own)[max(0, len(*own)-maxSigned):]
		m.nextStatus = time.Time{}
	}
	for _, s := range *own {
		signed = append(signed, s.Motion)
	}
	return signed
}

// motions gathers the signatures that this member knows of.
func (m *Machine) motions() (motions []carriedMotion) {
	for member, p := range m.peers {
		for _, s := range p.signed {
			i := slices.IndexFunc(motions, func(c carriedMotion) bool { return c.Motion == s.Motion })
			if i < 0 {
				i, motions = len(motions), append(motions, carriedMotion{Motion: s.Motion})
			}
			motions[i].Signers = append(motions[i].Signers, endorsement{Member: member, Signature: s.Signature})
		}
	}
	return motions
}

// guests are the newcomers whose motion has a quorum. They may connect and catch up.
func (m *Machine) guests() (guests []Member) {
	for _, c := range m.motions() {
		if c.Motion.admits() && len(c.Signers) >= m.quorum() {
			guests = append(guests, c.Motion.Member)
		}
	}
	return guests
}

// trackMotions finds the motion that the next record should carry, and notes since when.
func (m *Machine) trackMotions(now time.Time) {
	var due *carriedMotion
	for _, c := range m.motions() {
		if len(c.Signers) < m.quorum() || m.head.Ended() {
			continue
		}
		// Admitting a site that is not there yet would spend the members' margin for failures.
		if guest := m.visitors[c.Motion.Member.Signing]; c.Motion.admits() && (guest == nil || m.quiet(now, guest) || guest.height+1 < m.head.Height) {
			continue
		}
		if due == nil || c.Motion.Kind == Rollback && due.Motion.Kind != Rollback {
			due = &c
		}
	}
	if m.due == nil {
		m.dueSince = now
	}
	m.due = due
}

func (m *Machine) rollbackDue() bool { return m.due != nil && m.due.Motion.Kind == Rollback }

// Supply gives the checkpoint that Effects.Needs named. Any other is ignored.
func (m *Machine) Supply(checkpoint []byte) {
	if m.needs != nil && StateHash(checkpoint) == *m.needs {
		m.supplied = checkpoint
	}
}

func (m *Machine) applyMotion(step *Step, r *record) error {
	motion := r.Motion.Motion
	step.Motion = &motion
	after := &step.After
	after.Motions = append(slices.Clip(after.Motions), motion)
	switch motion.Kind {
	case Pause, Resume:
		after.Paused, after.Halted = motion.Kind == Pause, false
	case Extend:
		if m.config.private() && after.Step > 0 { // no step can be answered twice, so these must end
			break
		}
		after.Stage, after.Voids, after.Stale = stageAfter(after.Round, m.config.Rounds+motion.Number), 0, 0
		after.Step, after.Findings, after.Publishing, after.Publishers = 0, nil, false, nil
	case Rollback:
		// Nothing here may depend on the height before, which some members may not have applied.
		state, err := DecodeState(m.supplied)
		if err != nil {
			return err
		}
		after.Attested = Attested{
			Stage: stageAfter(state.Round, m.config.Rounds), Round: state.Round, Paused: after.Paused || motion.Pause, Participations: after.Participations, Summed: after.Summed,
		}
		step.State, after.State = State{Round: state.Round, Weights: state.Weights}.Encode()
		if start := r.Start; start != nil && start.BestRound <= state.Round { // the best model still leads to this one
			after.BestRound, after.BestState, after.BestObjective = start.BestRound, start.BestState, start.BestObjective
			after.High, after.Noted = start.BestObjective, min(start.Noted, start.BestRound)
		}
		step.ClearResidual, after.Findings = true, nil
	}
	return nil
}
