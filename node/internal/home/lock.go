package home

import (
	"context"
	"fmt"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"

	"consilium/node/admin"
	"consilium/store"
)

// lockPatience covers another command that reads the home, or a node that starts or stops.
const lockPatience = 15 * time.Second

// RunningError says that a node has the home, and holds the way to it.
type RunningError struct {
	dir  string
	Node admin.Site
}

func (e *RunningError) Error() string {
	return fmt.Sprintf("a node already runs on %s; stop that one first, or see 'consilium status'", e.dir)
}

// IsRunning reports whether a node answers for a home.
func IsRunning(ctx context.Context, dir string) bool {
	node, err := admin.Dial(ctx, filepath.Join(dir, EndpointFile), "")
	return err == nil && node.Close() == nil
}

// lockHome makes this process the only one with the store open. The system
// frees the lock when the process ends, however it ends.
func lockHome(ctx context.Context, dir, study string) (*flock.Flock, error) {
	lock := flock.New(filepath.Join(dir, lockFile))
	for deadline := time.Now().Add(lockPatience); time.Now().Before(deadline); {
		if locked, err := lock.TryLock(); err != nil {
			return nil, store.Explain(err)
		} else if locked {
			return lock, nil
		}
		if node, err := admin.Dial(ctx, filepath.Join(dir, EndpointFile), study); err == nil {
			return nil, &RunningError{dir, node}
		}
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-time.After(50 * time.Millisecond):
		}
	}
	return nil, fmt.Errorf("another consilium process holds %s and does not answer; wait for it, or see whether it is frozen", dir)
}
