// Package node is one site: its home folder, and the loop that joins the model,
// the round, the store and the network.
package node

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"consilium/aggregate"
	"consilium/gossip"
	"consilium/model/data"
	"consilium/model/external"
	"consilium/node/admin"
	"consilium/node/charter"
	"consilium/node/task"
)

// Node is a running site. It is an admin.Site too.
type Node struct {
	*site
	newLearner learnerMaker
	reloading  sync.Mutex
	stopAdmin  func() error
	view       atomic.Pointer[view] // nil while the node starts
	asking     atomic.Pointer[asking]
	trainer    atomic.Pointer[external.Trainer] // nil unless the site runs one
	trainerLog trainerLog
	calls      chan func() error // run by the loop

	// Owned by the loop.
	live
	machine       *aggregate.Machine
	learner       task.Learner
	tooLarge      error  // for this machine's memory
	weight        uint32 // what its offers say of its size
	heldOut       aggregate.HeldOut
	opened        uint64 // drawn anew each time
	trainerStarts int
	lacks         [2]atomic.Bool // as the work last found of each held-out set
	images        *data.Source
	reloaded      *data.Source // waits to replace images
	links         links
	rollbacks     int               // that had passed when the learner was made
	missed        *aggregate.Motion // the last motion, if it passed without this site's signature
}

// live is the part of a running node's state that it shows to others.
type live struct {
	rules       *charter.Charter
	network     *gossip.Network
	earlier     gossip.Traffic // of networks since closed, and the round's own drops
	updateBytes int
	problem     string
	abstains    string   // why the site's latest work failed, if it did
	lapsed      []string // the motions that it had signed when another passed
}

// view is a copy of the loop's state, which any goroutine may read.
type view struct {
	aggregate.Status
	live
}

// Open starts listening, but takes no part in the rounds until Run. With nil
// images it reads those that the home's site.toml names. If the site lacks the
// charter's pretrained weights, it waits until a member has given them.
func Open(ctx context.Context, dir string, images *data.Source) (*Node, error) {
	h, err := readJoinedHome(dir)
	if err != nil {
		return nil, err
	}
	return open(ctx, h, images, tasksLearner)
}

func open(ctx context.Context, h *home, images *data.Source, newLearner learnerMaker) (_ *Node, err error) {
	n := &Node{images: images, opened: secretSeed(), newLearner: newLearner, calls: make(chan func() error), links: links{listen: h.settings.Listen}}
	if n.site, err = openSite(ctx, h, false); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			err = errors.Join(err, n.Close())
		}
	}()
	h.dropUploads()
	if n.stopAdmin, err = admin.Serve(n, h.settings.adminAddress(), h.path(doorFile)); err != nil {
		return nil, err
	}
	if images == nil {
		if n.images, err = h.trainingImages(ctx); err != nil {
			return nil, err
		}
	}
	if err := n.awaitPretrained(ctx); err != nil {
		return nil, err
	}
	if err := n.startTrainer(ctx); err != nil {
		return nil, err
	}
	if err := n.resume(); err != nil {
		return nil, err
	}
	if err := n.relink(n.machine.Status(time.Now())); err != nil {
		return nil, err
	}
	if n.tooLarge != nil {
		n.problem = fmt.Sprintf("This site will only relay and vote: %v.", n.tooLarge)
		n.abstains = n.problem
	}
	n.publish()
	return n, nil
}

// resume makes the round's machine from the store: at the start, after a
// motion has changed the rules, and after catching up.
func (n *Node) resume() error {
	head, rules, err := n.position()
	if err != nil {
		return err
	}
	for _, m := range rules.Members {
		if m.SigningKey == n.self.SigningKey && m.Name != n.self.Name {
			return fmt.Errorf("the members know this site as %s; put that name back in %s", m.Name, n.path(siteFile))
		}
	}
	if err := n.makeLearner(head, rules); err != nil {
		return err
	}
	stored, err := n.store.Load()
	if err != nil {
		return err
	}
	saved := aggregate.Saved{Head: head, Residual: stored.Residual, Pending: stored.Pending, Messages: stored.Messages, Incomplete: !stored.Complete}
	if saved.Incomplete {
		if err := n.noteRestored(); err != nil {
			return err
		}
	}
	signed, err := n.store.Signed()
	if err != nil {
		return err
	}
	if saved.Signed, err = decodeSigned(signed, head); err != nil {
		return err
	}
	if saved.State, err = n.checkpoint(head.State); err != nil {
		return err
	}
	identity := n.keys.identity()
	identity.Weight, identity.Addresses = n.weight, n.self.Addresses
	if n.machine, err = aggregate.New(n.roundConfig(rules), identity, saved, time.Now()); err != nil {
		return damaged(err)
	}
	n.rules = rules
	return nil
}

func (n *Node) publish() *view {
	v := &view{n.machine.Status(time.Now()), n.live}
	n.view.Store(v)
	return v
}

// Close ends the trainer, and releases the network, the images, the store and the home. Run must have returned.
func (n *Node) Close() (err error) {
	if n.stopAdmin != nil {
		err = n.stopAdmin()
	}
	if trainer := n.trainer.Load(); trainer != nil {
		trainer.Close()
	}
	if n.network != nil {
		err = errors.Join(err, n.network.Close())
	}
	for _, images := range []*data.Source{n.images, n.reloaded} {
		if images != nil {
			err = errors.Join(err, images.Close())
		}
	}
	return errors.Join(err, n.site.Close())
}
