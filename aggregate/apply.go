package aggregate

import (
	"encoding/binary"
	"errors"
	"slices"
	"time"

	"consilium/aggregate/mask"
	"consilium/aggregate/topk"
)

// maxScoringVoids is how often the scoring round is tried before it is skipped.
const maxScoringVoids = 3

// Void is the reason that a round changed nothing.
type Void struct {
	Dealer int // the member whose offer was unsound, or −1
	Cause  string
}

// apply finishes the height, if all that the decided record needs has arrived.
func (m *Machine) apply(now time.Time) error {
	r := &m.decision.Record
	shares, enough := m.revealedShares(r)
	if !enough || !m.holdsAll(r) {
		return nil
	}
	step := &Step{
		Height: m.head.Height, Record: encode(r), Certificate: encode(m.decision.Certificate),
		Before: m.head.Progress, Progress: m.head.Progress, StateHash: m.head.State, Abstained: m.abstentions(),
	}
	for _, e := range r.Roster {
		step.Roster = append(step.Roster, e.Member)
	}
	if m.head.Progress.Stage == Attesting {
		step.Progress.Stage = Done
	} else if len(m.cohort.offers) > 0 {
		if sum, void := m.unmask(r, shares); void == nil {
			m.applySum(step, sum, m.places(r.Roster))
		} else {
			step.Void = void
			step.Progress.Voids++
			if step.Progress.Stage == Scoring && step.Progress.Voids >= maxScoringVoids {
				step.Progress.Stage = Attesting
			}
		}
	}
	if step.TakePending {
		m.residual = m.pending
	}
	m.pending = nil
	m.head = head{Height: m.head.Height + 1, Previous: r.hash(), State: step.StateHash, Progress: step.Progress, Cohort: r.Cohort}
	step.Head = encode(m.head)
	m.effects.Step, m.effects.Work, m.effects.Wake = step, nil, now
	return m.enterHeight(now)
}

// revealedShares gathers the shares that match their hashes, by place and member.
func (m *Machine) revealedShares(r *record) (shares []map[int]mask.Share, enough bool) {
	roster := m.places(r.Roster)
	if len(roster) == 0 {
		return nil, true
	}
	for place, o := range m.cohort.masks {
		found := map[int]mask.Share{}
		for member := range m.config.Members {
			for _, msg := range m.current().from(kindReveal, member) {
				given := msg.body.(*reveal).Shares
				if place < len(given) && o.Matches(mask.Revealed(place, roster), member, given[place]) {
					found[member] = given[place]
				}
			}
		}
		if len(found) < m.quorum {
			return nil, false
		}
		shares = append(shares, found)
	}
	return shares, true
}

func (m *Machine) abstentions() map[int]Reason {
	reasons := map[int]Reason{}
	for _, o := range m.cohort.offers {
		if sent := m.current().from(kindAbstention, o.author); len(sent) > 0 {
			reasons[o.author] = sent[0].body.(*abstention).Reason
		}
	}
	return reasons
}

// unmask returns the roster's plain sum without its check word.
func (m *Machine) unmask(r *record, shares []map[int]mask.Share) ([]uint64, *Void) {
	if len(r.Roster) == 0 {
		return nil, &Void{-1, "too few sites contributed for the sum to hide them"}
	}
	sum := make([]uint64, m.cohort.words)
	for _, e := range r.Roster {
		vector := m.current().find(kindContribution, e).body.(*contribution).Vector
		for i := range sum {
			sum[i] += binary.LittleEndian.Uint64(vector[8*i:])
		}
	}
	context := m.head.context()
	err := mask.Unmask(sum, context[:], m.cohort.masks, m.places(r.Roster), shares, m.quorum)
	if dealer, ok := errors.AsType[*mask.DealerError](err); ok {
		return nil, &Void{m.cohort.offers[dealer.Place].author, "an offer did not fit its own shares"}
	}
	sum, check := sum[:len(sum)-1], sum[len(sum)-1]
	if err != nil || check != checksum(sum)+uint64(len(r.Roster)) {
		return nil, &Void{-1, "the masks did not cancel"}
	}
	return sum, nil
}

func (m *Machine) applySum(step *Step, sum []uint64, roster []int) {
	scores := sum[len(sum)-m.cohort.scores*m.scoreWords():]
	read := func(lanes topk.Lanes) []int64 {
		values := make([]int64, lanes.Count)
		scores = lanes.Read(scores, func(i int, value int64) { values[i] = value })
		return values
	}
	for range m.cohort.scores {
		step.Scores = append(step.Scores, Scores{Counts: read(m.countLanes()), Sums: read(m.sumLanes())})
	}

	p := &step.Progress
	p.Voids = 0
	if merit := m.config.Merit(step.Scores[OnValidation]); p.Round > 0 && merit >= p.BestMerit {
		p.BestRound, p.BestMerit = p.Round, merit
	}
	if p.Stage == Scoring {
		p.Stage = Attesting
		return
	}
	if p.Round++; p.Round >= m.config.Rounds {
		p.Stage = Scoring
	}
	weights, plan := m.cohort.update.Decode(sum, roster, m.state.Weights, uint64(p.Round))
	m.state = State{Round: p.Round, Weights: weights, Plan: plan}
	step.State, step.StateHash = m.state.Encode()
	step.TakePending = m.pending != nil && slices.Contains(step.Roster, m.self)
}
