package node

import (
	"context"
	"slices"
	"time"

	"consilium/aggregate"
	"consilium/store"
)

const (
	// farBehind is the lag, in heights, past which fetching a state beats replaying rounds.
	farBehind = 6
	// stalledAfter is how long a site that lags gives repair before it fetches a state.
	stalledAfter   = 3 * time.Second
	fetchPause     = time.Second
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
	movedOn := n.agendaSync.ended && !v.Head.Ended() // its members send nothing more in this study
	n.agendaSync.ended, behind = false, behind || movedOn
	if !movedOn && stalled && v.Phase == "no quorum" && time.Since(s.discovered) > discoveryPause {
		s.discovered = time.Now()
		outsiders := slices.DeleteFunc(n.neighbours.Outsiders(v.Head), func(key aggregate.Key) bool { return slices.Contains(n.links.admitted, key) })
		if len(outsiders) > 0 {
			s.fetch.start(ctx, func(ctx context.Context) store.Change { return n.neighbours.Discover(ctx, outsiders, v.Status) })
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
	var beyond *aggregate.Status
	if behind {
		beyond = &v.Status
	}
	if behind || needs != nil {
		awake := n.links.admitted
		if !movedOn && !v.Head.Ended() {
			awake = v.awake(awake)
		}
		s.fetch.start(ctx, func(ctx context.Context) store.Change {
			return n.neighbours.Fetch(ctx, v.network, awake, beyond, needs)
		})
	}
	return nil
}

// awake leaves out the sites that have fallen silent, whose links may yet look open.
func (v *view) awake(keys []aggregate.Key) []aggregate.Key {
	return slices.DeleteFunc(slices.Clone(keys), func(key aggregate.Key) bool {
		return slices.ContainsFunc(v.Peers, func(p aggregate.Peer) bool { return p.Signing == key && p.Silent && p.Heard })
	})
}
