package external

import (
	"os/exec"
	"testing"
)

// BenchmarkThereAndBack times a round in which nothing is trained: the weights go into a PyTorch model, and come out again.
func BenchmarkThereAndBack(b *testing.B) {
	if exec.Command("python3", "-c", "import torch").Run() != nil {
		b.Skip("this benchmark needs python3 with torch")
	}
	program := Program{Command: []string{"python3", "-B", "testdata/large.py"}, Env: []string{"PYTHONPATH=python"}}
	start, _, err := Describe(b.Context(), program)
	if err != nil {
		b.Fatal(err)
	}
	trainer := Supervise(program, start, nil)
	defer trainer.Close()
	if err := trainer.Await(b.Context()); err != nil {
		b.Fatal(err)
	}
	for b.Loop() {
		if _, _, err := trainer.Train(b.Context(), start.state, Round{Epochs: 1, Batch: 1}, nil); err != nil {
			b.Fatal(err)
		}
	}
	b.ReportMetric(4*float64(len(start.state))/1e6, "MB-each-way")
}
