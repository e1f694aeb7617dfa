package testnet

import (
	"sync"

	"consilium/node"
)

// watcher passes on the sites' news, one call at a time.
type watcher struct {
	mu sync.Mutex
	Watcher
}

func (w *watcher) step(run string, step node.Step) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.Step != nil {
		w.Step(run, step)
	}
}

func (w *watcher) note(text string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.Note != nil {
		w.Note(text)
	}
}

// track returns a function that takes one site's place in its training, and
// reports the whole run's. Each site counts by its number of images.
func (w *watcher) track(run string, rounds int, images []int) func(site, round int, done float64) {
	reached := make([]float64, len(images))
	return func(site, round int, done float64) {
		w.mu.Lock()
		defer w.mu.Unlock()
		reached[site] = max(reached[site], float64(round-1)+done)
		var trained, total float64
		for i, count := range images {
			trained += reached[i] * float64(count)
			total += float64(rounds * count)
		}
		if w.Progress != nil {
			w.Progress(run, trained/total)
		}
	}
}
