package aggregate

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"
)

// Link is what is kept for ever of one height.
type Link struct {
	Record      []byte `cbor:"1,keyasint"`
	Certificate []byte `cbor:"2,keyasint"`
	Scores      []byte `cbor:"3,keyasint"` // summed; the next record attests them
}

// Entry is a link, read.
type Entry struct {
	Start   *Attested // nil in a rollback past a height that could not be applied
	Roster  []string
	Offered []string // for the next height
	Motion  *Motion
	Signers []string // of the motion
	Scores  []Scores // they describe the state at Start
}

// Findings is nil unless the height was a closing step that fits.
func (e Entry) Findings() []byte {
	if len(e.Scores) == 0 {
		return nil
	}
	return e.Scores[0].Findings
}

// Chain follows a federation's records from its charter on.
type Chain struct {
	Entries []Entry // by height, after any that were drained

	validatorSet
	drained  int
	previous Hash
	scores   Hash
	cohort   []entry
	motions  []Motion
	findings []byte
	start    Head // of the newest height whose record attests one
}

// NewChain starts before the first record.
func NewChain(federation Hash, founders []Member) *Chain {
	c := &Chain{validatorSet: newValidatorSet(federation, founders, 0, nil), previous: federation}
	c.protocol = 1
	return c
}

// Height is the number of links that have been added.
func (c *Chain) Height() uint64 { return uint64(c.drained + len(c.Entries)) }

// Drain hands on and forgets all entries but the newest, which the next link may yet change.
func (c *Chain) Drain(take func(Entry)) {
	final := max(0, len(c.Entries)-1)
	for _, e := range c.Entries[:final] {
		take(e)
	}
	c.Entries, c.drained = slices.Delete(c.Entries, 0, final), c.drained+final
}

// Clone returns a chain that grows apart from this one.
func (c *Chain) Clone() *Chain {
	clone := *c
	clone.Entries, clone.motions = slices.Clone(c.Entries), slices.Clip(c.motions)
	return &clone
}

// Verify adds the next link, having checked its signatures.
func (c *Chain) Verify(link Link) error { return c.add(link, true) }

// Trust adds the next link from this site's own store, checking only its hashes.
func (c *Chain) Trust(link Link) error { return c.add(link, false) }

func (c *Chain) add(link Link, verify bool) error {
	height := c.Height()
	r, e, err := c.read(link, height, verify)
	if err != nil {
		return fmt.Errorf("record %d: %w", height, err)
	}
	if r.Start != nil {
		if r.Start.Step == 0 {
			c.findings = nil
		}
		c.start = Head{Height: height, Attested: *r.Start, Motions: slices.Clip(c.motions), Previous: c.previous, Cohort: c.cohort, Findings: c.findings}
	} else if height > 0 {
		c.Entries[len(c.Entries)-1].Scores = nil // no record attests them
	}
	if c.Entries = append(c.Entries, e); e.Findings() != nil {
		c.findings = e.Findings()
	}
	c.previous, c.scores, c.cohort = r.hash(), scoresHash(link.Scores), r.Cohort
	if e.Motion != nil {
		c.motions, c.members, c.passed = append(c.motions, *e.Motion), e.Motion.Apply(c.members), c.passed+1
	}
	return nil
}

func (c *Chain) read(link Link, height uint64, verify bool) (r record, e Entry, err error) {
	var cert certificate
	if err := cmp.Or(decodeExactly(link.Record, &r), decodeExactly(link.Certificate, &cert)); err != nil {
		return r, e, fmt.Errorf("it cannot be decoded: %w", err)
	}
	outside := func(member int) bool { return member < 0 || member >= len(c.members) }
	// A site that left the height before a rollback unapplied never had its scores.
	skipped := r.rollsBack() && c.scores == Hash{}
	switch _, ended := successor(c.motions); {
	case r.Previous != c.previous || ended:
		return r, e, errors.New("it does not follow the record before")
	case r.Start != nil && r.Start.Scores != c.scores && !skipped:
		return r, e, errors.New("it attests other scores than those stored with the record before")
	case verify && !c.certifiedSinceUpgrade(cert, height, r.hash()):
		return r, e, errors.New("its certificate is not signed by a quorum")
	case verify && r.Motion != nil && !c.carries(r.Motion):
		return r, e, errors.New("its motion is not signed by a quorum")
	case r.Start == nil && !r.rollsBack(),
		!r.ordered(len(c.members)),
		r.Motion != nil && r.Motion.Motion.Kind == Begin && len(link.Scores) > 0, // no later record could attest them
		r.Motion != nil && slices.ContainsFunc(r.Motion.Signers, func(s endorsement) bool { return outside(s.Member) }):
		return r, e, errors.New("it is malformed")
	}
	e.Start = r.Start
	for _, counted := range r.Roster {
		e.Roster = append(e.Roster, c.members[counted.Member].Name)
	}
	for _, offer := range r.Cohort {
		e.Offered = append(e.Offered, c.members[offer.Member].Name)
	}
	if r.Motion != nil {
		e.Motion, e.Signers = &r.Motion.Motion, c.signerNames(r.Motion.Signers)
	}
	if len(link.Scores) > 0 {
		if err := storeDecoding.Unmarshal(link.Scores, &e.Scores); err != nil {
			return r, e, fmt.Errorf("its scores cannot be decoded: %w", err)
		}
	}
	for i := 0; i < len(e.Scores) && r.Start != nil && r.Start.Summed == (Hash{}); i++ { // protocol 1 named no sites
		e.Scores[i].Sites = e.Roster
	}
	return r, e, nil
}

// certifiedSinceUpgrade takes votes of the protocol that signed the record before, or of a later one.
func (c *Chain) certifiedSinceUpgrade(cert certificate, height uint64, record Hash) bool {
	for signers := c.validatorSet; signers.protocol <= Protocol; signers.protocol++ {
		if signers.certifies(cert, height, record) {
			c.protocol = signers.protocol
			return true
		}
	}
	return false
}

// Leads reports whether a stored head is the one that follows the chain.
func (c *Chain) Leads(h Head) bool {
	attested := h.Scores == c.scores && (h.Step == 0 || bytes.Equal(h.Findings, c.findings))
	return h.Height == c.Height() && h.Previous == c.previous && (h.Unapplied || attested) && slices.Equal(h.Motions, c.motions)
}

// Landing is the newest head that the chain attests: where a member that is far
// behind can resume. It also needs that head's state, and these messages of the
// height before, which are its cohort's offers. Only the links below that head
// are attested in full; they replace the member's own.
func (c *Chain) Landing() (head Head, offers []Hash) {
	if _, ended := successor(c.motions); ended { // the members have moved on, and would not replay the last height
		head = c.start
		head.Summed, head.Scores, head.Alerts = head.summed(), Hash{}, nil
		head.Height, head.Previous, head.Cohort, head.Motions = head.Height+1, c.previous, nil, slices.Clip(c.motions)
		return head, nil
	}
	for _, e := range c.start.liveCohort() {
		offers = append(offers, e.Message)
	}
	return c.start, offers
}
