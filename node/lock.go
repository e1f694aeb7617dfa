package node

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"

	"consilium/node/admin"
	"consilium/store"
)

// lockPatience covers another command that reads the home, or a node that starts or stops.
const lockPatience = 15 * time.Second

// runningError says that a node has the home, and holds the way to it.
type runningError struct {
	dir  string
	node admin.Site
}

func (e *runningError) Error() string {
	return fmt.Sprintf("a node already runs on %s; stop that one first, or see 'consilium status'", e.dir)
}

// lockHome makes this process the only one with the store open. The system
// frees the lock when the process ends, however it ends.
func lockHome(ctx context.Context, dir string) (*flock.Flock, error) {
	lock := flock.New(filepath.Join(dir, lockFile))
	for deadline := time.Now().Add(lockPatience); time.Now().Before(deadline); {
		if locked, err := lock.TryLock(); err != nil {
			return nil, store.Explain(err)
		} else if locked {
			return lock, nil
		}
		if node, err := admin.Dial(ctx, filepath.Join(dir, doorFile)); err == nil {
			return nil, &runningError{dir, node}
		}
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-time.After(50 * time.Millisecond):
		}
	}
	return nil, fmt.Errorf("another consilium process holds %s and does not answer; wait for it, or see whether it is frozen", dir)
}

// Connect reaches the node that runs on a home or, if none does, opens the home itself, if need be only to read.
func Connect(ctx context.Context, dir string) (admin.Site, error) {
	h, err := readJoinedHome(dir)
	if err != nil {
		return nil, err
	}
	s, err := openSiteBy(ctx, h, false, store.Inspect)
	if running, ok := errors.AsType[*runningError](err); ok {
		return running.node, nil
	}
	if err != nil {
		return nil, err
	}
	return s, nil
}
