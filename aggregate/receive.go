package aggregate

import (
	"crypto/sha256"
	"errors"
	"math"
	"time"

	"consilium/aggregate/internal/agree"
	"consilium/aggregate/internal/mask"
	"consilium/model/floats"
)

const (
	// MaxMembers is the size of the largest federation.
	MaxMembers = mask.MaxMembers

	// heightsAhead is how far past its own height a member keeps messages.
	heightsAhead = 2
	viewsAhead   = 32
	// smallMessage and perMember bound every message but a status and those that carry a vector.
	smallMessage, perMember = 2048, 256
	// perName is for a record's participations, which keep the names of former members too.
	perName = 80
	// perLack is what a status may grow by for each slice.
	perLack = 8 + MaxMembers/8
)

// MaxMessage bounds the size of a message, whatever motions may pass.
func (c Config) MaxMessage() int {
	words := 2 * (c.Counts + c.Sums)
	for _, t := range c.Tensors {
		words += t.Len
	}
	for _, step := range c.Closing {
		words = max(words, (len(step.Sets)+1)*(c.Counts+c.Sums), 1+step.Lanes)
	}
	return smallMessage + perMember*MaxMembers + 8*(words+1) + c.MaxStatement
}

// MaxState bounds the size of an encoded state, with its plan and its velocity. No message is larger.
func (c Config) MaxState() int { return 2 * c.MaxMessage() }

// Receive takes in a message from the network. An error says why it was
// dropped, in one of a few fixed texts; duplicates and messages for other
// heights are dropped without one.
func (m *Machine) Receive(now time.Time, raw []byte) error {
	h, err := m.checkHeader(raw)
	if err != nil {
		return err
	}
	if h.Kind == kindStatus {
		return m.receiveStatus(now, h, raw)
	}
	author := m.memberWith(h.Author)
	if author < 0 {
		return errors.New("author is no member")
	}
	if from, to := m.Window(); h.Height < from || h.Height > to {
		return nil
	}
	id, b := sha256.Sum256(raw), m.log(h.Height)
	view := 0
	if h.Height == m.head.Height {
		view = m.agreement.View()
	}
	switch {
	case b.byID[id] != nil:
		return nil
	case int(h.View) > min(view+viewsAhead, m.lastView(now)):
		return errors.New("view too far ahead")
	}
	msg, err := m.check(h, id, raw)
	if err != nil {
		return err
	}
	if !m.hasRoom(msg, view) {
		return errors.New("too many messages of one kind")
	}
	m.file(now, msg)
	p := &m.peers[author]
	p.heard, p.height = now, max(p.height, h.Height)
	if p, ok := msg.body.(*piece); ok && !p.Flooded {
		return nil // once it was stored, repair would take it to every member
	}
	m.effects.Keep = append(m.effects.Keep, Message{Height: h.Height, ID: id, Bytes: raw})
	return nil
}

// lastView keeps a Byzantine member from walking through views, each with room for more of its messages. It
// allows a turn for each silent proposer, and rises faster than views time out.
func (m *Machine) lastView(now time.Time) int {
	return m.firstView + viewsAhead + len(m.members) + int(2*math.Sqrt(max(0, float64(now.Sub(m.entered))/float64(m.patience()))))
}

func (m *Machine) checkHeader(raw []byte) (header, error) {
	h, err := parseHeader(raw)
	if err != nil {
		return h, err
	}
	limit := smallMessage + perMember*len(m.members) + perName*(len(m.members)+m.passed)
	switch h.Kind {
	case kindContribution, kindPiece, kindSum:
		limit = m.config.MaxMessage()
	case kindStatus:
		limit = maxStatus + perLack*m.summing.maxSlices()
	}
	if h.Federation != m.federation {
		return h, errors.New("message of another federation")
	}
	if !m.summing.knows(h.Kind) {
		return h, errors.New("unknown kind of message")
	}
	if len(raw) > limit {
		return h, errors.New("message too large")
	}
	return h, nil
}

func (m *Machine) isSlice(slice int) bool { return slice >= 0 && slice < m.summing.maxSlices() }

// check does all that can be checked of a member's message without the state at its height.
func (m *Machine) check(h header, id Hash, raw []byte) (*message, error) {
	body, sig, err := m.open(h, raw)
	if err != nil {
		return nil, err
	}
	msg := &message{header: h, id: id, author: m.memberWith(h.Author), body: body, signature: sig}
	switch body := body.(type) {
	case *offer:
		if body.Weight == 0 || len(body.Mask.Parts) != len(m.members) || len(body.HeldOut.Earlier) > MaxEarlier {
			return nil, errors.New("malformed offer")
		}
	case *contribution, *piece, *sliceSum:
		if err := m.summing.check(msg); err != nil {
			return nil, err
		}
	case *proposal:
		if msg.author != agree.Proposer(len(m.members), h.Height, int(h.View)) {
			return nil, errors.New("proposal out of turn")
		}
		if body.ValidView < agree.NoView || body.ValidView >= int(h.View) || !body.Record.ordered(len(m.members)) || len(body.Record.Sums) > m.summing.maxSlices() {
			return nil, errors.New("malformed proposal")
		}
		if body.Record.Motion != nil && !m.carries(body.Record.Motion) {
			return nil, errors.New("motion without a quorum")
		}
	case *reveal:
		if !m.certifies(body.Certificate, h.Height, body.Record.hash()) {
			return nil, errors.New("reveal without a valid certificate")
		}
	}
	return msg, nil
}

func (m *Machine) file(now time.Time, msg *message) {
	msg.arrived = now
	switch body := msg.body.(type) { // every site of a simulation holds these
	case *contribution:
		body.Vector = floats.Share(body.Vector)
	case *sliceSum:
		body.Vector = floats.Share(body.Vector)
	}
	// An offer that cheats this member is kept all the same: a quorum may still name it.
	if o, ok := msg.body.(*offer); ok && m.self >= 0 {
		if shares, err := m.unseal(o.Mask, m.offerLabel(msg.Height, msg.Author), m.self, m.identity.Sealing); err == nil {
			msg.shares = &shares
		}
	}
	m.log(msg.Height).add(msg)
	if m.agreement != nil && msg.Height == m.head.Height {
		m.tellAgreement(msg)
	}
}

func (m *Machine) offerLabel(height uint64, author Key) []byte {
	return unsigned(m.header(kindOffer, author, height, 0), nil)
}

func (m *Machine) tellAgreement(msg *message) {
	told := agree.Message{Kind: agree.Kind(msg.Kind - kindProposal), Author: msg.author, View: int(msg.View)}
	switch body := msg.body.(type) {
	case *proposal:
		told.Value, told.ValidView = body.Record.hash(), body.ValidView
	case *vote:
		told.Value = body.Record
	default:
		return
	}
	m.agreement.Add(told)
}
