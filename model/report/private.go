package report

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"

	"consilium/model/internal/nn"
	"consilium/model/privacy"
)

// Under privacy, a patient's gradient must depend on no other patient, and nothing else may depend on any. So the features'
// statistics are not measured, classes are not weighed, and no report is rated against the others. The vocabulary and the terms are public.

// ErrPrivateReward refuses the reward stage under privacy.
var ErrPrivateReward = errors.New("the reward stage cannot train privately, as it weighs each draft against other patients' rewards; leave out report.reward_from")

// The notes of a private model, as a classifier's file has them.
const epsilonKey, deltaKey, unitKey = "privacy.epsilon", "privacy.delta", "privacy.unit"

// StatePrivacy notes in the model's file the most that any site has spent on it.
func (m *Model) StatePrivacy(epsilon, delta float64, unit string) {
	m.notes[epsilonKey], m.notes[deltaKey], m.notes[unitKey] = fmt.Sprint(epsilon), fmt.Sprint(delta), unit
}

// privateTraining is DP-SGD's part of a Trainer.
type privateTraining struct {
	privacy.Mechanism
	secret *rand.Rand
	units  [][]int
	sum    []float32 // of all that follows the statistics
}

// preparePrivately replaces what training would take from the set as a whole.
func (t *Trainer) preparePrivately() {
	m, s := t.model, &t.settings
	if t.private == nil {
		t.private = &privateTraining{s.Privacy.Training(s.Batch, s.Epochs), privacy.Random(), t.set.Units(), make([]float32, len(m.state)-m.params[headAt].Offset)}
		for i := range t.examples {
			t.examples[i].typicality = typicalityCue
		}
		even := make([]int, len(t.classWeights))
		for class := range even {
			even[class] = 1
		}
		t.classWeights = nn.ClassWeights(even)
	}
	if variance := m.params[varianceAt].Of(m.state); !m.measured() {
		for i := range variance {
			variance[i] = 1
		}
	}
	// With a known seed, one more patient would change the dropout of all that follow.
	t.random.Seed(t.private.secret.Uint64(), t.private.secret.Uint64())
}

// privateGradient sets n.grad to the noised mean of the clipped gradients of a sample of the patients.
func (t *Trainer) privateGradient(ctx context.Context, n *network) error {
	p, plan := t.private, t.settings.Privacy
	grad := n.grad[t.model.params[headAt].Offset:]
	err := p.Step(p.secret, p.sum, plan.Clip, len(p.units), func(drawn []int, add func([]float32)) error {
		for _, unit := range drawn {
			if _, err := t.gradient(ctx, n, p.units[unit]); err != nil || ctx.Err() != nil {
				return errors.Join(err, ctx.Err())
			}
			add(grad)
		}
		return nil
	})
	expected := float32(p.Rate * float64(plan.Size))
	for i, sum := range p.sum {
		grad[i] = sum / expected
	}
	return err
}
