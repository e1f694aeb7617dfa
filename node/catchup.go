package node

import (
	"context"
	"crypto/sha256"
	"errors"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/fxamacker/cbor/v2"

	"consilium/aggregate"
	"consilium/store"
)

const (
	// farBehind is the lag, in heights, past which fetching a state beats replaying rounds.
	farBehind = 6
	// stalledAfter is how long a site that lags gives repair before it fetches a state.
	stalledAfter = 3 * time.Second
	errandPause  = time.Second
	errandLimit  = 30 * time.Minute
	pageBytes    = 1 << 20
)

// question is what one site asks a neighbour for: a checkpoint, a message, or
// else a page of links from Height on.
type question struct {
	Height     uint64          `cbor:"1,keyasint"`
	Checkpoint *aggregate.Hash `cbor:"2,keyasint,omitempty"`
	Message    *aggregate.Hash `cbor:"3,keyasint,omitempty"`
}

// answer gives out only what every member holds already, or nothing.
func (s *site) answer(encoded []byte) (answer []byte) {
	var q question
	switch err := cbor.Unmarshal(encoded, &q); {
	case err != nil:
	case q.Checkpoint != nil:
		answer, _ = s.store.Checkpoint(*q.Checkpoint)
	case q.Message != nil:
		answer, _ = s.store.Message(q.Height, *q.Message)
	default:
		var page []store.Link
		head, _, _ := s.store.Head()
		for height, size := q.Height, 0; height < head && size < pageBytes; height++ {
			link, err := s.store.Link(height)
			if err != nil {
				break
			}
			page, size = append(page, link), size+len(link.Record)+len(link.Certificate)+len(link.Scores)+16
		}
		answer, _ = cbor.Marshal(page)
	}
	return answer
}

// errands fetches, beside the loop and one at a time, what repair cannot bring.
type errands struct {
	background[store.Change]
	notBefore time.Time
	stepped   time.Time // when the height last moved
}

// consider starts an errand if the site is far behind or lacks a checkpoint.
func (e *errands) consider(ctx context.Context, n *Node, v *view, needs *aggregate.Hash) error {
	if e.busy() || time.Now().Before(e.notBefore) {
		return nil
	}
	e.notBefore = time.Now().Add(errandPause)
	var lead uint64
	for _, p := range v.Peers {
		if !p.Silent && p.Height > v.Head.Height {
			lead = max(lead, p.Height-v.Head.Height)
		}
	}
	member, _ := n.membership(v.Head)
	// A newcomer may hear from no one that it knows as a member, and so of no lead.
	behind := lead > farBehind || time.Since(e.stepped) > stalledAfter && (lead > 1 || v.Head.Blind || !member)
	if needs == nil && v.Head.BestRound > 0 {
		stored, err := n.store.Checkpoints()
		if err != nil {
			return err
		}
		if !slices.Contains(stored, v.Head.BestState) {
			needs = &v.Head.BestState
		}
	}
	if !behind && needs == nil {
		return nil
	}
	neighbours := slices.DeleteFunc(slices.Clone(n.links.admitted), func(key aggregate.Key) bool {
		linked, _ := v.network.Link(key[:])
		return !linked || slices.ContainsFunc(v.Peers, func(p aggregate.Peer) bool { return p.Signing == key && p.Silent && p.Heard })
	})
	rand.Shuffle(len(neighbours), func(i, j int) { neighbours[i], neighbours[j] = neighbours[j], neighbours[i] })
	limit := 2*n.roundConfig(v.rules).MaxMessage() + 2*pageBytes
	e.start(ctx, func(ctx context.Context) store.Change {
		for _, neighbour := range neighbours {
			ctx, cancel := context.WithTimeout(ctx, errandLimit)
			ask := asker(func(q question) ([]byte, error) {
				encoded, _ := cbor.Marshal(q) // a fixed type cannot fail
				return v.network.Fetch(ctx, neighbour[:], encoded, limit)
			})
			var change store.Change
			err := errNothingNew
			if behind {
				change, err = n.fetchLanding(ctx, ask, v.Head)
			}
			if err != nil && needs != nil {
				change = store.Change{}
				change.Checkpoint, err = ask.checkpoint(*needs)
			}
			if cancel(); err == nil {
				return change
			}
		}
		return store.Change{} // the next errand tries again
	})
	return nil
}

var errNothingNew = errors.New("the neighbour has nothing that this site lacks")

// asker asks one neighbour, and believes nothing that it cannot check.
type asker func(question) ([]byte, error)

func (ask asker) checkpoint(hash aggregate.Hash) (*store.Checkpoint, error) {
	state, err := ask(question{Checkpoint: &hash})
	if err != nil || aggregate.StateHash(state) != hash {
		return nil, errors.Join(err, errNothingNew)
	}
	return &store.Checkpoint{Hash: hash, State: state}, nil
}

// links verifies a neighbour's links onto the chain, and returns them.
func (ask asker) links(chain *aggregate.Chain) (links []store.Link, err error) {
	for {
		encoded, err := ask(question{Height: uint64(len(chain.Entries))})
		var page []store.Link
		if err := errors.Join(err, cbor.Unmarshal(encoded, &page)); err != nil {
			return nil, err
		}
		for _, link := range page {
			if err := chain.Verify(aggregate.Link(link)); err != nil {
				return nil, err
			}
		}
		if links = append(links, page...); len(encoded) < pageBytes/2 {
			return links, nil
		}
	}
}

// fetchLanding verifies the records that this site lacks, then fetches the
// newest state that they attest, and the offers of the round that starts from it.
func (s *site) fetchLanding(ctx context.Context, ask asker, from aggregate.Head) (change store.Change, err error) {
	first := from.Height
	if from.Blind {
		first-- // this site's link of that height lacks the scores
	}
	chain := s.newChain()
	if err := s.follow(ctx, chain, first, chain.Trust); err != nil {
		return change, err
	}
	links, err := ask.links(chain)
	if err != nil {
		return change, err
	}
	head, offers := chain.Landing()
	if head.Height <= first {
		return change, errNothingNew
	}
	if change.Checkpoint, err = ask.checkpoint(head.State); err != nil {
		return change, err
	}
	for _, id := range offers {
		offer, err := ask(question{Height: head.Height - 1, Message: &id})
		if err != nil || sha256.Sum256(offer) != id {
			return change, errors.Join(err, errNothingNew)
		}
		change.Messages = append(change.Messages, store.Message{Height: head.Height - 1, ID: id, Bytes: offer})
	}
	change.Step = &store.Step{
		Height: head.Height, Head: head.Encode(), Links: links[:head.Height-first],
		ClearResidual: true, KeepMessagesFrom: head.Height, Pinned: [][32]byte{head.State, head.BestState},
	}
	return change, nil
}
