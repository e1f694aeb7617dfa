package report

import (
	"math"
	"slices"
	"strings"
	"testing"

	"consilium/model/data"
	"consilium/model/privacy"
)

func privateTrainer(t *testing.T, m *Model, set *data.Set, epsilon float64) *Trainer {
	settings := DefaultTraining()
	settings.Rounds, settings.Epochs, settings.Batch = 1, 1, 4
	settings.Privacy = &privacy.Plan{Budget: privacy.Budget{Epsilon: epsilon, Delta: 1e-5, Scores: 0.2, Rounds: 1}, Clip: 0.1, Size: 8}
	trainer := NewTrainer(m, set, settings)
	check(t, trainer.prepare(t.Context(), 1, nil))
	return trainer
}

func norm(values []float32) (length float64) {
	for _, v := range values {
		length = math.Hypot(length, float64(v))
	}
	return length
}

func TestAPatientsGradientDependsOnNoOther(t *testing.T) {
	gradient := func(set *data.Set) (state, grad []float32) {
		m := newTiny()
		trainer := privateTrainer(t, m, set, 8)
		n, release := m.borrow()
		defer release()
		trainer.random.Seed(3, 3) // the same dropout
		must(trainer.gradient(t.Context(), n, []int{0}))
		return m.State(), slices.Clone(n.grad)
	}
	state, grad := gradient(cases(1, 2))
	otherState, otherGrad := gradient(cases(1, 7).WithReports(func(i int) string { return written[0] + strings.Repeat(" Old.", i) }))
	if !slices.Equal(state, otherState) || !slices.Equal(grad, otherGrad) || norm(grad) == 0 {
		t.Error("the other patients change the statistics, or this one's gradient")
	}
}

func TestAPatientIsClippedAsOneAndNoised(t *testing.T) {
	m := newTiny()
	trainer := privateTrainer(t, m, cases(1, 6), 8)
	p, clip := trainer.private, trainer.settings.Privacy.Clip
	noise := p.Noise
	sum := func(rate, noise float64) float64 {
		n, release := m.borrow()
		defer release()
		p.Rate, p.Noise, p.units = rate, noise, [][]int{{0, 1, 2, 3, 4, 5}}
		check(t, trainer.privateGradient(t.Context(), n))
		return norm(n.grad) * rate * float64(trainer.settings.Privacy.Size)
	}
	if got := sum(1, 0); math.Abs(got/clip-1) > 1e-3 {
		t.Errorf("a patient with six images adds %g, and the clip is %g", got, clip)
	}
	if got := sum(0.5, noise) / math.Sqrt(float64(len(p.sum))); math.Abs(got/(noise*clip)-1) > 0.01 {
		t.Errorf("the noise is %g, and should be %g", got, noise*clip)
	}
}

func TestAPrivateRoundKeepsItsLossAndIgnoresTheSeed(t *testing.T) {
	var states [2][]float32
	for i := range states {
		m := newTiny()
		trainer := privateTrainer(t, m, cases(1, 8), 8)
		if loss := must(trainer.Round(t.Context(), 1, nil)); loss != 0 || trainer.Pace.Done() != 1 {
			t.Errorf("the loss is %g", loss)
		}
		m.StatePrivacy(8, 1e-5, privacy.Patient)
		if states[i] = m.State(); must(Load(fileOf(t, saved(m)))).notes[epsilonKey] != "8" {
			t.Error("the file does not state ε")
		}
	}
	if slices.Equal(states[0], states[1]) {
		t.Error("the seed decides a private round")
	}
}

func TestAMaskedNumberLeavesNoTrace(t *testing.T) {
	learned := func(number string, unmasked bool) []float32 {
		m := newTiny()
		m.Unmasked = unmasked
		set := cases(1, 4).WithReports(func(i int) string { return "Code " + number + ". " + written[i%2] })
		if warned := slices.ContainsFunc(m.Warnings(set), func(w string) bool { return strings.HasPrefix(w, "Unmasked reports: 4 of 4") }); warned != unmasked {
			t.Errorf("the warnings are %q", m.Warnings(set))
		}
		return train(t, m, set, 2, func(s *Training) { s.Epochs, s.RewardFrom = 1, 2 }).State()
	}
	if !slices.Equal(learned("481516", false), learned("2 3 4 2 0 7", false)) || slices.Equal(learned("481516", true), learned("234207", true)) {
		t.Error("the number must change the weights when it is not masked, and only then")
	}
}
