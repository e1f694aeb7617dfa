package neighbours

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/fxamacker/cbor/v2"

	"consilium/aggregate"
	"consilium/gossip"
	"consilium/node/internal/agenda"
	"consilium/node/internal/home"
)

const (
	// newsPatience keeps one slow neighbour from holding up the turns of the others.
	newsPatience = 5 * time.Second
	maxListing   = 1 << 20
)

// A listing is what a site has heard of the studies among some members.
type listing struct {
	Studies []agenda.Summary `cbor:"1,keyasint"`
	Ended   bool             `cbor:"2,keyasint"` // the asker's study has, at this site
}

func (s Site) list(asker aggregate.Key, q question) []byte {
	var l listing
	for _, e := range s.Agenda().Among(*q.Circle) {
		if home.HasKey(e.Charter.Keyring(), asker) {
			l.Studies = append(l.Studies, e.Summary())
		}
	}
	if s.begun(q.Study) != nil {
		head, err := s.Head()
		l.Ended = q.Study != s.Federation || err == nil && head.Ended()
	}
	encoded, _ := cbor.Marshal(l) // a fixed type cannot fail
	return encoded
}

// weightsPage gives a member the weights of a study that this site stands behind. Naming a hash is not enough.
func (s Site) weightsPage(asker aggregate.Key, q question) []byte {
	e, proposed := s.Agenda().Entry(q.Study)
	if self := s.Home.Self.SigningKey; !proposed || !home.HasKey(e.Charter.Keyring(), asker) || !e.Has(self, true) || e.Has(self, false) {
		return nil
	}
	return s.Home.WeightsPage(e.Charter, q.Weights, q.Page)
}

// News is what one neighbour had to tell.
type News struct {
	From    aggregate.Key
	Ended   bool                     // it has moved on from this site's study
	Refused map[agenda.Summary]error // its entries that are unsound
	Err     error                    // of this site's own
}

// AskNews takes in what a neighbour has heard of the studies among today's members, but for the entries that skip names.
func (s Site) AskNews(ctx context.Context, network *gossip.Network, neighbour aggregate.Key, members []aggregate.Member, skip map[agenda.Summary]bool) (news News) {
	ctx, cancel := context.WithTimeout(ctx, newsPatience)
	defer cancel()
	var l listing
	if encoded, err := newAsker(ctx, network, neighbour, s.Federation, maxListing)(question{Circle: new(agenda.Circle(members))}); err != nil || cbor.Unmarshal(encoded, &l) != nil {
		return news
	}
	news.From, news.Ended, news.Refused = neighbour, l.Ended, map[agenda.Summary]error{}
	for _, theirs := range l.Studies {
		if own, held := s.Agenda().Entry(theirs.Study); held && own.Summary() == theirs || skip[theirs] {
			continue
		}
		encoded, err := newAsker(ctx, network, neighbour, theirs.Study, agenda.MaxEntry)(question{Proposal: true})
		if err != nil {
			return news
		}
		if err := s.Hear(encoded, members); errors.Is(err, home.ErrAgenda) {
			return News{Err: err}
		} else if err != nil {
			news.Refused[theirs] = fmt.Errorf("%s passed on a proposal that this site refuses: %.300s", s.nameOf(neighbour), err.Error())
			return news // one a turn, so that a liar's list costs little
		}
	}
	return news
}

// FetchProposedWeights gets those that a study starts from, of any member that is connected.
func (s Site) FetchProposedWeights(ctx context.Context, network *gossip.Network, h *home.Home) (err error) {
	for _, hash := range h.MissingWeights() {
		for _, m := range h.Founding.Members {
			ask := newAsker(ctx, network, m.SigningKey, h.Founding.Hash(), 0)
			if err = h.FetchWeights(hash, func(page uint64) ([]byte, error) { return ask(question{Weights: hash, Page: page}) }); err == nil {
				break
			}
			if diskFailed(err) {
				return fmt.Errorf("keeping the study's weights: %w; check that the disk has room", err)
			}
		}
		if err != nil {
			return fmt.Errorf("no member that this site is connected to gives the study's weights; accept again when 'consilium peers' shows a direct link to %s, or to one that has accepted",
				h.Founding.Proposal.By)
		}
	}
	return nil
}
