package model

import (
	"fmt"
	"image"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"consilium/model/data"
)

func caseSpec(name string, size int) Spec {
	return Spec{Name: name, Size: size, Channels: 1, Classes: []string{"clear", "spot"}, Norm: "group", Unit: data.CaseUnit}
}

// spotted is noise. Each odd case has a bright square, in the slice with its own number.
func spotted(spec Spec, count, length int) *data.Set {
	set, random := data.NewSet(spec.DataOptions()), rand.New(rand.NewPCG(1, 0))
	for n := range count {
		var images []image.Image
		for slice := range length {
			img := image.NewGray(image.Rect(0, 0, spec.Size, spec.Size))
			for i := range img.Pix {
				if img.Pix[i] = uint8(random.IntN(100)); n%2 == 1 && slice == n%length && i/spec.Size/8 == 1 && i%spec.Size/8 == 1 {
					img.Pix[i] = 255
				}
			}
			images = append(images, img)
		}
		set.AddCase(fmt.Sprint(n), n%2, images)
	}
	return set
}

func caseGradient(t *testing.T, m *Model, set *data.Set, batch int) []float32 {
	trainer := NewTrainer(m, set, Training{Batch: batch})
	trainer.caseGrad = make([]float32, len(m.state))
	must(trainer.addCaseGradient(t.Context(), 1, 1, nil))
	return trainer.caseGrad
}

func TestACasesGradientIsExactWhateverTheBatch(t *testing.T) {
	for _, spec := range []Spec{caseSpec("cnn", 28), caseSpec("cnn_small", 28), caseSpec("vit_tiny_patch16_224", 32)} {
		m, set := must(New(spec, 1)), spotted(spec, 2, 6)
		grad := caseGradient(t, m, set, 1)
		if atOnce := caseGradient(t, m, set, 8); distance(grad, atOnce) > 1e-3 {
			t.Errorf("%s: the gradient depends on the batch", spec.Name)
		}
		// Along the gradient, the loss must rise by its length.
		var squares float64
		for _, g := range grad {
			squares += float64(g) * float64(g)
		}
		start, step := m.State(), 1e-2/squares
		lossAt := func(step float64) float64 {
			moved := slices.Clone(start)
			for i, g := range grad {
				moved[i] += float32(step) * g
			}
			check(t, m.SetState(moved))
			return -math.Log(must(m.Outcomes(t.Context(), set))[1].Scores[1])
		}
		if slope := (lossAt(step) - lossAt(-step)) / (2 * step); math.Abs(slope/squares-1) > 0.03 {
			t.Errorf("%s: the slope is %g, want %g", spec.Name, slope, squares)
		}
	}
}

func TestAPrivateUnitGivesOneGradientOfItsOwn(t *testing.T) {
	spec := caseSpec("cnn_small", 28)
	set := spotted(spec, 3, 6)
	trainer := privateTrainer(t, spec, set)
	trainer.random = rand.NewPCG(1, 1)
	var given [][]float32
	check(t, trainer.unitGradients(t.Context(), []int{0, 1}, func(g []float32) { given = append(given, trainer.unpacked(g)) }))
	if alone := caseGradient(t, trainer.model, set, 4); len(given) != 2 || !slices.Equal(given[1], alone) {
		t.Errorf("%d gradients, and the second should be that of its case alone", len(given))
	}
}

func TestTheSliceWithTheSpotDecides(t *testing.T) {
	spec := caseSpec("cnn_small", 28)
	m, set := must(New(spec, 1)), spotted(spec, 24, 7)
	must(NewTrainer(m, set.Subset(upTo(16)), Training{Epochs: 4, Batch: 2, Rounds: 1, LR: 1e-3}).Round(t.Context(), 1, nil))
	m = must(loadBytes(t, savedBytes(t, m)))
	outcomes := must(m.Outcomes(t.Context(), set))
	for i := 16; i < set.Len() && m.Spec().OfCases(); i++ {
		pool := m.NewPool()
		for _, slice := range rand.Perm(7) {
			pool.Add(slice, must(set.Case(i).Picture(slice)))
		}
		answer := pool.Classify()
		if answer.Class != i%2 || float64(answer.Probabilities[1]) != outcomes[i].Scores[1] {
			t.Errorf("case %d gets %+v, and %+v in its set", i, answer, outcomes[i])
		}
		if top := pool.Deciding(1)[0]; i%2 == 1 && (top.Slice != i%7 || top.Share < 0.5) {
			t.Errorf("case %d is decided by %+v", i, top)
		}
		with := func(slice int) float32 {
			pixels := data.Input(must(set.Case(i).Picture(slice)), spec.DataOptions())
			return must(pool.PredictWith(i%7, batchOf(m, pixels))).Float32s()[1]
		}
		if own, blank := with(i%7), with((i+1)%7); own != answer.Probabilities[1] || blank > 0.5 {
			t.Errorf("case %d gets %g with its own slice, and %g with a clear one in its place", i, own, blank)
		}
	}
	if !m.Spec().OfCases() {
		t.Error("the file has lost its unit")
	}
}

// The time should follow the slices.
func BenchmarkCase(b *testing.B) {
	for _, length := range []int{40, 400} {
		b.Run(fmt.Sprint(length), func(b *testing.B) {
			spec := caseSpec("cnn", 32)
			trainer := NewTrainer(must(New(spec, 1)), spotted(spec, 2, length), Training{Batch: 4})
			for b.Loop() {
				must(trainer.caseStep(b.Context(), []int{0, 1}, 1e-4))
			}
		})
	}
}
