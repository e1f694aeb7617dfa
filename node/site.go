package node

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/gofrs/flock"

	"consilium/aggregate"
	"consilium/aggregate/codec"
	"consilium/model"
	"consilium/node/charter"
	"consilium/node/task/score"
	"consilium/node/task/tasks"
	"consilium/store"
)

// site is a home with its store open. It answers an admin from what is stored;
// a Node adds what only a running site knows.
type site struct {
	*home
	federation aggregate.Hash
	lock       *flock.Flock
	store      *store.Store
	contacts   *contacts
	tensors    []codec.Tensor

	chainMu sync.Mutex
	chain   *aggregate.Chain // read so far
}

// openSite makes the store if there is none. Unless the site is just joining,
// that means its store was lost, and with it votes that it may have sent.
func openSite(ctx context.Context, h *home, joining bool) (*site, error) {
	return openSiteBy(ctx, h, joining, store.Open)
}

func openSiteBy(ctx context.Context, h *home, joining bool, openStore func(string, [32]byte) (*store.Store, error)) (_ *site, err error) {
	s := &site{home: h, federation: h.founding.Hash()}
	tensors, err := tasks.For(h.founding).Tensors()
	if err != nil {
		return nil, err
	}
	s.setTensors(tensors)
	if s.lock, err = lockHome(ctx, h.dir); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			err = errors.Join(err, s.Close())
		}
	}()
	if s.contacts, err = readContacts(h.path(contactsFile)); err != nil {
		return nil, err
	}
	if s.store, err = openStore(h.path(storeDir), s.federation); err != nil {
		return nil, err
	}
	return s, s.begin(joining)
}

func (s *site) setTensors(tensors []model.Tensor) {
	s.tensors = nil
	for _, t := range tensors {
		s.tensors = append(s.tensors, codec.Tensor{Len: t.Len, Statistic: t.Statistic, Frozen: t.Frozen, Shape: t.Shape})
	}
}

// Close releases the store and the home.
func (s *site) Close() (err error) {
	if s.store != nil {
		err = s.store.Close()
	}
	return errors.Join(err, s.lock.Close())
}

func (s *site) roundConfig(rules *charter.Charter) aggregate.Config {
	schema := schemaOf(rules)
	config := aggregate.Config{
		Federation: s.federation, Members: rules.Keyring(), Rounds: rules.Rounds, Seed: uint64(rules.Seed), Codec: rules.Exchange.Codec,
		MinSites: rules.Exchange.MinSites, Density: rules.Exchange.Density, Tensors: s.tensors, Sliced: rules.Exchange.Summing == charter.InSlices,
		RoundTimeout: rules.Exchange.RoundTimeout.Value, DropoutAfter: rules.Exchange.DropoutAfter.Value,
		Objective:  func(s aggregate.Scores) float64 { return schema.Objective.Estimate(score.FromLanes(s)).Value },
		Cases:      func(s aggregate.Scores) int64 { return schema.Cases(score.FromLanes(s)) },
		Consistent: func(s aggregate.Scores, sites int) bool { return schema.Consistent(score.FromLanes(s), sites) },
		Trust:      trustRules(rules), Plateau: rules.Train.Schedule == "plateau", Participation: rules.Exchange.Participation, Patience: rules.Train.Patience, Drift: rules.Strategy.Name == "scaffold",
	}
	config.Counts, config.Sums = schema.Lanes()
	if rules.Strategy.Name == "fedavgm" {
		config.Momentum = rules.Strategy.Momentum
	}
	if rules.Private() { // noise would choose the best model, so the newest is
		config.Seats, config.Objective = s.budget().Rounds, func(aggregate.Scores) float64 { return 0 }
	}
	return config
}

// position returns the stored head, and the charter as its motions have amended it.
func (s *site) position() (head aggregate.Head, rules *charter.Charter, err error) {
	_, encoded, err := s.store.Head()
	if err != nil {
		return head, nil, err
	}
	if head, err = aggregate.DecodeHead(encoded); err != nil {
		return head, nil, damaged(err)
	}
	if rules, err = s.founding.After(head.Motions...); err != nil {
		return head, nil, fmt.Errorf("a motion has passed that this program cannot follow (%w); install the release that the other sites run", err)
	}
	return head, rules, nil
}

// LostWrites reports whether the disk has dropped some of the store since the site last knew all that it had sent.
func (s *site) LostWrites() (bool, error) { return s.store.Lost() }

func damaged(cause error) error { return fmt.Errorf("%w (%w)", store.ErrDamaged, cause) }

// membership tells a member from a newcomer and from a site that was put out.
func (s *site) membership(head aggregate.Head) (member, removed bool) {
	members, former := s.roll(head)
	return hasKey(members, s.self.SigningKey), hasKey(former, s.self.SigningKey)
}

// roll is today's members, and those that were removed or given new keys.
func (s *site) roll(head aggregate.Head) (members, former []aggregate.Member) {
	members = s.founding.Keyring()
	for _, motion := range head.Motions {
		former = append(former, members...)
		members = motion.Apply(members)
		former = slices.DeleteFunc(former, func(m aggregate.Member) bool { return hasKey(members, m.Signing) })
	}
	return members, former
}

func hasKey(members []aggregate.Member, key aggregate.Key) bool {
	return slices.ContainsFunc(members, func(m aggregate.Member) bool { return m.Signing == key })
}

// follow adds the stored links to a chain, until it has height of them.
func (s *site) follow(ctx context.Context, chain *aggregate.Chain, height uint64, add func(aggregate.Link) error) error {
	for next := uint64(len(chain.Entries)); next < height; next++ {
		link, err := s.store.Link(next)
		if err != nil || ctx.Err() != nil {
			return errors.Join(err, ctx.Err())
		}
		if err := add(aggregate.Link(link)); err != nil {
			return damaged(err)
		}
	}
	return nil
}

func (s *site) newChain() *aggregate.Chain {
	return aggregate.NewChain(s.federation, s.founding.Keyring())
}

// entries returns the stored head and every record before it.
func (s *site) entries(ctx context.Context) (aggregate.Head, []aggregate.Entry, error) {
	s.chainMu.Lock()
	defer s.chainMu.Unlock()
	head, _, err := s.position()
	if err != nil {
		return head, nil, err
	}
	if s.chain == nil {
		s.chain = s.newChain()
	}
	chain := s.chain
	if err := s.follow(ctx, chain, head.Height, chain.Trust); err != nil {
		return head, nil, err
	}
	if head.Unapplied {
		s.chain = nil // its last link may yet be replaced by one with scores
	}
	return head, slices.Clone(chain.Entries), nil
}

// checkpoint returns nil for a state that is not held.
func (s *site) checkpoint(hash aggregate.Hash) ([]byte, error) {
	state, err := s.store.Checkpoint(hash)
	if state != nil && aggregate.StateHash(state) != hash {
		return nil, missesHash(hash)
	}
	return state, err
}

func missesHash(hash aggregate.Hash) error {
	return damaged(fmt.Errorf("checkpoint %.6x misses its hash", hash))
}

func (s *site) weights(hash aggregate.Hash) ([]float32, error) {
	encoded, err := s.checkpoint(hash)
	if err != nil {
		return nil, err
	}
	if encoded == nil {
		return nil, errors.New("this site does not hold that checkpoint; 'consilium checkpoints' lists those that it does")
	}
	state, err := aggregate.DecodeState(encoded)
	return state.Weights, err
}
