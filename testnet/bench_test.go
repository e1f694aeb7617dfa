//go:build unix

package testnet

import (
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"testing"
)

// BenchmarkLargeRound gives the CPU time that one more round of ResNet-50 costs one of five sites.
// Each has a few tiny images, so nearly all of it is the protocol's, the network's and the store's.
func BenchmarkLargeRound(b *testing.B) {
	dir := b.TempDir()
	for i := range 40 {
		folder := filepath.Join(dir, []string{"train", "train", "train", "val", "test"}[i%5], fmt.Sprint(i%2))
		if err := os.MkdirAll(folder, 0o700); err != nil {
			b.Fatal(err)
		}
		if err := writePNG(filepath.Join(folder, fmt.Sprint(i, ".png")), drawPhantom(0, i).image); err != nil {
			b.Fatal(err)
		}
	}
	spent := func() float64 {
		var usage syscall.Rusage
		if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
			b.Fatal(err)
		}
		return float64(usage.Utime.Nano()+usage.Stime.Nano()) / 1e9
	}
	seconds := func(rounds int) float64 {
		o := Options{Data: dir, Sites: 5, Split: "iid", Settings: Defaults()}
		o.Settings.Rounds, o.Settings.Model.Name, o.Settings.Model.Size, o.Settings.Explain.Probe = rounds, "resnet50", 32, 1
		before := spent()
		if _, err := Simulate(b.Context(), o); err != nil {
			b.Fatal(err)
		}
		return spent() - before
	}
	for b.Loop() {
		short := seconds(2)
		b.ReportMetric((seconds(5)-short)/3/5, "cpu-s/site/round")
	}
}
