package gossip

import (
	"math/rand/v2"
	"slices"
	"time"

	"github.com/libp2p/go-libp2p/core/network"
)

const (
	streamTimeout = 15 * time.Second // for one read or write
	maxServing    = 3                // requests of one member at once; an honest one has one, and one closing
)

// patient is a stream that may be slow, but must keep moving.
type patient struct{ network.Stream }

func (p patient) Read(b []byte) (int, error) {
	_ = p.SetReadDeadline(time.Now().Add(streamTimeout)) // a dead stream fails the read too
	return p.Stream.Read(b)
}

func (p patient) Write(b []byte) (int, error) {
	_ = p.SetWriteDeadline(time.Now().Add(streamTimeout))
	return p.Stream.Write(b)
}

// serveRepair answers one query or one pull from the archive, at any height.
func (n *Network) serveRepair(m *member, stream network.Stream) error {
	defer m.serving.Add(-1)
	if m.serving.Add(1) > maxServing || !m.input.Allow() {
		return dropFlooding
	}
	s := patient{stream}
	request, err := readFrame(s, maxRequest, kindQuery, kindPull)
	if err != nil {
		return err
	}
	if request.kind == kindQuery {
		return n.serveQuery(s, request.body)
	}
	return n.servePull(s, request.body)
}

func (n *Network) serveQuery(s patient, body []byte) error {
	summaries, err := unpack[summary](body, maxWindow)
	if err != nil {
		return err
	}
	var refs []ref
	for _, theirs := range summaries {
		ids, err := n.config.Archive.MessageIDs(theirs.Height)
		if err != nil {
			return dropArchiveFailed
		}
		if summarise(theirs.Height, ids) == theirs {
			continue
		}
		if share := maxListed / len(summaries); len(ids) > share {
			// A fresh sample each time shows them all in the end.
			ids = slices.Clone(ids)
			rand.Shuffle(len(ids), func(i, j int) { ids[i], ids[j] = ids[j], ids[i] })
			ids = ids[:share]
		}
		for _, id := range ids {
			refs = append(refs, ref{theirs.Height, id})
		}
	}

	n.mu.Lock()
	l, now := listing{n.window, make([]entry, len(refs))}, time.Now()
	for i, r := range refs {
		l.entries[i] = n.ledger.describe(r, now)
	}
	n.mu.Unlock()
	return frame{kindListing, l.encode()}.writeTo(s)
}

func (n *Network) servePull(s patient, body []byte) error {
	refs, err := unpack[ref](body, maxPulled)
	if err != nil {
		return err
	}
	for _, r := range refs {
		message, err := n.config.Archive.Message(r.Height, r.ID)
		if err != nil {
			return dropArchiveFailed
		}
		if len(message) > n.config.MaxMessage {
			n.meter.count(dropOversized)
			message = nil
		}
		if err := (frame{kindMessage, message}).writeTo(s); err != nil {
			return err
		}
	}
	return nil
}
