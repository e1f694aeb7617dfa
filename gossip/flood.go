package gossip

import (
	"context"
	"crypto/ed25519"
	"crypto/sha256"
	"fmt"
	"time"

	pubsub "github.com/libp2p/go-libp2p-pubsub"
	"github.com/libp2p/go-libp2p/core/peer"
	"github.com/libp2p/go-libp2p/core/protocol"
)

const (
	floodProtocol = pubsub.GossipSubID_v11
	outboxSize    = 1024             // messages waiting to be cut and signed
	partialExpiry = 30 * time.Second // without a chunk; pubsub gives up on a write after as long
)

type outgoing struct {
	ref
	message []byte
	topic   *pubsub.Topic
}

// A partial is a message being put together. An author floods one message at a time and its
// chunks stay in order, so each author has at most one.
type partial struct {
	ref
	size   int
	pieces [][]byte
	grown  time.Time
}

// joinTopic sets pubsub up to send a message from its author to each neighbour, and no further.
func (n *Network) joinTopic() error {
	params := pubsub.DefaultGossipSubParams()
	params.D, params.Dlo, params.Dhi, params.Dout, params.Dscore = 0, 0, 0, 0, 0
	params.Dlazy, params.GossipFactor, params.Connectors = 0, 0, 0
	params.HistoryLength, params.HistoryGossip = 1, 0

	name, own, chunks := n.name("messages"), n.directTopic(n.self), chunksIn(n.config.MaxMessage)
	names := []string{name, own}
	for _, m := range n.members {
		names = append(names, n.directTopic(m.tag))
	}
	ps, err := pubsub.NewGossipSub(n.ctx, n.host,
		pubsub.WithGossipSubProtocols([]protocol.ID{floodProtocol}, pubsub.GossipSubDefaultFeatures),
		pubsub.WithGossipSubParams(params),
		pubsub.WithFloodPublish(true),
		pubsub.WithMessageSignaturePolicy(pubsub.StrictSign),
		pubsub.WithSubscriptionFilter(pubsub.NewAllowlistSubscriptionFilter(names...)),
		pubsub.WithMaxMessageSize(chunkSize+1024),
		pubsub.WithPeerOutboundQueueSize(256+2*chunks),
		pubsub.WithValidateQueueSize(256+len(n.members)*(16+chunks)),
		pubsub.WithValidateWorkers(1), // keeps chunks in order
		pubsub.WithSeenMessagesTTL(time.Second),
		pubsub.WithAppSpecificRpcInspector(n.inspect),
		pubsub.WithRawTracer(tracer{n}))
	if err != nil {
		return err
	}
	for _, m := range n.members {
		if m.direct, err = ps.Join(n.directTopic(m.tag)); err != nil {
			return err
		}
	}
	if _, err := n.subscribe(ps, own); err != nil {
		return err
	}
	n.topic, err = n.subscribe(ps, name)
	return err
}

// directTopic names the topic that one member alone subscribes to.
func (n *Network) directTopic(t tag) string { return n.name(fmt.Sprintf("parcels/%016x", t)) }

func (n *Network) subscribe(ps *pubsub.PubSub, name string) (*pubsub.Topic, error) {
	if err := ps.RegisterTopicValidator(name, n.validate, pubsub.WithValidatorInline(true)); err != nil {
		return nil, err
	}
	topic, err := ps.Join(name)
	if err != nil {
		return nil, err
	}
	// Chunks are taken in the validator, which spares them a subscription's lossy queue.
	_, err = topic.Relay()
	return topic, err
}

// Publish floods a message that is already in the archive, so that any loss is repaired. It never
// blocks. The caller must not change the message afterwards.
func (n *Network) Publish(height uint64, message []byte) { n.enqueue(n.topic, height, message) }

// Send gives a message to one member, in order with those that are published, and reports whether
// that member is a neighbour: no other gets it. No loss is repaired. Otherwise it is as Publish.
func (n *Network) Send(to ed25519.PublicKey, height uint64, message []byte) bool {
	id, _ := peerID(to) // a bad key is no member's
	m := n.members[id]
	if m == nil {
		return false
	}
	n.enqueue(m.direct, height, message)
	n.mu.Lock()
	defer n.mu.Unlock()
	return m.isNeighbour()
}

func (n *Network) enqueue(topic *pubsub.Topic, height uint64, message []byte) {
	if err := checkSize(message, n.config.MaxMessage); err != nil {
		n.meter.count(err)
		return
	}
	id := sha256.Sum256(message)
	n.mu.Lock()
	n.ledger.learn(id, n.self, time.Now())
	n.mu.Unlock()
	select {
	case n.outbox <- outgoing{ref{height, id}, message, topic}:
	default:
		n.meter.count(dropSendQueue)
	}
}

func checkSize(message []byte, limit int) error {
	switch {
	case len(message) == 0:
		return dropMalformed
	case len(message) > limit:
		return dropOversized
	}
	return nil
}

func (n *Network) flood() {
	for {
		select {
		case <-n.ctx.Done():
			return
		case out := <-n.outbox:
			for i := range chunksIn(len(out.message)) {
				rest := out.message[i*chunkSize:]
				c := chunk{out.ref, len(out.message), i, rest[:min(len(rest), chunkSize)]}
				if out.topic.Publish(n.ctx, c.encode()) != nil {
					break // the network is closing
				}
			}
		}
	}
}

// inspect limits a sender's rate before its messages cost a signature check or a place in a queue.
func (n *Network) inspect(from peer.ID, rpc *pubsub.RPC) error {
	m, chunks := n.members[from], rpc.GetPublish()
	if m == nil {
		return dropStranger
	}
	if len(chunks) > 0 && !m.input.AllowN(time.Now(), len(chunks)) {
		n.meter.count(dropFlooding)
		n.miss(chunks[0].GetData())
		return dropFlooding
	}
	m.backlog.Add(int64(len(chunks)))
	return nil
}

// miss tells repair not to wait for a message, one of whose chunks was dropped.
func (n *Network) miss(encoded []byte) {
	if c, err := decodeChunk(encoded, n.config.MaxMessage); err == nil {
		n.mu.Lock()
		defer n.mu.Unlock()
		n.ledger.history(c.ID).missed = true
	}
}

// validate sees messages whose signature pubsub has checked. It accepts none from the network,
// which keeps pubsub from caching or forwarding them.
func (n *Network) validate(_ context.Context, from peer.ID, msg *pubsub.Message) pubsub.ValidationResult {
	if from == n.host.ID() {
		return pubsub.ValidationAccept
	}
	author := n.members[msg.GetFrom()]
	if author == nil || author.id != from {
		n.meter.count(dropWrongAuthor)
		return pubsub.ValidationReject
	}
	author.hear()
	n.meter.count(n.takeChunk(author, msg.GetData()))
	return pubsub.ValidationIgnore
}

func (n *Network) takeChunk(author *member, encoded []byte) error {
	c, err := decodeChunk(encoded, n.config.MaxMessage)
	if err != nil {
		return err
	}
	pieces, err := n.assemble(author, c)
	if pieces == nil {
		return err
	}
	message := join(pieces)
	intact := sha256.Sum256(message) == c.ID

	n.mu.Lock()
	defer n.mu.Unlock()
	if !intact {
		n.abandon(author)
		return dropWrongHash
	}
	author.partial = nil
	return n.deliver(entry{Ref: c.ref, Origin: author.tag}, message, author)
}

// assemble adds a chunk to its author's partial, and returns the pieces when they are all there.
func (n *Network) assemble(author *member, c chunk) ([][]byte, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	now := time.Now()
	if p := author.partial; p != nil && (p.ref != c.ref || p.size != c.size || len(p.pieces) != c.index) {
		n.meter.count(dropIncomplete)
		n.abandon(author)
	}
	switch {
	case !n.window.has(c.Height):
		author.reached = max(author.reached, c.Height)
		author.partial = nil
		n.ledger.history(c.ID).missed = true
		return nil, dropUnwanted
	case author.partial != nil:
	case n.ledger.delivered(c.ID, now):
		return nil, dropDuplicate
	case c.index > 0:
		n.ledger.history(c.ID).missed = true
		return nil, dropIncomplete
	default:
		author.partial = &partial{ref: c.ref, size: c.size}
	}
	p := author.partial
	p.pieces, p.grown = append(p.pieces, c.data), now
	if len(p.pieces) < chunksIn(p.size) {
		return nil, nil
	}
	return p.pieces, nil
}

// abandon leaves an author's partial to repair. The caller holds n.mu.
func (n *Network) abandon(author *member) {
	if author.partial != nil {
		n.ledger.history(author.partial.ID).missed = true
		author.partial = nil
	}
}

// expirePartials is called with n.mu held.
func (n *Network) expirePartials(now time.Time) {
	for _, m := range n.members {
		if m.partial != nil && now.Sub(m.partial.grown) > partialExpiry {
			n.meter.count(dropIncomplete)
			n.abandon(m)
		}
	}
}

// deliver hands the node a message whose hash has been checked. The caller holds n.mu.
func (n *Network) deliver(e entry, message []byte, source *member) error {
	now := time.Now()
	if err := n.ledger.deliver(e.Ref.ID, message, source.tag, now); err != nil {
		return err
	}
	n.ledger.learn(e.Ref.ID, e.Origin, now.Add(-e.age()))
	n.nudge(e, source)
	return nil
}

// tracer counts the drops that pubsub makes without telling its caller.
type tracer struct{ n *Network }

func (t tracer) DropRPC(*pubsub.RPC, peer.ID) { t.n.meter.count(dropSendQueue) }

func (t tracer) RejectMessage(msg *pubsub.Message, reason string) {
	t.checked(msg)
	switch reason {
	case pubsub.RejectValidationQueueFull:
		t.n.meter.count(dropReceiveQueue)
		t.n.miss(msg.GetData())
	case pubsub.RejectMissingSignature, pubsub.RejectInvalidSignature:
		t.n.meter.count(dropBadSignature)
	case pubsub.RejectSelfOrigin:
		t.n.meter.count(dropWrongAuthor)
	}
}

func (t tracer) DuplicateMessage(msg *pubsub.Message) {
	t.checked(msg)
	t.n.meter.count(dropDuplicate)
}

// checked sees every chunk from the network once: validate accepts none, so each is rejected or a duplicate.
func (t tracer) checked(msg *pubsub.Message) {
	if m := t.n.members[msg.ReceivedFrom]; m != nil {
		m.backlog.Add(-1)
	}
}

func (tracer) OnNewOutboundStream(peer.ID, protocol.ID)             {}
func (tracer) OnClosedOutboundStream(peer.ID)                       {}
func (tracer) Join(string)                                          {}
func (tracer) Leave(string)                                         {}
func (tracer) Graft(peer.ID, string)                                {}
func (tracer) Prune(peer.ID, string)                                {}
func (tracer) ValidateMessage(*pubsub.Message)                      {}
func (tracer) DeliverMessage(*pubsub.Message)                       {}
func (tracer) ThrottlePeer(peer.ID)                                 {}
func (tracer) RecvRPC(*pubsub.RPC)                                  {}
func (tracer) SendRPC(*pubsub.RPC, peer.ID)                         {}
func (tracer) SendRPCCompleted(*pubsub.RPC, peer.ID, time.Duration) {}
func (tracer) UndeliverableMessage(*pubsub.Message)                 {}
