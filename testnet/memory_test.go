//go:build unix

package testnet

import (
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"sync"
	"testing"
	"time"

	"consilium/node"
)

// BenchmarkSiteCopies gives what one more site adds to the peak of the live heap, in copies of ResNet-18's weights.
// The constants of model.CheckMemory follow from it.
func BenchmarkSiteCopies(b *testing.B) {
	const few, many = 3, 9
	// The live heap is known after each collection, and this has one follow every large allocation.
	defer debug.SetGCPercent(debug.SetGCPercent(1))
	dir := fewImages(b, 10*many)
	for b.Loop() {
		small, large := peakCopies(b, dir, few), peakCopies(b, dir, many)
		b.ReportMetric((large-small)/(many-few), "copies/site")
		b.ReportMetric(large, "copies/9-sites")
	}
}

// peakCopies covers the start, three rounds and the closing steps.
func peakCopies(b *testing.B, dir string, sites int) float64 {
	o := Options{Data: dir, Sites: sites, Split: "iid", Settings: Defaults()}
	o.Settings.Rounds, o.Settings.Model.Name, o.Settings.Model.Size, o.Settings.Explain.Probe = 3, "resnet18", 32, 1
	done, peak := make(chan struct{}), uint64(0)
	stop := sync.OnceFunc(func() { close(done) })
	o.Watcher.Step = func(_ string, step node.Step) {
		if step.Done {
			stop()
		}
	}
	runtime.GC()
	var sampler sync.WaitGroup
	sampler.Go(func() {
		for live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}; ; {
			select {
			case <-done:
				return
			case <-time.After(2 * time.Millisecond):
				metrics.Read(live)
				peak = max(peak, live[0].Value.Uint64())
			}
		}
	})
	result, err := Simulate(b.Context(), o)
	stop()
	if sampler.Wait(); err != nil {
		b.Fatal(err)
	}
	return float64(peak) / float64(result.DenseBytes)
}
