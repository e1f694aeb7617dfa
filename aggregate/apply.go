package aggregate

import (
	"slices"
	"time"

	"consilium/aggregate/internal/mask"
	"consilium/model/floats"
)

// apply finishes the height, if all that the decided record needs has arrived.
func (m *Machine) apply(now time.Time) error {
	r := &m.decision.Record
	if err := m.summing.publishDecision(now, false); err != nil {
		return err
	}
	if r.rollsBack() && m.supplied == nil {
		m.needs, m.effects.Needs = &r.Motion.Motion.State, &r.Motion.Motion.State
		return nil
	}
	if m.supplied == nil {
		m.effects.Needs = m.needs
	}
	shares, enough := m.revealedShares(r)
	unapplied := !enough || !m.holdsAll(r) || m.effects.Needs != nil
	if unapplied && !m.givesUp(now) {
		return nil
	}
	if err := m.summing.publishDecision(now, true); err != nil {
		return err
	}
	step := &Step{
		Link:   Link{Record: encode(r), Certificate: encode(m.decision.Certificate)},
		Before: m.head, After: m.head, Abstained: m.abstentions(),
	}
	// A residual fades only when its site is counted, so one that is too large to train or encode would stay for ever.
	step.ClearResidual = m.self >= 0 && step.Abstained[m.members[m.self].Name] == NotFinite
	step.BadAggregators, step.Withholders = m.summing.blame(now, r.Roster)
	after := &step.After
	after.Height, after.Previous, after.Cohort, after.Scores, after.Unapplied = m.head.Height+1, r.hash(), r.Cohort, Hash{}, unapplied
	after.Participations, after.Summed, after.Alerts = m.participationsAfter(r), m.summedAfter(r), nil
	members := m.members
	switch {
	case unapplied:
		after.Cohort, step.Void = nil, "its sum could not be unmasked"
	case r.Motion != nil:
		members = r.Motion.Motion.Apply(members)
		if err := m.applyMotion(step, r); err != nil {
			return err
		}
	case m.head.Stage == Attesting:
		after.Stage = Done
	case len(m.cohort.offers) > 0:
		if err := m.applyRound(step, r, shares); err != nil {
			return err
		}
		if m.needs != nil && m.supplied == nil { // the height is applied anew once that has come
			m.effects.Needs = m.needs
			return nil
		}
		m.goOnToPublish(step, r)
	}
	if !unapplied && !after.Ended() && after.Stage == Training && (m.config.Rounds == 0 || m.outOfBudget(after.Participations, members)) {
		after.Stage, after.Voids = Closing, 0
	}
	m.head, m.pending = *after, false
	m.effects.Step, m.effects.Work, m.effects.Needs, m.effects.Wake = step, nil, nil, now
	return m.enterHeight(now)
}

// givesUp reports whether to leave a decided height unapplied. Byzantine members who keep
// their shares back could hold a federation there for ever; a rollback frees it.
func (m *Machine) givesUp(now time.Time) bool {
	next := m.log(m.head.Height + 1).decided
	return now.Sub(m.decidedAt) >= m.config.DropoutAfter && (m.rollbackDue() || next != nil && next.Record.rollsBack())
}

func (m *Machine) applyRound(step *Step, r *record, shares []map[int]mask.Share) error {
	var sum []uint64
	if sum, step.Void = m.unmask(r, shares); step.Void == "" {
		roster := m.named(r.Roster)
		if m.head.Publishing {
			return m.applySum(step, sum, m.statements(roster), nil)
		}
		scores := m.readScores(sum, roster)
		if !m.credible(scores, roster) {
			scores, step.After.Alerts = nil, []Alert{{Round: m.head.Round, Score: Incredible, Action: Warn}}
		}
		if scores != nil || m.head.Stage == Training {
			return m.applySum(step, sum, scores, m.places(r.Roster))
		}
		step.Void = "the summed scores do not fit the sizes that the sites declared"
	}
	after := &step.After
	if after.Voids++; after.Stage == Closing && after.Voids >= maxStepVoids {
		m.giveUpStep(after)
	}
	return nil
}

func (m *Machine) abstentions() map[string]Reason {
	reasons := map[string]Reason{}
	for _, o := range m.cohort.offers {
		if sent := m.current().from(kindAbstention, o.author); len(sent) > 0 {
			reasons[m.members[o.author].Name] = sent[0].body.(*abstention).Reason
		}
	}
	return reasons
}

// applySum takes no scores if they are not believed. The round then trains on, and neither passes the gate nor is ranked.
func (m *Machine) applySum(step *Step, sum []uint64, scores []Scores, roster []int) error {
	after := &step.After
	if after.Voids = 0; scores != nil {
		if m.fits() {
			m.derive(after, &scores[0])
		}
		step.Link.Scores = encode(scores)
		after.Scores = scoresHash(step.Link.Scores)
	}
	if scores != nil && m.ranks() {
		// This round's update was trained on the state that the gate found bad, so it is dropped.
		switch m.gate(after, scores) {
		case Rollback:
			return m.undo(step)
		case Pause:
			after.Halted, after.Undone = true, true
			return nil
		}
		m.rank(after, scores)
	}
	if after.Stage == Closing {
		m.goToStep(after, after.Step+1)
		return nil
	}
	after.Round++
	if after.Stage = stageAfter(after.Round, m.config.Rounds); after.Stops(m.config.Patience) {
		after.Stage = Closing
	}
	weights, plan := m.cohort.update.Decode(sum, roster, m.state.Weights, uint64(after.Round))
	if step.TakePending = m.pending && slices.Contains(roster, m.cohort.place(m.self)); step.TakePending && m.sent != nil {
		step.Drift = m.drift(weights)
	}
	velocity := m.withMomentum(weights)
	m.state = State{Round: after.Round, Weights: floats.Share(weights), Plan: plan, Velocity: floats.Share(velocity)}
	step.State, after.State = m.state.Encode()
	return nil
}
