package home

import (
	"context"
	"errors"

	"consilium/aggregate"
)

// NewChain returns the federation's chain before its first record.
func (s *Site) NewChain() *aggregate.Chain {
	return aggregate.NewChain(s.Federation, s.Home.Founding.Keyring())
}

// Follow adds the stored links to a chain, until it has height of them.
func (s *Site) Follow(ctx context.Context, chain *aggregate.Chain, height uint64, add func(aggregate.Link) error) error {
	for next := chain.Height(); next < height; next++ {
		link, err := s.Store.Link(next)
		if err != nil || ctx.Err() != nil {
			return errors.Join(err, ctx.Err())
		}
		if err := add(aggregate.Link(link)); err != nil {
			return Damaged(err)
		}
	}
	return nil
}

// A Cursor reads a site's records as they come, and keeps none. The zero one stands before the first.
type Cursor struct{ chain *aggregate.Chain }

// Advance hands on, in order, the records that have become final since the last call. It returns
// the stored head and the newest records, which it will read again: the last may yet be replaced by
// one with scores, and it decides whether the scores of the one before are attested.
func (c *Cursor) Advance(ctx context.Context, s *Site, final func(aggregate.Entry)) (head aggregate.Head, newest []aggregate.Entry, err error) {
	if head, err = s.Head(); err != nil {
		return head, nil, err
	}
	if c.chain == nil {
		c.chain = s.NewChain()
	}
	err = s.Follow(ctx, c.chain, max(head.Height, 1)-1, func(link aggregate.Link) error {
		err := c.chain.Trust(link)
		c.chain.Drain(final)
		return err
	})
	if err != nil {
		return head, nil, err
	}
	tip := c.chain.Clone()
	err = s.Follow(ctx, tip, head.Height, tip.Trust)
	return head, tip.Entries, err
}

// Entries returns the stored head and every record before it. Work that recurs takes a Cursor instead.
func (s *Site) Entries(ctx context.Context) (aggregate.Head, []aggregate.Entry, error) {
	var entries []aggregate.Entry
	head, newest, err := new(Cursor).Advance(ctx, s, func(e aggregate.Entry) { entries = append(entries, e) })
	return head, append(entries, newest...), err
}
