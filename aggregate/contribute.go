package aggregate

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"time"

	"consilium/aggregate/codec"
	"consilium/aggregate/internal/mask"
)

// cohort is the sites that contribute at the current height, each at a place.
type cohort struct {
	offers     []*message
	masks      []mask.Offer
	weights    []uint32 // bounded
	precisions [3]Precision
	update     *codec.Round // nil in a closing step
	start      []float32    // what this site was given to train from
	sets       []int        // of the scores in a vector
	words      int
}

func (m *Machine) seatCohort() (cohort, error) {
	var c cohort
	if !m.needsCohort() || len(m.head.liveCohort()) == 0 {
		return c, nil
	}
	for _, e := range m.head.Cohort {
		msg := m.log(m.head.Height-1).find(kindOffer, e)
		if msg == nil {
			return c, errors.New("an offer of the current cohort is missing")
		}
		c.offers = append(c.offers, msg)
	}
	if !m.head.Publishing {
		if c.offers = summable(c.offers); len(c.offers) < m.config.MinSites {
			return cohort{}, nil
		}
	}
	if m.head.Stage == Training {
		if c.offers = m.choose(c.offers); c.offers == nil {
			return c, nil
		}
	}
	var sizes []uint32
	for _, msg := range c.offers {
		o := msg.body.(*offer)
		c.masks, sizes = append(c.masks, o.Mask), append(sizes, o.Weight)
	}
	c.weights, c.precisions, c.sets = m.weigh(sizes), m.precisions(c.offers), m.step().Sets
	if m.head.Stage == Training {
		c.update = codec.NewRound(m.codec, m.state.Plan, c.weights)
		c.update.Fine = uint64(slices.Max(c.weights)) > 2*pivot(c.weights, m.config.MinSites)
		c.words = c.update.Words()
	}
	if m.config.paired() && m.ranks() {
		c.sets = append(slices.Clip(c.sets), OnValidation)
	}
	c.words += len(c.sets)*m.scoreWords() + 1
	return c, nil
}

// place is −1 for a member outside the cohort.
func (c *cohort) place(member int) int {
	return slices.IndexFunc(c.offers, func(o *message) bool { return o.author == member })
}

// lanes are those of each of this height's scores.
func (m *Machine) lanes() (counts, sums codec.Lanes) {
	if m.fits() {
		return codec.Lanes{Count: 1, Bits: 32}, codec.Lanes{Count: m.step().Lanes, Bits: 64}
	}
	return codec.Lanes{Count: m.config.Counts, Bits: 32}, codec.Lanes{Count: m.config.Sums, Bits: 64}
}

func (m *Machine) scoreWords() int {
	counts, sums := m.lanes()
	return counts.Words() + sums.Words()
}

// answered reports whether a member has contributed or abstained at this height.
func (m *Machine) answered(member int) bool {
	b := m.current()
	return len(b.from(kindContribution, member))+len(b.from(kindAbstention, member)) > 0
}

func (m *Machine) startWork(now time.Time) (err error) {
	place := m.cohort.place(m.self)
	if place < 0 || m.working || m.answered(m.self) {
		return nil
	}
	m.working = true
	if m.cohort.offers[place].id != m.seated.id {
		return m.Abstain(now, m.head.Height, Restarted)
	}
	rolledBack := slices.ContainsFunc(m.head.Motions, func(motion Motion) bool { return motion.Kind == Rollback })
	m.effects.Work = &Work{
		Height: m.head.Height, Attested: m.head.Attested, Weights: m.state.Weights, Findings: m.head.Findings, Closes: m.entered.Add(m.config.RoundTimeout),
		Repeat: rolledBack || m.head.Undone || m.head.Voids > 0, Paired: m.config.paired() && m.ranks(),
		Disclosure: Disclosure{m.cohort.precisions, lot * int64(m.cohort.mostLots(place)), m.head.summed() == noExactSum}, MayPublish: m.mayPublish(place),
	}
	if m.cohort.update != nil {
		m.cohort.start, err = m.cohort.update.Start(m.state.Weights, m.residual)
		m.effects.Work.Start = m.cohort.start
	}
	return err
}

// expects reports whether an answer to the Work of this height is still of use.
func (m *Machine) expects(height uint64) bool {
	return height == m.head.Height && m.working && m.decision == nil && !m.answered(m.self)
}

// Abstain answers Work that could not be done.
func (m *Machine) Abstain(now time.Time, height uint64, reason Reason) error {
	if !m.expects(height) {
		return nil
	}
	return m.sendAbstention(now, reason)
}

func (m *Machine) sendAbstention(now time.Time, reason Reason) error {
	_, err := m.send(now, kindAbstention, 0, abstention{reason, max(1, m.nextSerial(m.self)) - 1})
	return err
}

// Contribute answers Work with the weights trained from its Start (none in a closing step)
// and the scores of the shared model. Weights that are not finite abstain.
// It overwrites trained, unless those are the Work's own Weights or Start.
func (m *Machine) Contribute(now time.Time, height uint64, trained []float32, scores []Scores) error {
	return m.contribute(now, height, trained, scores, nil)
}

func (m *Machine) contribute(now time.Time, height uint64, trained []float32, scores []Scores, statement []byte) error {
	if !m.expects(height) {
		return nil
	}
	c, place := &m.cohort, m.cohort.place(m.self)
	if len(scores) != len(c.sets) || c.update != nil && len(trained) != len(m.state.Weights) || !m.mayState(place, statement) {
		return errors.New("the result does not fit the work")
	}
	if c.exact() && c.offers[place].body.(*offer).HeldOut.Tag != m.identity.HeldOut.Tag {
		return m.Abstain(now, height, DataChanged)
	}
	var words []uint64
	var left []float32
	if c.update != nil {
		var err error
		if words, left, err = m.encodeUpdate(place, trained); errors.Is(err, codec.ErrNotFinite) {
			return m.Abstain(now, height, NotFinite)
		} else if err != nil {
			return err
		}
	}
	counts, sums := m.lanes()
	for _, s := range scores {
		if len(s.Counts) != counts.Count || len(s.Sums) != sums.Count {
			return errors.New("the scores do not fit their lanes")
		}
		words = appendClamped(words, counts, s.Counts, len(c.offers))
		words = appendClamped(words, sums, s.Sums, len(c.offers))
	}
	words = append(words, checksum(words)+1)
	lots := m.declare(scores)
	if !m.mayDeclare(place, lots) {
		return errors.New("the scores cover more cases than the work allows")
	}

	context := m.head.context()
	if err := m.seated.secret.Mask(words, context[:], c.masks, place); err != nil {
		return m.Abstain(now, height, Failed)
	}
	vector, err := binary.Append(nil, binary.LittleEndian, words)
	if err != nil {
		return fmt.Errorf("packing a contribution: %w", err)
	}
	m.pending, m.effects.Pending = left != nil, left
	own := contribution{Context: context, Lots: lots, Statement: statement}
	m.summing.attach(now, &own, vector)
	_, err = m.send(now, kindContribution, 0, own)
	return err
}

// encodeUpdate makes the pending residual in trained's memory.
func (m *Machine) encodeUpdate(place int, trained []float32) (words []uint64, left []float32, err error) {
	shared := m.state.Weights
	if left = trained; len(shared) > 0 && (&trained[0] == &shared[0] || &trained[0] == &m.cohort.start[0]) {
		left = slices.Clone(trained)
	}
	var sent []float32
	if m.config.Drift {
		sent = slices.Clone(trained)
		if err := m.cohort.update.Owe(shared, sent, m.residual); err != nil {
			return nil, nil, err
		}
	}
	if words, err = m.cohort.update.Encode(place, shared, left, m.residual); err != nil {
		return nil, nil, err
	}
	for i := range sent {
		sent[i] -= left[i]
	}
	m.sent = sent
	return words, left, nil
}

// appendClamped keeps each value to one site's share of its lane.
func appendClamped(words []uint64, lanes codec.Lanes, values []int64, sites int) []uint64 {
	bound := lanes.Max() / int64(sites)
	return lanes.Append(words, func(i int) int64 { return max(-bound, min(bound, values[i])) })
}

// checksum is linear, so the last word of a sum is the checksum of the rest
// plus the number of sites, unless some pad failed to cancel.
func checksum(words []uint64) (sum uint64) {
	for _, word := range words {
		sum += word
	}
	return sum
}
