package node

import (
	"context"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/fxamacker/cbor/v2"

	"consilium/aggregate"
	"consilium/gossip"
	"consilium/store"
)

const (
	// farBehind is the lag, in heights, past which fetching a state beats replaying rounds.
	farBehind = 6
	// stalledAfter is how long a site that lags gives repair before it fetches a state.
	stalledAfter = 3 * time.Second
	errandPause  = time.Second
	errandLimit  = 30 * time.Minute
	scoutPause   = 15 * time.Second
)

// errands fetches, beside the loop and one at a time, what repair cannot bring.
type errands struct {
	background[store.Change]
	notBefore time.Time
	scouted   time.Time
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
	stalled := time.Since(e.stepped) > stalledAfter
	// A newcomer may hear from no one that it knows as a member, and so of no lead.
	behind := lead > farBehind || stalled && (lead > 1 || v.Head.Unapplied || !member)
	if stalled && v.Phase == "no quorum" && time.Since(e.scouted) > scoutPause {
		e.scouted = time.Now()
		outsiders := slices.DeleteFunc(n.outsiders(v.Head), func(key aggregate.Key) bool { return slices.Contains(n.links.admitted, key) })
		if len(outsiders) > 0 {
			e.start(ctx, func(ctx context.Context) store.Change { return n.scout(ctx, v, outsiders) })
			return nil
		}
	}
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
	neighbours := v.awake(n.links.admitted)
	e.start(ctx, func(ctx context.Context) store.Change {
		return n.askAround(ctx, v.network, neighbours, func(ask asker) (change store.Change, err error) {
			err = errNothingNew
			if behind {
				change, err = n.fetchLanding(ctx, ask, v.Status)
			}
			if err != nil && needs != nil {
				change = store.Change{}
				change.Checkpoint, err = ask.checkpoint(*needs)
			}
			return change, err
		})
	})
	return nil
}

// awake leaves out the sites that have fallen silent, whose links may yet look open.
func (v *view) awake(keys []aggregate.Key) []aggregate.Key {
	return slices.DeleteFunc(slices.Clone(keys), func(key aggregate.Key) bool {
		return slices.ContainsFunc(v.Peers, func(p aggregate.Peer) bool { return p.Signing == key && p.Silent && p.Heard })
	})
}

// askAround tries the linked sites in a random order. If all fail, it returns no change.
func (s *site) askAround(ctx context.Context, network *gossip.Network, sites []aggregate.Key, try func(asker) (store.Change, error)) store.Change {
	limit := s.roundConfig(s.founding).MaxState() + 2*pageBytes
	for _, i := range rand.Perm(len(sites)) {
		if linked, _ := network.Link(sites[i][:]); !linked {
			continue
		}
		ctx, cancel := context.WithTimeout(ctx, errandLimit)
		change, err := try(func(q question) ([]byte, error) {
			encoded, _ := cbor.Marshal(q) // a fixed type cannot fail
			return network.Fetch(ctx, sites[i][:], encoded, limit)
		})
		if cancel(); err == nil {
			return change
		}
	}
	return store.Change{}
}

// scout catches up from sites that were admitted while this one was away, or
// before it lost its store. Until the records show them to be members they are
// owed nothing, so it asks over a network of its own that holds nothing.
func (s *site) scout(ctx context.Context, v *view, outsiders []aggregate.Key) store.Change {
	config := s.networkConfig(s.withSelf(outsiders))
	config.Archive = emptyArchive{}
	network, err := gossip.Open(config)
	if err != nil {
		return store.Change{}
	}
	defer func() { _ = network.Close() }() // nothing waits to be sent
	for _, key := range outsiders {
		_ = network.Dial(key[:], s.addresses(key)) // a contact with a bad address stays unlinked
	}
	select {
	case <-ctx.Done():
	case <-time.After(stalledAfter):
	}
	return s.askAround(ctx, network, outsiders, func(ask asker) (store.Change, error) { return s.fetchLanding(ctx, ask, v.Status) })
}

type emptyArchive struct{}

func (emptyArchive) MessageIDs(uint64) ([]gossip.ID, error)    { return nil, nil }
func (emptyArchive) Message(uint64, gossip.ID) ([]byte, error) { return nil, nil }
