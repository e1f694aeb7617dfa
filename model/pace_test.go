package model

import (
	"math"
	"slices"
	"testing"
	"time"
)

// cutAfter runs a round whose deadline passes after some steps, and returns the images of each step.
func cutAfter(t *testing.T, trainer *Trainer, round, steps int) (loss float64, images []int) {
	trainer.Pace.Deadline = time.Now().Add(time.Hour)
	loss = must(trainer.Round(t.Context(), round, func(float64) {
		if steps--; steps == 0 {
			trainer.Pace.Deadline = time.Now()
		}
	}))
	for _, visits := range trainer.Pace.visited {
		images = append(images, int(visits))
	}
	return loss, images
}

func TestRoundsThatAreCutShortGoOnThroughTheImages(t *testing.T) {
	settings := testTraining()
	settings.LR = 0
	trainer := NewTrainer(testModel(t, 28, 1), stripes(1, 48), settings)
	whole := mustTrain(t, NewTrainer(testModel(t, 28, 1), stripes(1, 48), settings), 1)
	var visits []int
	for round := 1; round <= 3; round++ {
		var loss float64
		if loss, visits = cutAfter(t, trainer, round, 2); trainer.Pace.Done() != 2.0/6 || math.Abs(loss-whole) > whole/3 {
			t.Errorf("round %d took %g of its steps, with a loss of %g against %g", round, trainer.Pace.Done(), loss, whole)
		}
	}
	if !slices.Equal(visits, slices.Repeat([]int{1}, 48)) {
		t.Errorf("three thirds of an epoch visited the images %v times", visits)
	}
}

func TestADeadlineThatIsMetChangesNothing(t *testing.T) {
	free, timed := NewTrainer(testModel(t, 28, 1), stripes(1, 24), testTraining()), NewTrainer(testModel(t, 28, 1), stripes(1, 24), testTraining())
	timed.Pace.Deadline = time.Now().Add(time.Hour)
	if mustTrain(t, free, 1) != mustTrain(t, timed, 1) || !slices.Equal(free.model.State(), timed.model.State()) {
		t.Error("the two differ")
	}
}

func TestAPrivateRoundStopsOnlyAfterAPowerOfTwo(t *testing.T) {
	for passes, want := range map[int]int{1: 1, 3: 4, 5: 8, 9: 12} {
		pace, taken := Pace{Deadline: time.Now().Add(time.Hour)}, 0
		for range pace.Steps(12, 0, true) {
			if taken++; taken == passes {
				pace.Deadline = time.Now()
			}
		}
		if taken != want {
			t.Errorf("with the deadline at step %d it took %d steps, want %d", passes, taken, want)
		}
	}
}

func TestScaffoldTakesOutOnlyTheCorrectionThatItAdded(t *testing.T) {
	settings := testTraining()
	settings.Optimiser, settings.Schedule, settings.LR, settings.Strategy.Renewal = "sgd", "constant", 1e-9, 1
	m := testModel(t, 28, 1)
	trainer := NewTrainer(m, stripes(1, 48), settings)
	cutAfter(t, trainer, 1, 1)
	trainer.Correct(slices.Repeat([]float32{0.01}, len(m.state)))
	before := m.state[0]
	if cutAfter(t, trainer, 2, 2); math.Abs(float64(m.state[0]-before)) > 1e-5 {
		t.Errorf("with no gradient to speak of, a weight moved from %g to %g", before, m.state[0])
	}
}
