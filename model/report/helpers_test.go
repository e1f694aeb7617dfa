package report

import (
	"fmt"
	"image"
	"math/rand/v2"
	"os"
	"strings"
	"testing"

	"gorgonia.org/tensor"

	"consilium/model/data"
	"consilium/model/report/reporttest"
)

var (
	tiny      = Spec{Encoder: reporttest.Encoder, Size: 32, Channels: 1, Classes: []string{"bright", "dark"}, Longest: 40}
	tinyFiles []string
	written   = []string{"Small effusion.", "Lungs are clear."} // of each class
)

func TestMain(m *testing.M) {
	dir := must(os.MkdirTemp("", "report"))
	defer os.RemoveAll(dir) //nolint:errcheck // the system's temporary folder
	tinyFiles = must(reporttest.Files(dir))
	m.Run()
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func expectError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("got the error %v, which lacks %q", err, part)
		}
	}
}

func newTiny() *Model { return must(New(tiny, 1, tinyFiles...)) }

// cases holds noisy images that are bright and dark by turns, with their class's report.
func cases(seed uint64, n int) *data.Set {
	set, random := data.NewSet(tiny.DataOptions()), rand.New(rand.NewPCG(seed, 0))
	for i := range n {
		picture := image.NewGray(image.Rect(0, 0, tiny.Size, tiny.Size))
		for j := range picture.Pix {
			picture.Pix[j] = byte(150*(1-i%2) + random.IntN(100))
		}
		set.Add(fmt.Sprint(i), i%2, picture)
	}
	return set.WithReports(func(i int) string { return written[i%2] })
}

func imagesOf(set *data.Set, indices ...int) *tensor.Dense {
	pixels := make([]float32, len(indices)*set.Size()*set.Size())
	for at, i := range indices {
		must(0, set.Image(i, row(pixels, at, set.Size()*set.Size())))
	}
	return tensor.New(tensor.WithShape(len(indices), set.Size(), set.Size(), 1), tensor.WithBacking(pixels))
}

// train runs every round, of four epochs.
func train(t *testing.T, m *Model, set *data.Set, rounds int, change func(*Training)) *Model {
	t.Helper()
	settings := DefaultTraining()
	if settings.Rounds, settings.Epochs = rounds, 4; change != nil {
		change(&settings)
	}
	trainer := NewTrainer(m, set, settings)
	for round := 1; round <= rounds; round++ {
		_, err := trainer.Round(t.Context(), round, nil)
		check(t, err)
	}
	return m
}
