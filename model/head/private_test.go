package head

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"gonum.org/v1/gonum/stat/distuv"

	"consilium/model/privacy"
)

var testBudget = privacy.Budget{Epsilon: 2, Delta: 1e-5, Scores: 0.2, Rounds: 50}

func withPrivacy(s Settings, descents int) Settings {
	s.Privacy = &Privacy{Descents: descents, Noise: func(share float64) float64 { return math.Round(testBudget.Noise(share)*1e6) / 1e6 }}
	s.Privacy.Scores, s.Privacy.Head = testBudget.Finishing(s.Trained)
	return s
}

func TestThePrivateStepsSpendTheirShareAndNoMore(t *testing.T) {
	for _, s := range []Settings{settings(2, true, ""), settings(2, true, "sensitivity:0.9"), settings(3, false, ""), settings(3, false, "specificity:0.9")} {
		s = withPrivacy(s, 50)
		var spent float64
		for _, step := range s.Steps() {
			if spent += math.Pow(testBudget.Noise(1)/step.noise, 2); step.summarise != nil || step.clip == 0 {
				t.Errorf("the step %q is not clipped and noised", step.Name)
			}
		}
		if want := s.Privacy.Scores + s.Privacy.Head; math.Abs(spent-want) > 1e-6 {
			t.Errorf("%+v spends %g of %g", s, spent, want)
		}
	}
}

func TestAPrivateHeadLearnsAndIsCalibrated(t *testing.T) {
	random := seeded(1)
	f := federate(withPrivacy(settings(3, false, ""), 50), draw(random, testWidth, 3000, 1500, 500), Cases{}, 5, random)
	if sensitivity, overExpected := judge(f, draw(random, testWidth, 6000, 3000, 1000)); !within(sensitivity, 0.75, 0.95) || !within(overExpected, 0.8, 1.25) {
		t.Errorf("the sensitivities are %.2f, and observed over expected %.2f", sensitivity, overExpected)
	}
}

// audit hides a patient with many images, as far out and as wrongly labelled as can be, in half of its runs of all the steps.
// It guesses by the likelihood ratio, and returns the ε that the guesses prove with 99.9% confidence.
func audit(t *testing.T, s Settings, noiseScale float64) (proved float64) {
	const runs, copies = 4000, 3
	random := seeded(2)
	with := draw(random, testWidth, 400, 400)
	without := with
	with.Features[0], with.Logits[0] = slices.Repeat([]float32{1e4}, testWidth), []float32{-1e4, 1e4}
	with.Units, without.Units = [][]int{slices.Repeat([]int{0}, copies)}, nil

	var scores [2][runs]float64
	var information float64
	f := new(Findings)
	for _, step := range s.Steps() {
		answer := func(c Cases, random *rand.Rand) []float64 {
			step.random = func() *rand.Rand { return random }
			return total{lanes: step.sum(f, c)}.reals()[:step.Lanes-1]
		}
		effect, deviation := difference(answer(with, seeded(3)), answer(without, seeded(3))), step.noise*step.clip
		if norm := math.Sqrt(dot(effect, effect)); norm > step.clip+1e-4 {
			t.Errorf("one patient moves the step %q by %g, and the clip is %g", step.Name, norm, step.clip)
		}
		information += dot(effect, effect) / deviation / deviation
		planned := step.noise
		step.noise *= noiseScale
		for run := range runs {
			scores[0][run] += dot(effect, answer(without, random)) / deviation / deviation
			scores[1][run] += dot(effect, answer(with, random)) / deviation / deviation
		}
		step.noise = planned
		step.Derive(f, Sum{step.sum(f, draw(random, testWidth, 400, 400)), true, true})
	}
	cuts := []float64{information / 2, math.Sqrt(information), 2 * math.Sqrt(information)}
	for _, cut := range cuts {
		var above [2]float64
		for side := range scores {
			above[side] = float64(len(slices.DeleteFunc(slices.Clone(scores[side][:]), func(score float64) bool { return score <= cut })))
		}
		if doubt := 0.001 / float64(2*len(cuts)); above[1] > 0 { // of each of Clopper and Pearson's bounds
			least, most := distuv.Beta{Alpha: above[1], Beta: runs - above[1] + 1}.Quantile(doubt), distuv.Beta{Alpha: above[0] + 1, Beta: runs - above[0]}.Quantile(1-doubt)
			proved = max(proved, math.Log(max(least-testBudget.Delta, 1e-9)/most))
		}
	}
	return proved
}

func TestACanaryInTheStepsProvesLessThanTheClaimAndMoreWithoutNoise(t *testing.T) {
	for _, trained := range []bool{false, true} {
		s := withPrivacy(settings(2, trained, "sensitivity:0.9"), 5)
		noised, bare := audit(t, s, 1), audit(t, s, 1e-6)
		t.Logf("trained %t: the canary proves ε ≥ %.2f, and without noise ε ≥ %.2f", trained, noised, bare)
		if noised > testBudget.Epsilon || bare <= testBudget.Epsilon || !trained && noised < 0.1 {
			t.Errorf("the claim is %g", testBudget.Epsilon)
		}
	}
}
