//go:build unix

package testnet

import (
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"consilium/model"
	"consilium/model/data"
	"consilium/testnet/phantom"
	"consilium/xai"
)

// fewImages returns a folder of so few that a round is nearly all protocol.
func fewImages(b *testing.B, count int) string {
	dir := b.TempDir()
	for i := range count {
		folder := filepath.Join(dir, []string{"train", "train", "train", "val", "test"}[i%5], fmt.Sprint(i%2))
		if err := os.MkdirAll(folder, 0o700); err != nil {
			b.Fatal(err)
		}
		if err := writePNG(filepath.Join(folder, fmt.Sprint(i, ".png")), phantom.Draw(0, i).Image); err != nil {
			b.Fatal(err)
		}
	}
	return dir
}

// BenchmarkLargeRound gives the CPU time that one more round of ResNet-50 costs one of five sites.
// It takes off what training and scoring cost by themselves, which leaves the protocol, the network and the store.
func BenchmarkLargeRound(b *testing.B) {
	dir := fewImages(b, 40)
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
		whole, own := (seconds(5)-short)/3/5, learnerSeconds(b, spent)
		b.ReportMetric(whole, "whole-cpu-s/site/round")
		b.ReportMetric(whole-own, "cpu-s/site/round")
	}
}

// learnerSeconds is the CPU time of one site's scoring and training in that benchmark.
func learnerSeconds(b *testing.B, spent func() float64) float64 {
	spec := model.Spec{Name: "resnet50", Size: 32, Channels: 1, Classes: []string{"0", "1"}}
	set := data.NewSet(spec.DataOptions())
	for i := range 5 {
		set.Add("", i%2, phantom.Draw(0, i).Image)
	}
	m, err := model.New(spec, 0)
	if err != nil {
		b.Fatal(err)
	}
	trainer, state, least := model.NewTrainer(m, set, model.Training{Epochs: 1, Batch: 32, Rounds: 1, LR: 1e-3}), m.State(), math.Inf(1)
	for range 3 {
		before, loaded := spent(), m.SetState(state)
		_, _, evaluated := m.Evaluate(b.Context(), set.Subset([]int{0}))
		_, _, probed := xai.Probe(b.Context(), m, set, 1, 0, xai.GradCAM)
		_, trained := trainer.Round(b.Context(), 1, nil)
		if err := errors.Join(loaded, evaluated, probed, trained); err != nil {
			b.Fatal(err)
		}
		least = min(least, spent()-before)
	}
	return least
}
