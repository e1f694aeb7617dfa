package gossip

import (
	"errors"
	"maps"
	"sync"
	"sync/atomic"

	"github.com/libp2p/go-libp2p/core/metrics"
	"github.com/libp2p/go-libp2p/core/peer"
	"github.com/libp2p/go-libp2p/core/protocol"
)

// Traffic holds running totals since Open.
type Traffic struct {
	Sent, Received int64            // bytes on libp2p streams, before encryption and transport framing
	Dropped        map[string]int64 // how often each kind of drop happened
}

// Traffic returns the totals at the moment of the call.
func (n *Network) Traffic() Traffic {
	m := n.meter
	m.mu.Lock()
	defer m.mu.Unlock()
	return Traffic{Sent: m.sent.Load(), Received: m.received.Load(), Dropped: maps.Clone(m.dropped)}
}

// A drop is the reason why something was discarded, and its name in Traffic.Dropped.
type drop string

func (d drop) Error() string { return string(d) }

const (
	dropStranger       drop = "stranger"
	dropWrongAuthor    drop = "wrong_author"
	dropBadSignature   drop = "bad_signature"
	dropUnknownVersion drop = "unknown_version"
	dropMalformed      drop = "malformed"
	dropOversized      drop = "oversized"
	dropWrongHash      drop = "wrong_hash"
	dropFlooding       drop = "flooding"
	dropUnwanted       drop = "unwanted_height"
	dropDuplicate      drop = "duplicate"
	dropIncomplete     drop = "incomplete"
	dropInboxFull      drop = "inbox_full"
	dropSendQueue      drop = "send_queue_full"
	dropReceiveQueue   drop = "receive_queue_full"
	dropRepairFailed   drop = "repair_failed"
	dropArchiveFailed  drop = "archive_failed"
	dropStuckLink      drop = "stuck_link"
)

// meter takes libp2p's reports of bytes read and written. libp2p's own counter updates its totals
// only once a second; it is embedded for the interface's other methods, and stays empty.
type meter struct {
	*metrics.BandwidthCounter
	members        map[peer.ID]*member
	sent, received atomic.Int64

	mu      sync.Mutex
	dropped map[string]int64
}

func newMeter(members map[peer.ID]*member) *meter {
	return &meter{BandwidthCounter: metrics.NewBandwidthCounter(), members: members, dropped: map[string]int64{}}
}

func (m *meter) LogSentMessage(size int64)                        { m.sent.Add(size) }
func (m *meter) LogRecvMessage(size int64)                        { m.received.Add(size) }
func (m *meter) LogSentMessageStream(int64, protocol.ID, peer.ID) {}

// LogRecvMessageStream shows that a flood is moving, even on a link too slow to finish a chunk soon.
func (m *meter) LogRecvMessageStream(size int64, proto protocol.ID, from peer.ID) {
	if author := m.members[from]; author != nil && proto == floodProtocol && size > 0 {
		author.hear()
	}
}

// count records err if it is a named drop.
func (m *meter) count(err error) {
	if d, ok := errors.AsType[drop](err); ok {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.dropped[string(d)]++
	}
}
