package neighbours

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
)

// damagedPause keeps a neighbour's bad copy of a large file from filling the link.
const damagedPause = 10 * time.Minute

// Asking is what a node shows of itself while it waits for the pretrained weights.
type Asking struct {
	Network *gossip.Network
	Problem string
}

// AwaitPretrained asks for the weights until the site has them, unless it has begun. It shows nil when it ends.
func (s Site) AwaitPretrained(ctx context.Context, show func(*Asking)) (err error) {
	head, rules, err := s.Position()
	if err != nil || home.Begun(head) {
		return err
	}
	sites := s.Outsiders(head)
	for _, m := range rules.Members {
		sites = append(sites, m.SigningKey)
	}
	network, err := s.openEmpty(sites, s.Home.Settings.Listen)
	if err != nil {
		return err
	}
	show(&Asking{Network: network})
	defer func() { show(nil); err = errors.Join(err, network.Close()) }()
	notBefore := map[aggregate.Key]time.Time{}
	for _, hash := range s.Home.MissingWeights() {
		for turn, kept := 0, false; !kept; turn++ {
			select {
			case <-ctx.Done():
				return ctx.Err()
			case <-time.After(time.Second / time.Duration(len(sites))):
			}
			key := sites[turn%len(sites)]
			ask := s.askerOf(ctx, network, key)
			if ask == nil || time.Now().Before(notBefore[key]) {
				continue
			}
			err := s.Home.FetchWeights(hash, func(page uint64) ([]byte, error) { return ask(question{Weights: hash, Page: page}) })
			switch kept = err == nil; {
			case diskFailed(err):
				return fmt.Errorf("keeping the pretrained weights: %w; check that the disk has room", err)
			case errors.Is(err, home.ErrOtherWeights):
				notBefore[key] = time.Now().Add(damagedPause)
				show(&Asking{network, fmt.Sprintf("%s sent a damaged copy of the weights; its admin should run 'consilium doctor'.", s.nameOf(key))})
			}
		}
	}
	return s.Begin(false)
}

func (s Site) nameOf(key aggregate.Key) string {
	known := slices.Concat(s.Home.Founding.Members, s.Contacts.All())
	if i := slices.IndexFunc(known, func(m charter.Member) bool { return m.SigningKey == key }); i >= 0 {
		return known[i].Name
	}
	return "A member"
}

func diskFailed(err error) bool {
	return errors.As(err, new(*os.PathError)) || errors.As(err, new(*os.LinkError))
}
