package aggregate

import (
	"crypto/ecdh"
	"crypto/sha256"
	"encoding/binary"
	"slices"
	"time"

	"consilium/aggregate/internal/mask"
)

// liar runs an honest Machine, and changes what each other site gets from it.
type liar struct {
	*site
	// cheats allows bad and withheld shares, which can stall a height until a rollback.
	cheats   bool
	reformed bool
	missums  float64 // the share of its sums that are wrong for every site
	sumsOnly bool    // it tells no other lie

	// These go on after it has reformed.
	sitsOut   bool    // it abstains, whatever size it has declared
	withholds bool    // it gives nobody its piece of the first slice
	spoils    float64 // the share of its contributions whose pads do not cancel
	boasts    float64 // the share whose scores are made up
	admits    bool    // it declares the cases that it has made up
	victim    *site   // is left out of its proposals
	madeUp    uint64  // the last height at which it boasted
}

func (l *liar) contribute(now time.Time, height uint64, trained []float32, scores []Scores) error {
	m := l.machine
	if l.sitsOut {
		l.seen["false sizes"]++
		return m.Abstain(now, height, Failed)
	}
	if m.expects(height) && l.chance(l.spoils) {
		l.seen["spoiled sums"]++
		_, m.seated.secret, _ = m.deal(nil, []*ecdh.PublicKey{l.identity.Sealing.PublicKey()}, 1)
	}
	if cases := countCases(scores[OnValidation]); cases > 0 && len(m.cohort.sets) > 0 && m.bounded(0) && l.chance(l.boasts) {
		l.seen["false scores"]++
		scores[OnValidation] = Scores{Counts: slices.Repeat([]int64{1000}, maxTestSites), Sums: []int64{pick[int64](l.world, 0, 1<<40)}}
		m.config.Cases = func(s Scores) int64 { return min(countCases(s), cases) }
		defer func() { m.config.Cases = countCases }()
		l.madeUp = height
	}
	return m.Contribute(now, height, trained, scores)
}

// twist changes a message in the same way for all, or returns nil to keep it back.
func (l *liar) twist(raw []byte) []byte {
	h, body := parse(raw)
	switch body := body.(type) {
	case *piece:
		if l.withholds && body.Slice == 0 {
			l.seen["withheld pieces"]++
			return nil
		}
	case *contribution:
		if l.admits && l.madeUp == h.Height {
			body.Lots[OnValidation] = 1000 * maxTestSites / lot
		}
	case *proposal:
		omitted := func(e entry) bool { return l.victim != nil && e.Member == l.victim.number }
		body.Record.Roster, body.Record.Cohort = slices.DeleteFunc(body.Record.Roster, omitted), slices.DeleteFunc(body.Record.Cohort, omitted)
	}
	return l.seal(h, body)
}

func (l *liar) send(msg Message) {
	if msg.Bytes = l.twist(msg.Bytes); msg.Bytes == nil {
		return
	}
	h, body := parse(msg.Bytes)
	if l.reformed || l.sumsOnly || l.chance(0.2) {
		l.broadcast(l.site, msg.Bytes)
		return
	}
	l.seen["lies"]++
	var twin any
	switch body := body.(type) {
	case *vote:
		l.flatter(h)
		return
	case *proposal:
		if twin = l.twinProposal(h, *body); h.View > 0 {
			l.broadcast(l.site, l.seal(h, twin)) // to tempt those who are locked
			return
		}
	case *contribution:
		if len(body.Vector) == 0 {
			body.Root[0]++
		} else {
			body.Vector[l.rand.IntN(len(body.Vector))]++
		}
		twin = body
	case *sliceSum:
		twin = l.wrongSum(*body)
	case *bareShares:
		if l.cheats {
			l.broadcast(l.site, l.seal(h, bareShares{slices.Repeat([]mask.Share{{1}}, l.rand.IntN(len(body.Shares)+1))}))
			return
		}
	case *offer:
		if l.cheats {
			l.spoil(&body.Mask.Parts[l.rand.IntN(len(body.Mask.Parts))])
		}
		body.Serial++
		twin = body
	case *reveal:
		if l.cheats {
			body.Shares = slices.Repeat([]mask.Share{{1}}, l.rand.IntN(len(body.Shares)+1))
			l.broadcast(l.site, l.seal(h, body))
			return
		}
	}
	for _, to := range l.sites {
		if twin != nil && l.chance(0.5) {
			l.post(l.site, to, l.seal(h, twin))
		} else {
			l.post(l.site, to, msg.Bytes)
		}
	}
}

// wrongSum moves one from a word to the next, which the check word cannot show.
func (l *liar) wrongSum(s sliceSum) sliceSum {
	s.Vector = slices.Clone(l.machine.current().vectors[s.Digest])
	if len(s.Vector) == 0 {
		s.Digest[0]++
		return s
	}
	binary.LittleEndian.PutUint64(s.Vector, binary.LittleEndian.Uint64(s.Vector)+1)
	if len(s.Vector) > 8 {
		binary.LittleEndian.PutUint64(s.Vector[8:], binary.LittleEndian.Uint64(s.Vector[8:])-1)
	}
	s.Digest = sliceHash(s.Vector)
	return s
}

// missum replaces sums that are about to be sent, so that no site hears the right one from this liar.
func (l *liar) missum(e Effects) {
	for i, msg := range e.Send {
		if kindOf(msg.Bytes) == kindSum && !l.reformed && l.chance(l.missums) {
			h, body := parse(msg.Bytes)
			e.Send[i].Bytes = l.seal(h, l.wrongSum(*body.(*sliceSum)))
			l.seen["wrong sums"]++
		}
	}
}

// deliver may keep a piece back, or give one that is not of the liar's contribution.
func (l *liar) deliver(to *site, raw []byte) {
	switch h, body := parse(raw); {
	case l.twist(raw) == nil:
	case l.reformed || l.sumsOnly || l.chance(0.9):
		l.post(l.site, to, raw)
	case l.chance(0.5):
		body.(*piece).Vector[0]++
		l.post(l.site, to, l.seal(h, body))
	}
}

func (s *site) seal(h header, body any) []byte {
	return newValidatorSet(h.Federation, nil, 0, s.config.scheme).seal(s.identity.Signing, h, body)
}

func (l *liar) spoil(part *mask.Part) {
	if l.chance(0.5) {
		part.Sealed[40]++
	} else {
		part.Hashes[0][0]++
		part.Hashes[1][0]++
	}
}

// twinProposal seats a new offer of the liar's, which nobody can object to. Or
// it leaves a site out: with two rosters, both of that site's secrets would show.
func (l *liar) twinProposal(h header, p proposal) proposal {
	p.ValidView = -1
	own := slices.IndexFunc(p.Record.Cohort, func(e entry) bool { return e.Member == l.number })
	if own >= 0 && l.chance(0.7) {
		for _, msg := range l.disk.messages[h.Height] {
			if oh, body := parse(msg.Bytes); msg.ID == p.Record.Cohort[own].Message {
				body.(*offer).Weight += uint32(h.View) + 1
				raw := l.seal(oh, body)
				l.broadcast(l.site, raw)
				p.Record.Cohort[own].Message = sha256.Sum256(raw)
			}
		}
		return p
	}
	if sums := p.Record.Sums; len(sums) > 0 && l.chance(0.5) {
		slice := l.rand.IntN(len(sums))
		wrong := l.wrongSum(sliceSum{Roster: rosterHash(p.Record.Roster), Slice: slice, Digest: sums[slice]})
		l.broadcast(l.site, l.seal(header{h.Protocol, kindSum, h.Federation, h.Author, h.Height, 0}, wrong))
		sums[slice] = wrong.Digest
		return p
	}
	list := &p.Record.Roster
	if len(*list) == 0 {
		list = &p.Record.Cohort
	}
	if len(*list) > 0 {
		i := l.rand.IntN(len(*list))
		*list = slices.Delete(*list, i, i+1)
	}
	return p
}

// flatter votes, to each site, for the proposal that this site saw first. It
// may first use up that site's room for its votes.
func (l *liar) flatter(h header) {
	for _, to := range l.sites {
		if to == l.site || to.machine == nil || to.machine.logs[h.Height] == nil {
			continue
		}
		if l.chance(0.2) {
			l.post(l.site, to, l.seal(h, vote{Hash{1}}))
			l.post(l.site, to, l.seal(h, vote{Hash{2}}))
		}
		var value Hash
		for _, msg := range slices.Backward(to.machine.logs[h.Height].messages) {
			if p, ok := msg.body.(*proposal); ok && msg.View == h.View {
				value = p.Record.hash()
			}
		}
		for _, h.Kind = range []kind{kindPrevote, kindPrecommit} {
			if l.chance(0.8) {
				l.post(l.site, to, l.seal(h, vote{value}))
			}
		}
	}
}
