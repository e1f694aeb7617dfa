package metrics

import (
	"math"
	"math/rand/v2"
	"testing"
)

func TestAPrivateAUCIsShownOnlyWhereItIsNearTheTruth(t *testing.T) {
	const images, draws = 600, 100
	random := rand.New(rand.NewPCG(1, 2))
	var outcomes []Outcome
	var units [][]int
	for i := range images {
		label := min(1, i%3)
		p := float32(Sigmoid(random.NormFloat64() + 2*float64(label) - 1))
		outcomes, units = append(outcomes, NewOutcome(label, []float32{1 - p, p})), append(units, []int{i})
	}
	truth := PrivateTest(outcomes, units, 2, 0, random).Metrics(sides).AUC
	for _, c := range []struct {
		noise float64
		shown bool
	}{{1, true}, {5, true}, {15, false}} {
		var squares, expected float64
		for range draws {
			tally := PrivateTest(outcomes, units, 2, c.noise, random)
			m := tally.Metrics(sides)
			if !m.Legible() || m.HasAUC() != c.shown || len(tally.ROC(sides)) > 0 != c.shown {
				t.Fatalf("at a noise of %v the AUC is %.3f, with %d curves", c.noise, m.AUC, len(tally.ROC(sides)))
			}
			squares, expected = squares+(m.AUC-truth)*(m.AUC-truth)/draws, expected+m.aucError()/draws
		}
		if got := math.Sqrt(squares); c.shown && math.Abs(got/expected-1) > 0.3 {
			t.Errorf("at a noise of %v the AUC errs by %.3f, where %.3f was expected", c.noise, got, expected)
		}
	}
}
