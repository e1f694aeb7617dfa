package gossip

import (
	"context"
	"crypto/ed25519"
	"errors"
	"time"

	"github.com/libp2p/go-libp2p/core/network"
)

const maxQuestion = 1 << 10

// fetching keeps the link to a member in another study, which never subscribes, from being reset as stuck.
// A large answer is likely a page, so the link is then kept for the next question.
func (m *member) fetching(answer *[]byte) (done func()) {
	const page, nextQuestion = 256 << 10, 2 * time.Second
	m.fetches.Add(1)
	return func() {
		if len(*answer) < page {
			m.fetches.Add(-1)
		} else {
			time.AfterFunc(nextQuestion, func() { m.fetches.Add(-1) })
		}
	}
}

// Fetch puts a question of at most 1 KiB to a connected member's Config.Answer, and
// returns an answer of at most limit bytes. The caller checks the answer.
func (n *Network) Fetch(ctx context.Context, neighbour ed25519.PublicKey, question []byte, limit int) (answer []byte, err error) {
	id, err := peerID(neighbour)
	if err != nil {
		return nil, err
	}
	m := n.members[id]
	if m == nil {
		return nil, errors.New("only another member can be asked")
	}
	defer m.fetching(&answer)()
	stream, err := n.open(ctx, m, "fetch")
	if err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, func() { _ = stream.Reset() })()
	defer func() { n.finish(stream, err) }()
	if err := (frame{kindQuestion, question}).writeTo(patient{stream}); err != nil {
		return nil, err
	}
	reply, err := readFrame(patient{stream}, limit, kindAnswer)
	return reply.body, err
}

func (n *Network) serveFetch(m *member, stream network.Stream) error {
	defer m.answering.Add(-1)
	if m.answering.Add(1) > maxServing || !m.input.Allow() {
		return dropFlooding
	}
	question, err := readFrame(patient{stream}, maxQuestion, kindQuestion)
	if err != nil {
		return err
	}
	var answer []byte
	defer m.fetching(&answer)()
	if n.config.Answer != nil {
		answer = n.config.Answer(m.key, question.body)
	}
	if int64(len(answer)) > largestFrame {
		return dropOversized
	}
	return frame{kindAnswer, answer}.writeTo(patient{stream})
}
