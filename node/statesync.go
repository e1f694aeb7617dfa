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
	stalledAfter   = 3 * time.Second
	fetchPause     = time.Second
	fetchLimit     = 30 * time.Minute
	discoveryPause = 15 * time.Second
)

// stateSync fetches, beside the loop and one at a time, what repair cannot bring.
type stateSync struct {
	fetch      background[store.Change]
	notBefore  time.Time
	discovered time.Time
	stepped    time.Time // when the height last moved
}

// consider starts a fetch if the site is far behind or lacks a checkpoint.
func (s *stateSync) consider(ctx context.Context, n *Node, v *view, needs *aggregate.Hash) error {
	if s.fetch.busy() || time.Now().Before(s.notBefore) {
		return nil
	}
	s.notBefore = time.Now().Add(fetchPause)
	var lead uint64
	for _, p := range v.Peers {
		if !p.Silent && p.Height > v.Head.Height {
			lead = max(lead, p.Height-v.Head.Height)
		}
	}
	member, _ := n.site.Membership(v.Head)
	stalled := time.Since(s.stepped) > stalledAfter
	// A newcomer may hear from no one that it knows as a member, and so of no lead.
	behind := lead > farBehind || stalled && (lead > 1 || v.Head.Unapplied || !member)
	if stalled && v.Phase == "no quorum" && time.Since(s.discovered) > discoveryPause {
		s.discovered = time.Now()
		outsiders := slices.DeleteFunc(outsiders(n.site, v.Head), func(key aggregate.Key) bool { return slices.Contains(n.links.admitted, key) })
		if len(outsiders) > 0 {
			s.fetch.start(ctx, func(ctx context.Context) store.Change { return n.discover(ctx, v, outsiders) })
			return nil
		}
	}
	if needs == nil && v.Head.BestRound > 0 {
		stored, err := n.site.Store.Checkpoints()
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
	s.fetch.start(ctx, func(ctx context.Context) store.Change {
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
func (n *Node) askAround(ctx context.Context, network *gossip.Network, sites []aggregate.Key, try func(asker) (store.Change, error)) store.Change {
	limit := roundConfig(n.site, n.home.Founding).MaxState() + 2*pageBytes
	for _, i := range rand.Perm(len(sites)) {
		if linked, _ := network.Link(sites[i][:]); !linked {
			continue
		}
		ctx, cancel := context.WithTimeout(ctx, fetchLimit)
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

// discover catches up from sites that were admitted while this one was away, or
// before it lost its store. Until the records show them to be members they are
// owed nothing, so it asks over a network of its own that holds nothing.
func (n *Node) discover(ctx context.Context, v *view, outsiders []aggregate.Key) store.Change {
	config := networkConfig(n.site, withSelf(n.site, outsiders))
	config.Archive = emptyArchive{}
	network, err := gossip.Open(config)
	if err != nil {
		return store.Change{}
	}
	defer func() { _ = network.Close() }() // nothing waits to be sent
	for _, key := range outsiders {
		_ = network.Dial(key[:], n.site.Addresses(key)) // a contact with a bad address stays unlinked
	}
	select {
	case <-ctx.Done():
	case <-time.After(stalledAfter):
	}
	return n.askAround(ctx, network, outsiders, func(ask asker) (store.Change, error) { return n.fetchLanding(ctx, ask, v.Status) })
}

type emptyArchive struct{}

func (emptyArchive) MessageIDs(uint64) ([]gossip.ID, error) { return nil, nil }

func (emptyArchive) Message(uint64, gossip.ID) ([]byte, error) { return nil, nil }
