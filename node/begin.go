package node

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"consilium/aggregate"
	"consilium/gossip"
	"consilium/node/charter"
	"consilium/store"
)

// damagedPause keeps a neighbour's bad copy of a large file from filling the link.
const damagedPause = 10 * time.Minute

// begin stores the first state. A site that lacks the weights for it has a head that names none.
func (s *site) begin(joining bool) error {
	_, encoded, err := s.store.Head()
	if err != nil {
		return err
	}
	// A head that cannot be decoded is reported by whoever needs it.
	if head, err := aggregate.DecodeHead(encoded); encoded != nil && (err != nil || begun(head)) {
		return nil //nolint:nilerr // as above
	}
	change := store.Change{Step: &store.Step{Head: aggregate.NewHead(s.federation, aggregate.Hash{}).Encode(), Complete: joining}}
	if len(s.missingWeights()) == 0 {
		initial, err := s.startingModel()
		if err != nil {
			return err
		}
		state, hash := aggregate.State{Weights: initial.State()}.Encode()
		change.Checkpoint, change.Step.Head = &store.Checkpoint{Hash: hash, State: state}, aggregate.NewHead(s.federation, hash).Encode()
	}
	return s.store.Commit(change)
}

func begun(head aggregate.Head) bool { return head.State != aggregate.Hash{} }

// asking is what a node shows of itself while it waits for the pretrained weights.
type asking struct {
	network *gossip.Network
	problem string
}

// awaitPretrained asks for the weights until the site has them, unless it has begun.
// It asks sites that may be no members, so its network gives out nothing.
func (n *Node) awaitPretrained(ctx context.Context) (err error) {
	head, rules, err := n.position()
	if err != nil || begun(head) {
		return err
	}
	sites := n.outsiders(head)
	for _, m := range rules.Members {
		sites = append(sites, m.SigningKey)
	}
	config := n.networkConfig(n.withSelf(sites))
	config.Listen, config.Archive = n.settings.Listen, emptyArchive{}
	network, err := gossip.Open(config)
	if err != nil {
		return err
	}
	n.asking.Store(&asking{network: network})
	defer func() { n.asking.Store(nil); err = errors.Join(err, network.Close()) }()
	for _, key := range sites {
		_ = network.Dial(key[:], n.addresses(key)) // a contact with a bad address stays unlinked
	}
	notBefore := map[aggregate.Key]time.Time{}
	for _, hash := range n.missingWeights() {
		for turn, kept := 0, false; !kept; turn++ {
			select {
			case <-ctx.Done():
				return ctx.Err()
			case <-time.After(errandPause / time.Duration(len(sites))):
			}
			key := sites[turn%len(sites)]
			if time.Now().Before(notBefore[key]) {
				continue
			}
			n.askAround(ctx, network, []aggregate.Key{key}, func(ask asker) (store.Change, error) {
				err = n.fetchWeights(ask, hash)
				kept = err == nil
				return store.Change{}, err
			})
			if errors.As(err, new(*os.PathError)) || errors.As(err, new(*os.LinkError)) {
				return fmt.Errorf("keeping the pretrained weights: %w; check that the disk has room", err)
			}
			if errors.Is(err, errOtherWeights) {
				notBefore[key] = time.Now().Add(damagedPause)
				n.asking.Store(&asking{network, fmt.Sprintf("%s sent a damaged copy of the weights; its admin should run 'consilium doctor'.", n.nameOf(key))})
			}
			err = nil
		}
	}
	return n.begin(false)
}

func (s *site) nameOf(key aggregate.Key) string {
	known := slices.Concat(s.founding.Members, s.contacts.all())
	return known[slices.IndexFunc(known, func(m charter.Member) bool { return m.SigningKey == key })].Name
}
