package aggregate

import (
	"crypto/ecdh"
	"crypto/ed25519"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"time"

	"consilium/aggregate/codec"
	"consilium/aggregate/internal/agree"
	"consilium/aggregate/internal/mask"
)

// Machine is one site, between two motions. It is not safe for concurrent use.
type Machine struct {
	validatorSet
	config   Config
	identity Identity
	key      Key
	self     int // −1 for a site that is no member
	codec    codec.Codec
	summing  summing

	head     Head
	state    State
	residual codec.Residual
	pending  bool // it has given the owner a residual at this height
	logs     map[uint64]*messageLog
	effects  Effects

	peers      []peer
	visitors   map[Key]*peer
	stamp      int64
	started    int64
	nextStatus time.Time
	due        *carriedMotion
	dueSince   time.Time
	incomplete bool
	waryUpTo   uint64 // set with warySince
	warySince  time.Time

	// Of the current height.
	entered   time.Time
	agreement *agree.Machine
	cohort    cohort
	working   bool
	mended    bool
	firstView int       // that it had reached when it entered the height, as after a restart
	sent      []float32 // kept for Step.Drift
	decision  *reveal
	decidedAt time.Time
	needs     *Hash // the checkpoint that the gate goes back to
	supplied  []byte
	// The secrets behind this member's offers at this height and at the one before.
	offered, seated ownOffer
}

type ownOffer struct {
	id     Hash
	secret *mask.Secret
}

// New resumes a site from what it stored.
func New(config Config, identity Identity, saved Saved, now time.Time) (*Machine, error) {
	m := &Machine{
		validatorSet: newValidatorSet(config.Federation, config.Members, len(saved.Head.Motions), config.scheme),
		config:       config,
		identity:     identity,
		key:          Key(identity.Signing.Public().(ed25519.PublicKey)),
		codec:        config.Codec.Codec(config.Tensors, config.Density, config.Seed),
		head:         saved.Head,
		residual:     saved.Residual,
		pending:      saved.Pending,
		logs:         map[uint64]*messageLog{},
		peers:        slices.Repeat([]peer{{heard: now}}, len(config.Members)),
		visitors:     map[Key]*peer{},
		incomplete:   saved.Incomplete,
		started:      now.UnixNano(),
	}
	m.self, m.summing = m.memberWith(m.key), newSumming(m)
	switch {
	case m.self >= 0 && m.members[m.self].Sealing != Key(identity.Sealing.PublicKey().Bytes()):
		return nil, errors.New("this site's sealing key is not the one that the members know")
	case config.MinSites < 3:
		return nil, errors.New("a sum over fewer than three sites hides nothing")
	case len(config.Members) > MaxMembers:
		return nil, fmt.Errorf("a federation has at most %d members", MaxMembers)
	case StateHash(saved.State) != m.head.State:
		return nil, errors.New("the last checkpoint misses its hash")
	}
	m.SetWeight(identity.Weight)
	m.SetHeldOut(identity.HeldOut)
	for _, motion := range saved.Signed {
		m.Sign(motion)
	}
	var err error
	if m.state, err = DecodeState(saved.State); err != nil {
		return nil, err
	}
	for _, raw := range saved.Messages {
		// A message kept under the rules before a motion, or an upgrade, may fail under these, and is then of no use.
		if h, err := m.checkHeader(raw); err == nil && m.memberWith(h.Author) >= 0 {
			if msg, err := m.check(h, sha256.Sum256(raw), raw); err == nil {
				m.file(now, msg)
			}
		}
	}
	err = m.enterHeight(now)
	m.Mended()
	return m, err
}

// Mended tells the members that whatever made this site abstain may be gone, so that they need not pause.
func (m *Machine) Mended() {
	if m.self >= 0 && len(m.current().from(kindAbstention, m.self)) > 0 {
		m.mended, m.nextStatus = true, time.Time{}
	}
}

// SetHeldOut changes what this site's offers say of its held-out sets from now on.
func (m *Machine) SetHeldOut(h HeldOut) {
	if m.identity.HeldOut = h; m.self >= 0 {
		m.peers[m.self].apart = h.Apart
	}
}

// SetWeight changes the training-set size that this site's offers name from now on.
func (m *Machine) SetWeight(weight uint32) {
	if m.identity.Weight = weight; m.self >= 0 {
		m.peers[m.self].idle, m.peers[m.self].weight = weight == 0, weight
	}
}

// patience is the first view's timeout, and the grace after which a proposal
// may no longer leave a message out.
func (m *Machine) patience() time.Duration { return m.config.DropoutAfter / 4 }

func (m *Machine) enterHeight(now time.Time) (err error) {
	height := m.head.Height
	for old := range m.logs {
		if old+1 < height {
			delete(m.logs, old)
		}
	}
	if before := m.logs[height-1]; before != nil {
		m.logs[height-1] = before.offers()
	}
	m.entered, m.decision, m.supplied, m.working, m.sent = now, nil, nil, false, nil
	m.needs, m.seated, m.offered = nil, m.offered, ownOffer{}
	m.nextStatus, m.mended = time.Time{}, false
	m.agreement = agree.New(len(m.members), m.self, height, m.patience())
	for _, msg := range m.current().messages {
		m.tellAgreement(msg)
	}
	m.firstView = m.agreement.View()
	m.cohort, err = m.seatCohort()
	m.summing.enterHeight()
	return err
}

// Window is the range of heights whose messages this member takes.
func (m *Machine) Window() (from, to uint64) { return m.head.Height, m.head.Height + heightsAhead }

// Advance does all that is due, up to one Step, and returns the effects of
// every call since it last returned. After an error the member must stop.
func (m *Machine) Advance(now time.Time) (Effects, error) {
	if len(m.head.Motions) != m.passed {
		return Effects{}, errors.New("a motion has passed, and this machine holds the rules from before it")
	}
	m.announce(now)
	m.trackMotions(now)
	m.effects.Wake = m.nextStatus
	err := m.decide(now)
	if err == nil && m.decision == nil && m.self >= 0 {
		err = m.takePart(now)
	}
	if err == nil && m.decision != nil {
		err = m.apply(now)
	}
	effects := m.effects
	m.effects = Effects{}
	return effects, err
}

func (m *Machine) takePart(now time.Time) error {
	for _, duty := range []func(time.Time) error{m.makeOffer, m.startWork, m.summing.advance, m.vote, m.decide} {
		if err := duty(now); err != nil {
			return err
		}
	}
	return nil
}

func (m *Machine) log(height uint64) *messageLog {
	if m.logs[height] == nil {
		m.logs[height] = newMessageLog()
	}
	return m.logs[height]
}

func (m *Machine) current() *messageLog { return m.log(m.head.Height) }

// send signs a message for the current height, and takes it in as any other.
func (m *Machine) send(now time.Time, k kind, view int, body any) (Hash, error) {
	h := m.header(k, m.key, m.head.Height, view)
	raw := m.seal(m.identity.Signing, h, body)
	msg := Message{Height: h.Height, ID: sha256.Sum256(raw), Bytes: raw}
	switch k {
	case kindOffer:
		msg.Discloses = "offer"
	case kindContribution:
		msg.Discloses, msg.Apart = "contribution", 8*m.cohort.words-len(body.(contribution).Vector)
		if m.head.Publishing {
			msg.Discloses = "statement"
			if len(body.(contribution).Statement) == 0 {
				msg.Discloses = ""
			}
		}
	}
	checked, err := m.check(h, msg.ID, raw)
	if err != nil {
		return Hash{}, fmt.Errorf("this site's own message is unsound: %w", err)
	}
	m.file(now, checked)
	m.effects.Keep = append(m.effects.Keep, msg)
	m.effects.Send = append(m.effects.Send, msg)
	return msg.ID, nil
}

// Undelivered tells that a direct message's member is no neighbour. If that member has asked for it, it goes to all.
func (m *Machine) Undelivered(p DirectMessage) { m.summing.undelivered(p) }

func (m *Machine) makeOffer(now time.Time) error {
	if m.offered.secret != nil || !m.offers(&m.peers[m.self]) || !m.needsCohort() {
		return nil
	}
	own := offer{Weight: m.identity.Weight}
	if m.identity.HeldOut.Apart { // it tells nothing of its cases
		own = offer{Weight: 1, HeldOut: HeldOut{Apart: true}}
	} else if !m.config.private() {
		own.HeldOut = m.identity.HeldOut
	}
	own.Serial = m.nextSerial(m.self)
	sealing := make([]*ecdh.PublicKey, len(m.members))
	for i, member := range m.members {
		sealing[i], _ = ecdh.X25519().NewPublicKey(member.Sealing[:]) // fails on length alone
	}
	var err error
	if own.Mask, m.offered.secret, err = m.deal(m.offerLabel(m.head.Height, m.key), sealing, m.quorum()); err != nil {
		return err
	}
	m.offered.id, err = m.send(now, kindOffer, 0, own)
	return err
}

// nextSerial follows those of a member's offers that are held, and is zero if none is.
func (m *Machine) nextSerial(member int) (serial uint32) {
	for _, held := range m.current().from(kindOffer, member) {
		serial = max(serial, held.body.(*offer).Serial+1)
	}
	return serial
}

// needsCohort reports whether a sum may follow this height. One may follow
// the last closing step too, since that can turn out void.
func (m *Machine) needsCohort() bool {
	return m.head.Stage <= Closing && !m.head.Resting() && !m.head.Unapplied && !m.head.Ended()
}
