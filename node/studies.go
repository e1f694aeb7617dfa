package node

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"consilium/aggregate"
	"consilium/node/admin"
	"consilium/node/charter"
	"consilium/node/internal/agenda"
	"consilium/node/internal/home"
	"consilium/node/internal/neighbours"
	"consilium/node/internal/query"
)

// ErrNextStudy ends Run when another study has followed the node's. Next goes on to that.
var ErrNextStudy = errors.New("another study has begun")

const (
	newsPause = 500 * time.Millisecond
	// bestPatience is how long a site stays in a study that has ended, for the sake of its best checkpoint.
	bestPatience = time.Minute
	maxRefused   = 100
)

// agendaSync asks the neighbours in turn what they have heard of studies.
type agendaSync struct {
	ask       background[neighbours.News]
	turn      int
	notBefore time.Time
	ended     bool                                      // a neighbour has just said so of this study
	refused   map[aggregate.Key]map[agenda.Summary]bool // by neighbour, or a liar could hide what the others hold
	logged    map[aggregate.Hash]bool
}

func (s *agendaSync) consider(ctx context.Context, n *Node, v *view) {
	if s.ask.busy() || time.Now().Before(s.notBefore) {
		return
	}
	connected := slices.DeleteFunc(slices.Clone(n.links.admitted), func(key aggregate.Key) bool { return !v.network.Connected(key[:]) })
	if len(connected) == 0 {
		return
	}
	s.turn, s.notBefore = s.turn+1, time.Now().Add(newsPause)
	neighbour := connected[s.turn%len(connected)]
	skip := maps.Clone(s.refused[neighbour])
	s.ask.start(ctx, func(ctx context.Context) neighbours.News {
		return n.neighbours.AskNews(ctx, v.network, neighbour, v.rules.Keyring(), skip)
	})
}

func (n *Node) takeNews(news neighbours.News) error {
	s := &n.agendaSync
	s.ended = s.ended || news.Ended
	for summary, err := range news.Refused {
		n.live.earlier.Dropped = addCounts(n.live.earlier.Dropped, map[string]int64{"unsound proposal": 1})
		if s.refused[news.From] == nil {
			s.refused[news.From] = map[agenda.Summary]bool{}
		}
		if len(s.refused[news.From]) < maxRefused {
			s.refused[news.From][summary] = true
			n.note("%v.", err)
		}
	}
	for _, e := range n.site.Agenda().Awaiting(n.live.rules.Keyring(), n.home.Self.Name) {
		if !s.logged[e.Hash] {
			s.logged[e.Hash] = true
			n.note("%s proposes the study %s. 'consilium study show' describes it, and it waits for this site's answer.", e.Charter.Proposal.By, e.Name())
		}
	}
	return news.Err
}

// declineLapsed keeps the proposals among the old members from coming back to life, should those ever be the members again.
func (n *Node) declineLapsed(old []aggregate.Member) error {
	a := n.site.Agenda()
	for _, e := range a.Among(agenda.Circle(old)) {
		if !e.IsAmong(n.live.rules.Keyring()) && !a.HasBegun(e.Hash) && home.HasKey(old, n.home.Self.SigningKey) {
			if err := n.site.Decline(e); err != nil {
				return err
			}
		}
	}
	return nil
}

func beginning(e agenda.Entry) aggregate.Motion {
	return aggregate.Motion{Kind: aggregate.Begin, State: e.Hash, Setting: e.Name()}
}

func (n *Node) queue() []agenda.Entry { return n.site.Agenda().Queue(n.live.rules.Keyring()) }

// signNext signs for the first study of the queue once this one is done. The admins gave their word when they accepted.
func (n *Node) signNext(v *view) error {
	if member, _ := n.site.Membership(v.Head); !member || v.Head.Stage != aggregate.Done || v.Head.Ended() {
		return nil
	}
	queue := n.queue()
	if len(queue) == 0 || slices.ContainsFunc(v.Motions, func(p aggregate.Pending) bool {
		return p.Motion == beginning(queue[0]) && slices.Contains(p.Signers, n.home.Self.Name)
	}) {
		return nil
	}
	_, err := n.sign(beginning(queue[0]), nil, nil)
	return err
}

// draftBeginning is the motion that ends this study where it stands.
func (n *Node) draftBeginning(name string) (aggregate.Motion, error) {
	queue := n.queue()
	if i := slices.IndexFunc(queue, func(e agenda.Entry) bool { return charter.SameName(e.Name(), name) }); i >= 0 {
		return beginning(queue[i]), nil
	}
	return aggregate.Motion{}, fmt.Errorf("no study named %.80q is waiting with the acceptance of all members; see 'consilium study list'", name)
}

// successor is the study that has followed this one, once the site knows it as a member and has all that it wants of this one.
func (n *Node) successor() (agenda.Entry, bool) {
	head := n.view.Load().Head
	motion, ended := head.Successor()
	next, known := n.site.Agenda().Entry(motion.State)
	if !ended || !known || !home.HasKey(next.Charter.Keyring(), n.home.Self.SigningKey) {
		return next, false
	}
	stored, _ := n.site.Store.Checkpoints() // one that fails is not waited for long
	waited, lacksBest := time.Since(n.stateSync.stepped), head.BestRound > 0 && !slices.Contains(stored, head.BestState)
	return next, waited > relinkDelay && (!lacksBest || waited > bestPatience && !n.stateSync.fetch.busy())
}

// Next closes a node whose Run has returned ErrNextStudy, and opens the next study's on the same ports.
func (n *Node) Next(ctx context.Context) (*Node, error) {
	motion, _ := n.view.Load().Head.Successor()
	entry, _ := n.site.Agenda().Entry(motion.State)
	site, err := n.site.MoveOn(ctx, entry)
	if err != nil {
		return nil, errors.Join(err, n.Close())
	}
	next := newNode(site, n.newLearner, n.live.network.Addrs())
	next.desk = n.desk
	n.desk.mu.Lock()
	n.desk.node = next
	n.desk.mu.Unlock()
	err = n.leaveStudy()
	if n.home.DropCaches(); err == nil {
		err = next.start(ctx)
	}
	if err != nil {
		return nil, errors.Join(err, next.Close())
	}
	return next, nil
}

// Answer proposes, accepts or declines a study.
func (n *Node) Answer(ctx context.Context, answer admin.Answer) (admin.Answered, error) {
	return n.AnswerWith(ctx, answer, func(h *home.Home) error {
		v := n.view.Load()
		if v == nil {
			return errStarting
		}
		return n.neighbours.FetchProposedWeights(ctx, v.network, h)
	})
}

// A desk is the admin API, which outlasts the node of each study.
type desk struct {
	mu   sync.Mutex
	node *Node
	stop func() error
}

// site keeps a study's store open until it is released, even if the next study begins meanwhile.
func (d *desk) site(study string) (_ admin.Site, release func(), err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	h := d.node.home
	if study != "" && study != h.Founding.StudyName() {
		if h, err = home.ReadStudy(h.Dir, study); err != nil {
			return nil, nil, err
		}
	}
	site, err := d.node.site.Study(h.Founding)
	if err != nil {
		return nil, nil, err
	}
	if release = func() { _ = site.Close() }; site == d.node.site { // it was only read
		return d.node, release, nil
	}
	return query.New(site), release, nil
}
