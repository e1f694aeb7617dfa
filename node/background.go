package node

import "context"

// background is one piece of work that runs beside the loop and reports back.
type background[T any] struct {
	// Both are nil while there is no work. results is closed when the work has ended.
	cancel  context.CancelFunc
	results chan T
}

func (b *background[T]) busy() bool { return b.results != nil }

func (b *background[T]) start(ctx context.Context, work func(context.Context) T) {
	ctx, b.cancel = context.WithCancel(ctx)
	results := make(chan T, 1)
	b.results = results
	go func() {
		defer close(results)
		results <- work(ctx)
	}()
}

// stop abandons any work, and waits until it has ended.
func (b *background[T]) stop() {
	if !b.busy() {
		return
	}
	b.cancel()
	for range b.results {
		continue
	}
	b.cancel, b.results = nil, nil
}
