package aggregate

import (
	"crypto/ecdh"
	"crypto/ed25519"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"time"

	"consilium/aggregate/agree"
	"consilium/aggregate/mask"
	"consilium/aggregate/topk"
)

// Machine is one member. It is not safe for concurrent use.
type Machine struct {
	config       Config
	identity     Identity
	self, quorum int
	codec        *topk.Codec
	maxMessage   int

	head              head
	state             State
	residual, pending []float32
	books             map[uint64]*book
	peers             []peer
	nextStatus        time.Time
	effects           Effects

	// Of the current height.
	entered   time.Time
	agreement *agree.Machine
	cohort    cohort
	decision  *reveal // this member's own, once it has decided
	working   bool
	// The secrets behind this member's offers at this height and at the one before.
	offered, seated ownOffer
}

type ownOffer struct {
	id     Hash
	secret *mask.Secret
}

// New resumes a member from what it stored.
func New(config Config, identity Identity, saved Saved, now time.Time) (*Machine, error) {
	m := &Machine{
		config:   config,
		identity: identity,
		self:     memberWithKey(config.Members, identity.Signing.Public().(ed25519.PublicKey)),
		quorum:   agree.Quorum(len(config.Members)),
		codec:    topk.NewCodec(config.Tensors, config.Density, config.Seed),
		head:     head{Previous: config.Federation, State: stateHash(saved.State)},
		residual: saved.Residual,
		pending:  saved.Pending,
		books:    map[uint64]*book{},
		peers:    slices.Repeat([]peer{{heard: now}}, len(config.Members)),
	}
	switch {
	case m.self < 0 || !config.Members[m.self].Sealing.Equal(identity.Sealing.PublicKey()):
		return nil, errors.New("this site's keys are not those of any member")
	case config.MinSites < 3:
		return nil, errors.New("a sum over fewer than three sites hides nothing")
	case len(config.Members) > topk.MaxSites:
		return nil, fmt.Errorf("a federation has at most %d members", topk.MaxSites)
	}
	m.peers[m.self].idle = identity.Weight == 0
	m.maxMessage = smallMessage + perMember*len(config.Members) + 8*m.maxWords()
	if err := m.restore(saved, now); err != nil {
		return nil, fmt.Errorf("the stored state is damaged: %w", err)
	}
	return m, nil
}

func (m *Machine) restore(saved Saved, now time.Time) (err error) {
	found := m.head.State
	if saved.Head != nil {
		if err := storeDecoding.Unmarshal(saved.Head, &m.head); err != nil {
			return err
		}
	}
	if found != m.head.State {
		return errors.New("the last checkpoint misses its hash")
	}
	if m.state, err = DecodeState(saved.State); err != nil {
		return err
	}
	m.agreement = agree.New(len(m.config.Members), m.self, m.head.Height, m.patience())
	for _, raw := range saved.Messages {
		h, author, err := m.checkHeader(raw)
		if err != nil {
			return err
		}
		if err := m.accept(now, h, author, sha256.Sum256(raw), raw); err != nil {
			return err
		}
	}
	return m.enterHeight(now)
}

// patience is the first view's timeout, and the grace after which a proposal
// may no longer leave a message out.
func (m *Machine) patience() time.Duration { return m.config.DropoutAfter / 4 }

func (m *Machine) enterHeight(now time.Time) (err error) {
	height := m.head.Height
	for old := range m.books {
		if old+1 < height {
			delete(m.books, old)
		}
	}
	m.entered, m.decision, m.working = now, nil, false
	m.seated, m.offered = m.offered, ownOffer{}
	m.agreement = agree.New(len(m.config.Members), m.self, height, m.patience())
	for _, msg := range m.book(height).messages {
		m.tellAgreement(msg)
	}
	m.cohort, err = m.seatCohort()
	return err
}

// Window is the range of heights whose messages this member takes.
func (m *Machine) Window() (from, to uint64) { return m.head.Height, m.head.Height + heightsAhead }

// Progress is where this member stands.
func (m *Machine) Progress() Progress { return m.head.Progress }

// Advance does all that is due, up to one Step, and returns the effects of
// every call since it last returned. After an error the member must stop.
func (m *Machine) Advance(now time.Time) (Effects, error) {
	m.announce(now)
	m.effects.Wake = m.nextStatus
	var err error
	if m.head.Progress.Stage != Done {
		err = m.advanceHeight(now)
	}
	effects := m.effects
	m.effects = Effects{}
	return effects, err
}

func (m *Machine) advanceHeight(now time.Time) error {
	if err := m.decide(now); err != nil {
		return err
	}
	if m.decision == nil {
		if err := m.makeOffer(now); err != nil {
			return err
		}
		if err := m.startWork(now); err != nil {
			return err
		}
		if err := m.vote(now); err != nil {
			return err
		}
		if err := m.decide(now); err != nil {
			return err
		}
	}
	if m.decision == nil {
		return nil
	}
	return m.apply(now)
}

func (m *Machine) book(height uint64) *book {
	if m.books[height] == nil {
		m.books[height] = newBook()
	}
	return m.books[height]
}

func (m *Machine) current() *book { return m.book(m.head.Height) }

func (m *Machine) header(k kind, author int, height uint64, view int) header {
	return header{Protocol, k, m.config.Federation, [32]byte(m.config.Members[author].Signing), height, uint16(view)}
}

// send signs a message for the current height, and takes it in as any other.
func (m *Machine) send(now time.Time, k kind, view int, body any) (Hash, error) {
	h := m.header(k, m.self, m.head.Height, view)
	raw := sign(m.identity.Signing, h, body)
	msg := Message{h.Height, sha256.Sum256(raw), raw, k == kindContribution}
	if err := m.accept(now, h, m.self, msg.ID, raw); err != nil {
		return Hash{}, fmt.Errorf("this site's own message is unsound: %w", err)
	}
	m.effects.Keep = append(m.effects.Keep, msg)
	m.effects.Send = append(m.effects.Send, msg)
	return msg.ID, nil
}

func (m *Machine) makeOffer(now time.Time) error {
	if m.offered.secret != nil || m.identity.Weight == 0 || !m.needsCohort() {
		return nil
	}
	own := offer{Weight: m.identity.Weight}
	for _, earlier := range m.current().from(kindOffer, m.self) {
		own.Serial = max(own.Serial, earlier.body.(*offer).Serial+1)
	}
	sealing := make([]*ecdh.PublicKey, len(m.config.Members))
	for i, member := range m.config.Members {
		sealing[i] = member.Sealing
	}
	var err error
	if own.Mask, m.offered.secret, err = mask.Deal(m.offerLabel(m.head.Height, m.self), sealing, m.quorum); err != nil {
		return err
	}
	m.offered.id, err = m.send(now, kindOffer, 0, own)
	return err
}

// needsCohort reports whether a round may follow this height. One may follow
// the scoring round too, since that can turn out void.
func (m *Machine) needsCohort() bool { return m.head.Progress.Stage <= Scoring }
