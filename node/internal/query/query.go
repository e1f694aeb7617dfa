// Package query answers an admin from what a site has stored: its status, history, warnings, audit and models.
package query

import (
	"context"
	"errors"
	"io"
	"sync"

	"consilium/node/admin"
	"consilium/node/internal/home"
)

// A Reader is the admin.Site of a home whose node is not running.
type Reader struct {
	home *home.Home
	site *home.Site

	reading sync.Mutex
	recent  *History
}

var _ admin.Site = (*Reader)(nil)

// New returns a reader, whose Close closes the site.
func New(site *home.Site) *Reader {
	return &Reader{home: site.Home, site: site, recent: newHistory(site.Home.Founding)}
}

// Connect reaches the node that runs on a home or, if none does, opens the home itself, if need be only to read.
func Connect(ctx context.Context, h *home.Home) (admin.Site, error) {
	s, err := home.Inspect(ctx, h)
	if running, ok := errors.AsType[*home.RunningError](err); ok {
		return running.Node, nil
	}
	if err != nil {
		return nil, err
	}
	return New(s), nil
}

// Reload fills the cache, so that the node's next start is quick.
func (q *Reader) Reload(ctx context.Context) (admin.Images, error) { return q.site.Reload(ctx) }

// Backup writes all of the site but its images, secret keys included.
func (q *Reader) Backup(ctx context.Context, w io.Writer) error { return q.site.Backup(ctx, w) }

// Close releases the store and the home.
func (q *Reader) Close() error { return q.site.Close() }
