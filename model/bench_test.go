package model

import (
	"fmt"
	"sync"
	"testing"
)

// BenchmarkSites trains several models at once, as a simulation does.
func BenchmarkSites(b *testing.B) {
	const images = 256
	for _, c := range []struct{ sites, size, channels, batch int }{{5, 28, 1, 32}, {5, 32, 1, 32}, {1, 28, 1, 32}, {1, 64, 3, 16}} {
		b.Run(fmt.Sprintf("sites=%d/size=%d", c.sites, c.size), func(b *testing.B) {
			spec := Spec{Name: "cnn", Size: c.size, Channels: c.channels, Classes: []string{"a", "b", "c"}}
			var trainers []*Trainer
			for range c.sites {
				m, err := New(spec, 1)
				if err != nil {
					b.Fatal(err)
				}
				trainers = append(trainers, NewTrainer(m, noise(spec, images), Training{Epochs: 1, Batch: c.batch, Rounds: 1, LR: 1e-3, Augment: light}))
			}
			for b.Loop() {
				var wg sync.WaitGroup
				for _, t := range trainers {
					wg.Go(func() {
						if _, err := t.Round(b.Context(), 1, nil); err != nil {
							b.Error(err)
						}
					})
				}
				wg.Wait()
			}
			b.ReportMetric(float64(b.N*c.sites*images)/b.Elapsed().Seconds(), "images/s")
		})
	}
}
