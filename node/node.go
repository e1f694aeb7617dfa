// Package node is one site: the loop that joins its task, the round, its home and the network.
package node

import (
	"cmp"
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
	"consilium/node/internal/agenda"
	"consilium/node/internal/home"
	"consilium/node/internal/neighbours"
	"consilium/node/internal/query"
	"consilium/node/task"
)

// Node is a running site, in one study. One goroutine, in Run, owns its state.
type Node struct {
	// Reader answers an admin from what is stored. The node overrides the answers that only a running site knows.
	*query.Reader

	home       *home.Home
	site       *home.Site
	neighbours neighbours.Site
	newLearner learnerMaker
	reloading  sync.Mutex
	desk       *desk
	view       atomic.Pointer[view] // nil while the node starts
	asking     atomic.Pointer[neighbours.Asking]
	trainer    atomic.Pointer[external.Supervisor] // nil unless the site runs one
	device     atomic.Pointer[external.Device]     // in its place, for a built-in model
	trainerLog trainerLog
	lacks      [2]atomic.Bool    // as the work last found of each held-out set
	calls      chan func() error // run by the loop
	left       chan struct{}     // closed once the loop takes no more of them

	// Owned by the loop.
	options    Options
	live       live
	machine    *aggregate.Machine
	links      links
	stateSync  stateSync
	agendaSync agendaSync
	missed     *aggregate.Motion // the last motion, if it passed without this site's signature
	leaveAt    time.Time

	// The learner, which the loop lends to the work.
	learner    task.Learner
	work       background[result]
	tooLarge   error // for this machine's memory
	rollbacks  int   // that had passed when the learner was made
	scoredRuin bool
	hurried    bool         // its last training was cut short
	remembered *data.Source // the images that the home last noted as used

	// The site's data, and what its offers say of that.
	images          *data.Source
	reloaded        *data.Source // waits to replace images
	rebuild         background[rebuilt]
	retry           *aggregate.Work // waits for the rebuild
	rebuiltAt       uint64          // the height of the last rebuild
	weight          uint32
	validates       bool // it stands apart from the sums
	heldOut         aggregate.HeldOut
	opened          uint64 // drawn anew each time
	trainerStarts   int
	trainerFailures int             // those logged
	deviceSeen      external.Health // as last logged
}

var _ admin.Site = (*Node)(nil)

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
	at, stepped time.Time // when it was made, and when the height last moved
}

// Open starts listening, but takes no part in the rounds until Run. With nil
// images it reads those that the home's site.toml names. If the site lacks the
// charter's pretrained weights, it waits until a member has given them.
func Open(ctx context.Context, dir string, images *data.Source) (*Node, error) {
	h, err := home.ReadJoined(dir)
	if err != nil {
		return nil, err
	}
	return open(ctx, h, images, tasksLearner)
}

func open(ctx context.Context, h *home.Home, images *data.Source, newLearner learnerMaker) (*Node, error) {
	site, err := home.Open(ctx, h, false)
	if err != nil {
		return nil, err
	}
	n := newNode(site, newLearner, h.Settings.Listen)
	n.images, n.desk = images, &desk{node: n}
	h.DropUploads()
	if n.desk.stop, err = admin.Serve(n.desk.site, h.Settings.AdminAddress(), h.Path(home.EndpointFile)); err == nil {
		err = n.start(ctx)
	}
	if err != nil {
		return nil, errors.Join(err, n.Close())
	}
	return n, nil
}

func newNode(site *home.Site, newLearner learnerMaker, listen []string) *Node {
	return &Node{
		Reader: query.New(site), home: site.Home, site: site, neighbours: neighbours.Site{Site: site, Round: roundConfig},
		opened: secretSeed(), newLearner: newLearner, calls: make(chan func() error), left: make(chan struct{}), links: links{listen: listen},
		agendaSync: agendaSync{refused: map[aggregate.Key]map[agenda.Summary]bool{}, logged: map[aggregate.Hash]bool{}},
	}
}

func (n *Node) start(ctx context.Context) (err error) {
	if err := n.neighbours.AwaitPretrained(ctx, n.asking.Store); err != nil { // first, as the split follows the starting model's
		return err
	}
	if n.images == nil {
		if n.images, err = n.home.TrainingImages(ctx); err != nil {
			return err
		}
	}
	if err := n.startTrainer(ctx); err != nil {
		return err
	}
	if err := n.resume(); err != nil {
		return err
	}
	if err := n.relink(n.machine.Status(time.Now())); err != nil {
		return err
	}
	if n.tooLarge != nil {
		n.live.problem = fmt.Sprintf("This site will only relay and vote: %v.", n.tooLarge)
		n.live.abstains = n.live.problem
	}
	n.publish()
	return nil
}

// resume makes the round's machine from the store: at the start, after a
// motion has changed the rules, and after catching up.
func (n *Node) resume() error {
	head, rules, err := n.site.Position()
	if err != nil {
		return err
	}
	for _, m := range rules.Members {
		if m.SigningKey == n.home.Self.SigningKey && m.Name != n.home.Self.Name {
			return fmt.Errorf("the members know this site as %s; put that name back in %s", m.Name, n.home.Path(home.SiteFile))
		}
	}
	if err := n.makeLearner(head, rules); err != nil {
		return err
	}
	stored, err := n.site.Store.Load()
	if err != nil {
		return err
	}
	saved := aggregate.Saved{Head: head, Residual: n.site.Store.Residual, Pending: stored.Pending, Messages: stored.Messages, Incomplete: !stored.Complete}
	if saved.Incomplete {
		if err := n.site.NoteRestored(head); err != nil {
			return err
		}
	}
	if saved.Signed, err = n.site.Signed(head); err != nil {
		return err
	}
	if saved.State, err = n.site.Checkpoint(head.State); err != nil {
		return err
	}
	identity := n.home.Identity()
	identity.Weight, identity.Addresses = n.weight, n.home.Self.Addresses
	if n.machine, err = aggregate.New(roundConfig(n.site, rules), identity, saved, time.Now()); err != nil {
		return home.Damaged(err)
	}
	n.live.rules = rules
	return nil
}

func (n *Node) publish() *view {
	now := time.Now()
	v := &view{n.machine.Status(now), n.live, now, cmp.Or(n.stateSync.stepped, now)}
	n.view.Store(v)
	return v
}

// LostWrites reports whether the disk has dropped some of the store since the site last knew all that it had sent.
func (n *Node) LostWrites() (bool, error) { return n.site.Store.Lost() }

// Close ends the trainer, and releases the network, the images, the store and the home. Run must have returned.
func (n *Node) Close() (err error) {
	if n.desk.stop != nil {
		err = n.desk.stop()
	}
	return errors.Join(err, n.leaveStudy())
}

func (n *Node) leaveStudy() (err error) {
	close(n.left)
	if trainer := n.trainer.Load(); trainer != nil {
		trainer.Close()
	}
	if device := n.device.Load(); device != nil {
		device.Close()
	}
	if n.live.network != nil {
		err = errors.Join(err, n.live.network.Close())
	}
	for _, images := range []*data.Source{n.images, n.reloaded} {
		if images != nil {
			err = errors.Join(err, images.Close())
		}
	}
	return errors.Join(err, n.site.Close())
}
