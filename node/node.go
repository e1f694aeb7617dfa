// Package node is one site: the loop that joins the model, the round, the store
// and the network.
package node

import (
	"crypto/ecdh"
	"errors"
	"fmt"
	"math"
	"path/filepath"
	"slices"
	"time"

	"consilium/aggregate"
	"consilium/aggregate/topk"
	"consilium/gossip"
	"consilium/model"
	"consilium/node/charter"
	"consilium/store"
)

// Node is an open site.
type Node struct {
	name    string
	charter *charter.Charter
	learner learner
	store   *store.Store
	network *gossip.Network

	// Owned by Run while it runs.
	machine     *aggregate.Machine
	updateBytes int
	dropped     int
}

// Open starts listening, but takes no part in the rounds until Run.
func Open(dir string, data Data) (*Node, error) {
	h, err := readHome(dir)
	if err != nil {
		return nil, err
	}
	l, err := newBuiltIn(h.charter, h.site.Name, data)
	if err != nil {
		return nil, err
	}
	return open(dir, h, l)
}

func open(dir string, h home, l learner) (_ *Node, err error) {
	self := h.keys.member(h.site.Name)
	if !slices.ContainsFunc(h.charter.Members, func(m charter.Member) bool { return m.Name == self.Name && m.SigningKey == self.SigningKey }) {
		return nil, fmt.Errorf("the charter in %s does not name %s with this site's key; get a charter that does", dir, self.Name)
	}
	n := &Node{name: self.Name, charter: h.charter, learner: l}
	config, identity := n.roundConfig(), h.keys.identity()
	identity.Weight = uint32(min(int64(l.trainCount()), math.MaxUint32))
	initial, _ := aggregate.State{Weights: l.initial()}.Encode()

	// A contribution at density 1 is the size of a state, but for wider statistics and the scores.
	if n.store, err = store.Open(filepath.Join(dir, storeDir), config.Federation, 2*len(initial)+16*config.Counts); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			err = errors.Join(err, n.Close())
		}
	}()
	saved, err := n.store.Load()
	if err != nil {
		return nil, err
	}
	if saved.Checkpoint == nil {
		saved.Checkpoint = initial
	}
	n.machine, err = aggregate.New(config, identity, aggregate.Saved{
		Head: saved.Head, State: saved.Checkpoint, Residual: saved.Residual, Pending: saved.Pending, Messages: saved.Messages,
	}, time.Now())
	if err != nil {
		return nil, err
	}
	return n, n.listen(h, config, identity)
}

func (n *Node) roundConfig() aggregate.Config {
	c := n.charter
	config := aggregate.Config{
		Federation: c.Hash(), Rounds: c.Rounds, Seed: uint64(c.Seed),
		MinSites: c.Exchange.MinSites, Density: c.Exchange.Density,
		RoundTimeout: c.Exchange.RoundTimeout.Value, DropoutAfter: c.Exchange.DropoutAfter.Value,
		Counts: model.TallyLen(len(c.Classes)), Sums: len(new(evaluation).sums()),
		Merit: func(s aggregate.Scores) float64 { return fromLanes(s).tally.Metrics(c.Classes).MacroF1 },
	}
	for _, m := range c.Members {
		sealing, _ := ecdh.X25519().NewPublicKey(m.SealingKey[:]) // fails on length alone
		config.Members = append(config.Members, aggregate.Member{Signing: m.SigningKey[:], Sealing: sealing})
	}
	for _, t := range n.learner.tensors() {
		config.Tensors = append(config.Tensors, topk.Tensor{Len: t.Len, Statistic: t.Statistic})
	}
	return config
}

func (n *Node) listen(h home, round aggregate.Config, identity aggregate.Identity) (err error) {
	config := gossip.Config{
		Key: identity.Signing, Federation: round.Federation, Listen: h.site.Listen,
		MaxMessage: n.machine.MaxMessage(), Archive: n.store,
	}
	for _, m := range round.Members {
		config.Members = append(config.Members, m.Signing)
	}
	if n.network, err = gossip.Open(config); err != nil {
		return err
	}
	n.network.Want(n.machine.Window())
	for _, m := range n.charter.Members {
		if m.Name != n.name && len(m.Addresses) > 0 {
			if err := n.Dial(m.Name, m.Addresses); err != nil {
				return err
			}
		}
	}
	return nil
}

// Addresses returns the multiaddrs that the node listens on.
func (n *Node) Addresses() []string { return n.network.Addrs() }

// Dial keeps the named member connected from now on, at these multiaddrs.
func (n *Node) Dial(name string, addresses []string) error {
	i := slices.IndexFunc(n.charter.Members, func(m charter.Member) bool { return m.Name == name })
	if i < 0 {
		return fmt.Errorf("the charter names no member %q", name)
	}
	return n.network.Dial(n.charter.Members[i].SigningKey[:], addresses)
}

// Neighbours is the number of members that the node can reach directly.
func (n *Node) Neighbours() int { return n.network.Neighbours() }

// Close releases the network and the store. Run must have returned.
func (n *Node) Close() error {
	var err error
	if n.network != nil {
		err = n.network.Close()
	}
	return errors.Join(err, n.store.Close())
}
