//go:build unix

package data

import (
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"
)

// BenchmarkJPEG2000 fills a cache with 1,000 slices of 512×512 pixels, and opens it again.
func BenchmarkJPEG2000(b *testing.B) {
	const count = 1000
	root, file := filepath.Join(b.TempDir(), "a"), jpeg2000(b, anatomy(512, 1))
	if err := os.Mkdir(root, 0o700); err != nil {
		b.Fatal(err)
	}
	for i := range count {
		if err := os.WriteFile(filepath.Join(root, fmt.Sprint(i)), file, 0o600); err != nil {
			b.Fatal(err)
		}
	}
	for b.Loop() {
		o := Options{Cache: b.TempDir()}
		start := func() (seconds float64) {
			began := time.Now()
			if src, err := Open(b.Context(), filepath.Dir(root), o); err != nil || src.All.Len() != count || src.Close() != nil {
				b.Fatal("not every slice was read: ", err)
			}
			return time.Since(began).Seconds()
		}
		busy := busySeconds()
		first := start()
		b.ReportMetric((busySeconds()-busy)/first, "busy-cores")
		b.ReportMetric(count/first, "slices/s")
		b.ReportMetric(start(), "s/second-start")
	}
}

// busySeconds counts this process and each gdcmconv that it has run.
func busySeconds() (seconds float64) {
	for _, who := range []int{syscall.RUSAGE_SELF, syscall.RUSAGE_CHILDREN} {
		var usage syscall.Rusage
		_ = syscall.Getrusage(who, &usage) // fails only for another who
		seconds += float64(usage.Utime.Nano()+usage.Stime.Nano()) / 1e9
	}
	return seconds
}
