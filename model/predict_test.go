package model

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"gorgonia.org/tensor"

	"consilium/model/internal/kernel"
	"consilium/model/internal/nn"
)

func noiseBatch(m *Model, n int) *tensor.Dense {
	set, pixels := noise(m.spec, n), make([]float32, n*m.imageLen())
	for i := range n {
		if err := set.Image(i, pixels[i*m.imageLen():][:m.imageLen()]); err != nil {
			panic(err)
		}
	}
	return batchOf(m, pixels)
}

func batchOf(m *Model, pixels []float32) *tensor.Dense {
	s := m.spec
	return tensor.New(tensor.WithShape(len(pixels)/m.imageLen(), s.Size, s.Size, s.Channels), tensor.WithBacking(pixels))
}

func mustPredict(t *testing.T, m *Model, images *tensor.Dense) []float32 {
	t.Helper()
	probabilities, err := m.Predict(images)
	if err != nil {
		t.Fatal(err)
	}
	return probabilities.Float32s()
}

func TestPredictionDoesNotDependOnTheBatch(t *testing.T) {
	m := testModel(t, 31, 3)
	images := noiseBatch(m, 50) // more than one inner batch
	all := mustPredict(t, m, images)
	for i := range 50 {
		one := mustPredict(t, m, batchOf(m, images.Float32s()[i*m.imageLen():][:m.imageLen()]))
		expectNear(t, fmt.Sprint("image ", i), all[3*i:], one, 0)
		expectNear(t, "sum", []float32{one[0] + one[1] + one[2]}, []float32{1}, 1e-6)
	}
	view, err := images.Slice(tensor.S(2, 10, 2))
	if err != nil {
		t.Fatal(err)
	}
	expectNear(t, "view", mustPredict(t, m, view.(*tensor.Dense))[3:], all[3*4:3*5], 0)
}

func TestModelsThatShareAWorkspaceKeepTheirOwnWeights(t *testing.T) {
	a := testModel(t, 28, 1)
	b, err := New(a.Spec(), 2)
	if err != nil {
		t.Fatal(err)
	}
	images := noiseBatch(a, 1)
	fromB, fromA := mustPredict(t, b, images), mustPredict(t, a, images)
	if slices.Equal(fromA, fromB) {
		t.Fatal("two seeds predict the same")
	}
	if err := a.SetState(b.State()); err != nil {
		t.Fatal(err)
	}
	expectNear(t, "after SetState", mustPredict(t, a, images), fromB, 0)
}

func TestKernelsPredictAlike(t *testing.T) {
	var want []float32
	for _, name := range slices.Backward(kernel.Names()) {
		m, err := newModel(testSpec(29, 1), 1, name)
		if err != nil {
			t.Fatal(err)
		}
		got := mustPredict(t, m, noiseBatch(m, 2))
		if name == "portable" {
			want = got
		}
		expectNear(t, name, got, want, 1e-6)
	}
}

func TestPredictRefusesBadImages(t *testing.T) {
	m := testModel(t, 28, 1)
	broken := noiseBatch(m, 2)
	broken.Float32s()[800] = float32(math.NaN())
	for cause, images := range map[string]*tensor.Dense{
		"no images":      nil,
		"(1, 28, 28, 3)": tensor.New(tensor.WithShape(1, 28, 28, 3), tensor.Of(tensor.Float32)),
		"float64":        tensor.New(tensor.WithShape(1, 28, 28, 1), tensor.Of(tensor.Float64)),
		"image 1":        broken,
	} {
		_, err := m.Predict(images)
		expectError(t, err, cause)
	}
	_, err := m.Saliency(noiseBatch(m, 1), []int{3})
	expectError(t, err, "no class 3")
	_, err = m.Saliency(noiseBatch(m, 1), nil)
	expectError(t, err, "one class for each")
}

// With no biases, scaling the activations a scales the logits. So by Euler's
// theorem a logit equals Σ a·da, which checks both of Saliency's results.
func TestSaliencyIsTheLogitsGradient(t *testing.T) {
	for _, c := range []struct{ size, side, channels int }{{28, 7, 128}, {55, 13, 128}, {56, 7, 256}} {
		const n = 12
		m := testModel(t, c.size, 1)
		for _, p := range m.params {
			if strings.HasSuffix(p.Name, ".bias") {
				clear(p.Of(m.state))
			}
		}
		images, classes := noiseBatch(m, n), slices.Repeat([]int{0, 1, 2}, n/3)
		b := must(m.Saliency(images, classes))[0]
		a, da := b.Activations, b.Gradients
		if want := (tensor.Shape{n, c.side, c.side, c.channels}); !a.Shape().Eq(want) || !da.Shape().Eq(want) {
			t.Fatalf("size %d: shapes %v and %v, want %v", c.size, a.Shape(), da.Shape(), want)
		}
		got, want, gradients := make([]float32, n), make([]float32, n), da.Float32s()
		for i, v := range a.Float32s() {
			got[i*n/len(gradients)] += v * gradients[i]
		}
		m.infer(m.plan, images.Float32s(), nn.Pass{}, func(w *workspace, first int, logits []float32) {
			for i := range w.pass.N {
				want[first+i] = logits[3*i+classes[first+i]]
			}
		})
		expectNear(t, fmt.Sprint("size ", c.size), got, want, 1e-3*float64(max(slices.Max(want), -slices.Min(want))))
	}
}
