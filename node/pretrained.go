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
	"consilium/node/internal/home"
	"consilium/store"
)

// damagedPause keeps a neighbour's bad copy of a large file from filling the link.
const damagedPause = 10 * time.Minute

// asking is what a node shows of itself while it waits for the pretrained weights.
type asking struct {
	network *gossip.Network
	problem string
}

// awaitPretrained asks for the weights until the site has them, unless it has begun.
// It asks sites that may be no members, so its network gives out nothing.
func (n *Node) awaitPretrained(ctx context.Context) (err error) {
	head, rules, err := n.site.Position()
	if err != nil || home.Begun(head) {
		return err
	}
	sites := outsiders(n.site, head)
	for _, m := range rules.Members {
		sites = append(sites, m.SigningKey)
	}
	config := networkConfig(n.site, withSelf(n.site, sites))
	config.Listen, config.Archive = n.home.Settings.Listen, emptyArchive{}
	network, err := gossip.Open(config)
	if err != nil {
		return err
	}
	n.asking.Store(&asking{network: network})
	defer func() { n.asking.Store(nil); err = errors.Join(err, network.Close()) }()
	for _, key := range sites {
		_ = network.Dial(key[:], n.site.Addresses(key)) // a contact with a bad address stays unlinked
	}
	notBefore := map[aggregate.Key]time.Time{}
	for _, hash := range n.home.MissingWeights() {
		for turn, kept := 0, false; !kept; turn++ {
			select {
			case <-ctx.Done():
				return ctx.Err()
			case <-time.After(fetchPause / time.Duration(len(sites))):
			}
			key := sites[turn%len(sites)]
			if time.Now().Before(notBefore[key]) {
				continue
			}
			n.askAround(ctx, network, []aggregate.Key{key}, func(ask asker) (store.Change, error) {
				err = n.home.FetchWeights(hash, func(page uint64) ([]byte, error) { return ask(question{Weights: hash, Page: page}) })
				kept = err == nil
				return store.Change{}, err
			})
			if errors.As(err, new(*os.PathError)) || errors.As(err, new(*os.LinkError)) {
				return fmt.Errorf("keeping the pretrained weights: %w; check that the disk has room", err)
			}
			if errors.Is(err, home.ErrOtherWeights) {
				notBefore[key] = time.Now().Add(damagedPause)
				n.asking.Store(&asking{network, fmt.Sprintf("%s sent a damaged copy of the weights; its admin should run 'consilium doctor'.", n.nameOf(key))})
			}
			err = nil
		}
	}
	return n.site.Begin(false)
}

func (n *Node) nameOf(key aggregate.Key) string {
	known := slices.Concat(n.home.Founding.Members, n.site.Contacts.All())
	return known[slices.IndexFunc(known, func(m charter.Member) bool { return m.SigningKey == key })].Name
}
