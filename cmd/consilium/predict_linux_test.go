package main

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
)

// BenchmarkPredictMemory gives the peak resident memory of predict on a manifest of 100,000 images, with both kinds of output.
func BenchmarkPredictMemory(b *testing.B) {
	var names []string
	for i := range 100_000 {
		names = append(names, fmt.Sprintf("scans/patient-%03d/image-%06d.png", i/1000, i))
	}
	tinyFiles(b, []string{"a", "b", "c"}, names)
	if err := os.WriteFile("list.csv", []byte("path\n"+strings.Join(names, "\n")), 0o600); err != nil {
		b.Fatal(err)
	}
	for b.Loop() {
		run := exec.Command("consilium", "predict", "--weights=model.safetensors", "--data=list.csv", "--csv=out.csv", "--json")
		run.Stderr = b.Output()
		if err := run.Run(); err != nil {
			b.Fatal(err)
		}
		b.ReportMetric(float64(run.ProcessState.SysUsage().(*syscall.Rusage).Maxrss)*1024/1e6, "peak-MB")
	}
}
