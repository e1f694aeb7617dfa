package model

import (
	"fmt"
	"math/rand/v2"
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

// BenchmarkModels is for profiles: consilium bench gives the same figures.
func BenchmarkModels(b *testing.B) {
	for _, info := range Catalogue() {
		spec := testSpec(224, 3)
		spec.Name = info.Name
		b.Run("train/"+info.Name, func(b *testing.B) {
			set := noise(spec, 16)
			t := NewTrainer(must(New(spec, 1)), set, Training{})
			batch := rand.Perm(set.Len())
			must(t.step(batch, 1e-3))
			for b.Loop() {
				must(t.step(batch, 1e-3))
			}
		})
		b.Run("infer/"+info.Name, func(b *testing.B) {
			m := must(New(spec, 1))
			image := noiseBatch(m, 1)
			must(m.Predict(image))
			for b.Loop() {
				must(m.Predict(image))
			}
		})
	}
}
