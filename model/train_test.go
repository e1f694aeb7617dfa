package model

import (
	"context"
	"errors"
	"image"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"consilium/model/data"
	"consilium/model/internal/kernel"
	"consilium/model/internal/nn"
)

// stripes holds noisy images whose class is the direction of their stripes.
func stripes(seed uint64, n int) *data.Set {
	set, random := data.NewSet(testSpec(28, 1).DataOptions()), rand.New(rand.NewPCG(seed, 0))
	for i := range n {
		img, phase := image.NewGray(image.Rect(0, 0, 28, 28)), random.IntN(8)
		for j := range img.Pix {
			along := []int{j % 28, j / 28, j%28 + j/28}[i%3]
			img.Pix[j] = uint8((along+phase)/4%2*100 + random.IntN(150))
		}
		set.Add(strconv.Itoa(i), i%3, img)
	}
	return set
}

func testTraining() Training {
	return Training{Epochs: 1, Batch: 8, Rounds: 3, LR: 1e-3, WeightDecay: 0.01, Augment: light, Seed: 1}
}

func mustTrain(t *testing.T, trainer *Trainer, round int) float64 {
	t.Helper()
	loss, err := trainer.Round(t.Context(), round, nil)
	if err != nil {
		t.Error(err)
	}
	return loss
}

func TestTrainingLearns(t *testing.T) {
	m := testModel(t, 28, 1)
	trainer := NewTrainer(m, stripes(1, 120), testTraining())
	first, _, last := mustTrain(t, trainer, 1), mustTrain(t, trainer, 2), mustTrain(t, trainer, 3)
	if last > first/4 {
		t.Errorf("the loss went from %g to %g", first, last)
	}
	unseen, pixels := stripes(2, 12), make([]float32, m.imageLen())
	for i := range unseen.Len() {
		if err := unseen.Image(i, pixels); err != nil {
			t.Fatal(err)
		}
		if p := mustPredict(t, m, batchOf(m, pixels)); p[unseen.Label(i)] < 0.5 {
			t.Errorf("image %d of class %d gets %v", i, unseen.Label(i), p)
		}
	}
}

func TestAtAConstantRateTheStatisticsAreThoseOfTheWeights(t *testing.T) {
	const n = remeasuredAtOnce
	m, set := testModel(t, 28, 1), stripes(1, n)
	trainer := NewTrainer(m, set, Training{Epochs: 3, Batch: n, Rounds: 9, LR: 0.01, Schedule: "constant"})
	mustTrain(t, trainer, 1)
	images := make([]float32, n*m.imageLen())
	check(t, trainer.read(images, trainer.order))
	inferred, _ := forward(m, images, nil)
	if measured, _ := forward(m, images, make([]int, n)); !(distance(inferred, measured) < norm(measured)/100) {
		t.Errorf("the logits are %v, and with the batch's statistics %v", inferred[:6], measured[:6])
	}
}

func TestTrainingIsTheSameOnAnyThreads(t *testing.T) {
	set, states := stripes(1, 37), make([][]float32, 5)
	var wg sync.WaitGroup
	for i := range states {
		m, settings := testModel(t, 28, 1), testTraining()
		m.threads, settings.Batch = i, 20
		if i == 4 {
			settings.Seed++
		}
		wg.Go(func() {
			trainer := NewTrainer(m, set, settings)
			mustTrain(t, trainer, 1)
			mustTrain(t, trainer, 2)
			states[i] = m.State()
		})
	}
	wg.Wait()
	for _, state := range states[1:4] {
		expectNear(t, "state", state, states[0], 0)
	}
	if slices.Equal(states[4], states[0]) {
		t.Error("the seed has no effect")
	}
}

// Adam's first step moves a weight by the learning rate, whatever its gradient.
func TestScheduleOnOneImage(t *testing.T) {
	type moment struct {
		schedule string
		round    int
	}
	for at, want := range map[moment]float32{{"", 1}: 1e-3, {"", 2}: 0.75e-3, {"cosine", 3}: 0.25e-3, {"constant", 3}: 1e-3, {"plateau", 2}: 0.125e-3} {
		m, settings := testModel(t, 28, 1), testTraining()
		settings.Schedule = at.schedule
		before, trainer := m.State(), NewTrainer(m, stripes(1, 1), settings)
		trainer.Cuts = 3
		mustTrain(t, trainer, at.round)
		last := len(before) - 1 // the bias of an absent class
		expectNear(t, "step", []float32{before[last] - m.State()[last]}, []float32{want}, 1e-6)
	}
}

func TestProgressAndCancellation(t *testing.T) {
	trainer := NewTrainer(testModel(t, 28, 1), stripes(1, 25), testTraining())
	var seen []float64
	if _, err := trainer.Round(t.Context(), 1, func(done float64) { seen = append(seen, done) }); err != nil {
		t.Fatal(err)
	}
	if !slices.Equal(seen, []float64{0.25, 0.5, 0.75, 1}) || len(trainer.labels) != 7 {
		t.Errorf("progress was %v, and the last batch held %d", seen, len(trainer.labels))
	}
	ctx, cancel := context.WithCancel(t.Context())
	batches := 0
	if _, err := trainer.Round(ctx, 2, func(float64) { batches++; cancel() }); !errors.Is(err, context.Canceled) || batches != 1 {
		t.Errorf("got %v after %d batches", err, batches)
	}
}

func TestDivergenceIsReportedAndForgotten(t *testing.T) {
	set, fresh := stripes(1, 8), testModel(t, 28, 1)
	start := fresh.State()
	mustTrain(t, NewTrainer(fresh, set, testTraining()), 2)
	for _, index := range []int{0, len(start) - 1} { // pooling hides the first from the loss
		m := testModel(t, 28, 1)
		trainer := NewTrainer(m, set, testTraining())
		m.state[index] = float32(math.NaN())
		if _, err := trainer.Round(t.Context(), 1, nil); !errors.Is(err, ErrNotFinite) {
			t.Fatalf("got %v", err)
		}
		if err := m.SetState(start); err != nil {
			t.Fatal(err)
		}
		mustTrain(t, trainer, 2)
		expectNear(t, "state", m.State(), fresh.State(), 0)
	}
}

func TestRoundRefusesBadSettings(t *testing.T) {
	m := testModel(t, 28, 1)
	for cause, trainer := range map[string]*Trainer{
		"empty":         NewTrainer(m, stripes(1, 0), testTraining()),
		"size 32":       NewTrainer(m, noise(testSpec(32, 1), 1), testTraining()),
		"1 or more":     NewTrainer(m, stripes(1, 1), Training{}),
		"learning rate": NewTrainer(m, stripes(1, 1), Training{Epochs: 1, Batch: 1, Rounds: 9, LR: -1}),
		"round 4":       NewTrainer(m, stripes(1, 1), testTraining()),
	} {
		_, err := trainer.Round(t.Context(), 4, nil)
		expectError(t, err, cause)
	}
}

func TestClassWeights(t *testing.T) {
	expectNear(t, "plain", nn.ClassWeights([]int{30, 0, 10}), []float32{2. / 3, 0, 2}, 1e-6)
	expectNear(t, "capped", nn.ClassWeights([]int{580, 2}), []float32{0.97, 9.7}, 1e-5)
}

var light = Augmentation{Shift: 0.035, Turn: 5, Brightness: 0.04, Contrast: 0.075}

func TestAugmentation(t *testing.T) {
	src := []float32{0, 0.25, 0.5, 0.75}
	for _, c := range []struct {
		change
		want []float32
	}{
		{change{}, []float32{-2, -1, 0, 1}},
		{change{shiftX: 0.5}, []float32{-1, -1, 1, 1}},
		{change{flipX: true}, []float32{-1, -2, 1, 0}},
		{change{flipY: true}, []float32{0, 1, -2, -1}},
		{change{turn: math.Pi / 2}, []float32{-1, 1, -2, 0}},
		{change{brightness: 0.25, contrast: 1}, []float32{-3, -1, 1, 3}},
	} {
		got := make([]float32, 4)
		c.apply(got, src, 2, 1, evenly(0.5, 0.25))
		expectNear(t, "pixel", got, c.want, 0)
	}
}

func TestBenchRunsEveryKernel(t *testing.T) {
	c := BenchConfig{Model: "cnn", Size: 28, Channels: 3, Batch: 1, Threads: 2, Duration: time.Millisecond}
	for _, c.Kernel = range kernel.Names() {
		if r, err := Bench(t.Context(), c); err != nil || r.Kernel != c.Kernel || r.TrainImagesPerSecond <= 0 || r.InferMilliseconds <= 0 || r.PeakGFLOPS <= 0 {
			t.Errorf("%s: got %+v, %v", c.Kernel, r, err)
		}
	}
	c.Batch = 0
	_, err := Bench(t.Context(), c)
	expectError(t, err, "batch is 0")
	c.Size, c.Batch = 1024, 1<<20
	_, err = Bench(t.Context(), c)
	expectError(t, err, "would fit")
	c.Kernel = "mmx"
	_, err = Bench(t.Context(), c)
	expectError(t, err, "portable")
}
