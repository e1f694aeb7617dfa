package neighbours

import (
	"context"
	"crypto/ed25519"
	"crypto/sha256"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/fxamacker/cbor/v2"

	"consilium/aggregate"
	"consilium/gossip"
	"consilium/node/charter"
	"consilium/node/internal/home"
	"consilium/store"
)

const (
	pageBytes  = 1 << 20
	fetchLimit = 30 * time.Minute
	// linkPatience is how long a new network gets to reach the sites that it dials.
	linkPatience = 3 * time.Second
)

// question is what one site asks a neighbour of a study: a checkpoint, a message, a page of the pretrained
// weights with a hash, its entry of the agenda, a list of the agenda, or else a page of links from Height on.
type question struct {
	Height     uint64          `cbor:"1,keyasint"`
	Checkpoint *aggregate.Hash `cbor:"2,keyasint,omitempty"`
	Message    *aggregate.Hash `cbor:"3,keyasint,omitempty"`
	Weights    string          `cbor:"4,keyasint,omitempty"`
	Page       uint64          `cbor:"5,keyasint,omitempty"`
	Study      aggregate.Hash  `cbor:"6,keyasint"`
	Proposal   bool            `cbor:"7,keyasint,omitempty"`
	Circle     *aggregate.Hash `cbor:"8,keyasint,omitempty"`
}

// answer gives out only what every member of the study holds already, or nothing.
func (s Site) answer(from ed25519.PublicKey, encoded []byte) []byte {
	var q question
	switch asker := aggregate.Key(from); {
	case cbor.Unmarshal(encoded, &q) != nil:
	case q.Circle != nil:
		return s.list(asker, q)
	case q.Proposal:
		if e, proposed := s.Agenda().Entry(q.Study); proposed && home.HasKey(e.Charter.Keyring(), asker) {
			return e.Encode()
		}
	case q.Study == s.Federation:
		return s.answerOfRun(q)
	case s.begun(q.Study) != nil:
		return s.answerOfEnded(asker, q)
	case q.Weights != "":
		return s.weightsPage(asker, q)
	}
	return nil
}

// begun is nil for a study that has not begun at this site.
func (s Site) begun(study aggregate.Hash) *charter.Charter {
	if e, _ := s.Agenda().Entry(study); s.Agenda().HasBegun(study) {
		return e.Charter
	}
	if study == s.Home.Joined.Hash() {
		return s.Home.Joined
	}
	return nil
}

// answerOfEnded lets a member finish a study that the others have left. One that came later is told nothing of it.
func (s Site) answerOfEnded(asker aggregate.Key, q question) []byte {
	ended, err := s.Study(s.begun(q.Study))
	if err != nil {
		return nil
	}
	defer func() { _ = ended.Close() }() // only read
	if _, rules, err := ended.Position(); err != nil || !home.HasKey(rules.Keyring(), asker) {
		return nil
	}
	return Site{Site: ended}.answerOfRun(q)
}

func (s Site) answerOfRun(q question) (answer []byte) {
	switch {
	case q.Checkpoint != nil:
		answer, _ = s.Store.Checkpoint(*q.Checkpoint)
	case q.Weights != "":
		answer = s.Home.WeightsPage(s.Home.Founding, q.Weights, q.Page)
	case q.Message != nil:
		answer, _ = s.Store.Message(q.Height, *q.Message)
	default:
		var page []store.Link
		head, _, _ := s.Store.Head()
		for height, size := q.Height, 0; height < head && size < pageBytes; height++ {
			link, err := s.Store.Link(height)
			if err != nil {
				break
			}
			page, size = append(page, link), size+linkBytes(link)
		}
		answer, _ = cbor.Marshal(page)
	}
	return answer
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

func (ask asker) page(height uint64) (page []store.Link, err error) {
	encoded, err := ask(question{Height: height})
	if err == nil {
		err = cbor.Unmarshal(encoded, &page)
	}
	return page, err
}

// links verifies a neighbour's links onto the chain, and returns them.
func (ask asker) links(chain *aggregate.Chain) (links []store.Link, err error) {
	for {
		page, err := ask.page(chain.Height())
		if err != nil {
			return nil, err
		}
		size := 0
		for _, link := range page {
			if err := chain.Verify(aggregate.Link(link)); err != nil {
				return nil, err
			}
			size += linkBytes(link)
		}
		if links = append(links, page...); size < pageBytes {
			return links, nil
		}
	}
}

func linkBytes(link store.Link) int {
	return len(link.Record) + len(link.Certificate) + len(link.Scores) + 16
}

// fetchLanding verifies the records that this site lacks, then fetches the
// newest state that they attest, and the offers of the round that starts from it.
func (s Site) fetchLanding(ctx context.Context, ask asker, from aggregate.Status) (change store.Change, err error) {
	first := from.Head.Height
	if from.Head.Unapplied {
		first-- // this site's link of that height lacks the scores
	}
	// Reading this site's own chain takes long, and most fetches find nothing.
	if page, err := ask.page(first); len(page) == 0 {
		return change, errors.Join(err, errNothingNew)
	}
	chain := s.NewChain()
	if err := s.Follow(ctx, chain, first, chain.Trust); err != nil {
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
		ClearResidual: true, KeepMessagesFrom: head.Height, Pinned: home.Pins(from.Motions, head.State, head.BestState, head.GateState.State),
	}
	return change, nil
}

// askerOf is nil for a site that is not connected.
func (s Site) askerOf(ctx context.Context, network *gossip.Network, site aggregate.Key) asker {
	if !network.Connected(site[:]) {
		return nil
	}
	return newAsker(ctx, network, site, s.Federation, s.Round(s.Site, s.Home.Founding).MaxState()+2*pageBytes)
}

// newAsker takes answers of up to limit bytes, or a page of weights. All its questions share one time limit.
func newAsker(ctx context.Context, network *gossip.Network, site aggregate.Key, study aggregate.Hash, limit int) asker {
	deadline := time.Now().Add(fetchLimit)
	return func(q question) ([]byte, error) {
		ctx, cancel := context.WithDeadline(ctx, deadline)
		defer cancel()
		if q.Study = study; q.Weights != "" {
			limit = home.WeightsPageBytes
		}
		encoded, _ := cbor.Marshal(q) // a fixed type cannot fail
		return network.Fetch(ctx, site[:], encoded, limit)
	}
}

// Fetch asks the linked sites, in a random order, for a state beyond a status or else for a checkpoint.
// Either may be nil. If all fail, it returns no change.
func (s Site) Fetch(ctx context.Context, network *gossip.Network, sites []aggregate.Key, beyond *aggregate.Status, needs *aggregate.Hash) store.Change {
	for _, i := range rand.Perm(len(sites)) {
		ask := s.askerOf(ctx, network, sites[i])
		if ask != nil && beyond != nil {
			if change, err := s.fetchLanding(ctx, ask, *beyond); err == nil {
				return change
			}
		}
		if ask != nil && needs != nil {
			if checkpoint, err := ask.checkpoint(*needs); err == nil {
				return store.Change{Checkpoint: checkpoint}
			}
		}
	}
	return store.Change{}
}

// Discover catches up from sites that were admitted while this one was away, or before it lost its store.
func (s Site) Discover(ctx context.Context, outsiders []aggregate.Key, from aggregate.Status) store.Change {
	network, err := s.openEmpty(outsiders, nil)
	if err != nil {
		return store.Change{}
	}
	defer func() { _ = network.Close() }() // nothing waits to be sent
	select {
	case <-ctx.Done():
	case <-time.After(linkPatience):
	}
	return s.Fetch(ctx, network, outsiders, &from, nil)
}
