package aggregate

import (
	"crypto/ed25519"
	"crypto/sha256"
	"errors"
	"slices"
	"time"

	"consilium/aggregate/agree"
)

const (
	// heightsAhead is how far past its own height a member keeps messages.
	heightsAhead = 2
	viewsAhead   = 32
	// smallMessage and perMember bound every message but a contribution.
	smallMessage, perMember = 1024, 256
)

// Receive takes in a message from the network. An error says why it was
// dropped; duplicates and messages for other heights are dropped without one.
func (m *Machine) Receive(now time.Time, raw []byte) error {
	h, author, err := m.checkHeader(raw)
	if err != nil {
		return err
	}
	if h.Kind == kindStatus {
		return m.receiveStatus(now, h, author, raw)
	}
	if from, to := m.Window(); h.Height < from || h.Height > to {
		return nil
	}
	id, b := sha256.Sum256(raw), m.book(h.Height)
	view := 0
	if h.Height == m.head.Height {
		view = m.agreement.View()
	}
	switch {
	case b.byID[id] != nil:
		return nil
	case int(h.View) > view+viewsAhead:
		return errors.New("view too far ahead")
	case !b.hasRoom(slot{h.Kind, author, h.View}, id):
		return errors.New("too many messages of one kind from one member")
	}
	if err := m.accept(now, h, author, id, raw); err != nil {
		return err
	}
	m.peers[author].hear(now, h.Height)
	m.effects.Keep = append(m.effects.Keep, Message{h.Height, id, raw, h.Kind == kindContribution})
	return nil
}

// MaxMessage is the size of the largest message that a member may send.
func (m *Machine) MaxMessage() int { return m.maxMessage }

func (m *Machine) checkHeader(raw []byte) (h header, author int, err error) {
	if h, err = parseHeader(raw); err != nil {
		return h, 0, err
	}
	limit := smallMessage + perMember*len(m.config.Members)
	if h.Kind == kindContribution {
		limit = m.maxMessage
	}
	author = memberWithKey(m.config.Members, h.Author[:])
	switch {
	case h.Federation != m.config.Federation:
		err = errors.New("message of another federation")
	case author < 0:
		err = errors.New("author is no member")
	case len(raw) > limit:
		err = errors.New("message too large")
	}
	return h, author, err
}

func memberWithKey(members []Member, key ed25519.PublicKey) int {
	return slices.IndexFunc(members, func(member Member) bool { return member.Signing.Equal(key) })
}

// accept checks all that can be checked without the state at the message's height.
func (m *Machine) accept(now time.Time, h header, author int, id Hash, raw []byte) error {
	body, sig, err := parseBody(h, raw)
	if err != nil {
		return err
	}
	msg := &message{header: h, id: id, author: author, body: body, signature: sig, arrived: now}
	switch body := body.(type) {
	case *offer:
		if body.Weight == 0 || len(body.Mask.Parts) != len(m.config.Members) {
			return errors.New("malformed offer")
		}
		// An offer that cheats this member is kept all the same: a quorum may still name it.
		if shares, err := body.Mask.Open(m.offerLabel(h.Height, author), m.self, m.identity.Sealing); err == nil {
			msg.shares = &shares
		}
	case *proposal:
		if author != agree.Proposer(len(m.config.Members), h.Height, int(h.View)) {
			return errors.New("proposal out of turn")
		}
		if body.ValidView < agree.NoView || body.ValidView >= int(h.View) {
			return errors.New("malformed proposal")
		}
	case *reveal:
		if !m.certifies(body.Certificate, h.Height, body.Record.hash()) {
			return errors.New("reveal without a valid certificate")
		}
	}
	m.book(h.Height).add(msg)
	if h.Height == m.head.Height {
		m.tellAgreement(msg)
	}
	return nil
}

func (m *Machine) offerLabel(height uint64, author int) []byte {
	return unsigned(m.header(kindOffer, author, height, 0), nil)
}

func (m *Machine) certifies(c certificate, height uint64, record Hash) bool {
	previous := -1
	for _, signer := range c.Signers {
		if signer.Member <= previous || signer.Member >= len(m.config.Members) {
			return false
		}
		previous = signer.Member
		precommit := unsigned(m.header(kindPrecommit, signer.Member, height, int(c.View)), vote{record})
		if !ed25519.Verify(m.config.Members[signer.Member].Signing, signedText(precommit), signer.Signature[:]) {
			return false
		}
	}
	return len(c.Signers) >= m.quorum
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
