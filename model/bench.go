package model

import (
	"context"
	"fmt"
	"image"
	"math/rand/v2"
	"slices"
	"strconv"
	"time"

	"gorgonia.org/tensor"

	"consilium/model/data"
)

const maxBenchThreads = 1024

// BenchConfig says what Bench measures.
type BenchConfig struct {
	Model                          string
	Size, Channels, Batch, Threads int
	Duration                       time.Duration
	Kernel                         string // "portable", "avx2", "avx512", "amx" or "neon"; "" is the fastest that this CPU has
}

// BenchResult holds median speeds, and the kernel that reached them.
type BenchResult struct {
	TrainImagesPerSecond, InferMilliseconds float64
	EncodeImagesPerSecond                   float64
	// PeakGFLOPS is the kernel's speed at best, and ImageGFLOP the arithmetic of one image's way forward.
	PeakGFLOPS, ImageGFLOP float64
	Kernel                 string
}

// Bench times whole training steps, optimiser included, on random images of three
// classes for c.Duration, and then Predict on one image and on a batch, each for a quarter of that.
func Bench(ctx context.Context, c BenchConfig) (BenchResult, error) {
	m, err := newModel(Spec{Name: c.Model, Size: c.Size, Channels: c.Channels, Classes: []string{"a", "b", "c"}}, 1, c.Kernel)
	if err != nil {
		return BenchResult{}, err
	}
	if err := m.spec.CheckMemory(Workload{Batch: c.Batch}); err != nil {
		return BenchResult{}, err
	}
	switch {
	case c.Batch < 1:
		return BenchResult{}, fmt.Errorf("the batch is %d; choose one of 1 or more", c.Batch)
	case c.Threads < 1 || c.Threads > maxBenchThreads:
		return BenchResult{}, fmt.Errorf("the number of threads is %d; choose one from 1 to %d", c.Threads, maxBenchThreads)
	case c.Duration <= 0:
		return BenchResult{}, fmt.Errorf("the duration is %v; choose one above zero", c.Duration)
	}
	m.threads = c.Threads
	set, batch := noise(m.spec, c.Batch), rand.Perm(c.Batch)
	t := NewTrainer(m, set, Training{WeightDecay: 0.01})
	step, err := medianTime(ctx, c.Duration, func() error {
		_, err := t.step(batch, 1e-3)
		return err
	})
	if err != nil {
		return BenchResult{}, err
	}
	var infer [2]float64
	for i, n := range []int{1, c.Batch} {
		images := tensor.New(tensor.WithShape(n, c.Size, c.Size, c.Channels), tensor.WithBacking(slices.Repeat(t.original, n)))
		if infer[i], err = medianTime(ctx, c.Duration/4, func() error {
			_, err := m.Predict(images)
			return err
		}); err != nil {
			return BenchResult{}, err
		}
	}
	w := m.borrow(1)
	defer w.release()
	return BenchResult{
		TrainImagesPerSecond: float64(c.Batch) / step, InferMilliseconds: 1000 * infer[0], EncodeImagesPerSecond: float64(c.Batch) / infer[1],
		PeakGFLOPS: w.engine.Peak(c.Duration/20) / 1e9, ImageGFLOP: 2 * float64(w.net.Products()) / 1e9, Kernel: w.engine.Name(),
	}, nil
}

// noise is a set of n random images.
func noise(spec Spec, n int) *data.Set {
	set, random := data.NewSet(spec.DataOptions()), rand.NewPCG(1, 0)
	for i := range n {
		img := image.NewRGBA(image.Rect(0, 0, spec.Size, spec.Size))
		for j := range img.Pix {
			img.Pix[j] = 255
			if j%4 < 3 {
				img.Pix[j] = uint8(random.Uint64())
			}
		}
		set.Add(strconv.Itoa(i), i%len(spec.Classes), img)
	}
	return set
}

// medianTime is the median duration of run in seconds, over at least two calls after one to warm up.
func medianTime(ctx context.Context, budget time.Duration, run func() error) (float64, error) {
	if err := run(); err != nil {
		return 0, err
	}
	var times []float64
	for begin := time.Now(); len(times) < 2 || time.Since(begin) < budget; {
		if err := ctx.Err(); err != nil {
			return 0, err
		}
		start := time.Now()
		if err := run(); err != nil {
			return 0, err
		}
		times = append(times, time.Since(start).Seconds())
	}
	slices.Sort(times)
	return (times[(len(times)-1)/2] + times[len(times)/2]) / 2, nil
}
