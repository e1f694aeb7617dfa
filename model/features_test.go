package model

import (
	"path/filepath"
	"slices"
	"testing"

	"consilium/model/internal/nn"
)

func TestFeaturesAreTheHeadsInputsWhateverTheBatch(t *testing.T) {
	for _, info := range Catalogue() {
		if leftOut(info.Name) {
			continue
		}
		const n = 5
		spec := named(info.Name, sizeNear(info, 32), 1)
		if info.Name == "efficientnet_b0" {
			spec.Head = "mlp"
		}
		m, width := must(New(spec, 1)), spec.Width()
		images, all := noiseBatch(m, n), must(m.Features(t.Context(), noise(spec, n), ""))
		weights, bias := m.params[len(m.params)-2].Of(m.state), m.params[len(m.params)-1].Of(m.state)
		for i, features := range all {
			alone := must(m.FeaturesOf(batchOf(m, images.Float32s()[i*m.imageLen():][:m.imageLen()])))[0]
			if len(features) != width || !slices.Equal(features, alone) {
				t.Fatalf("%s: image %d has %d features of %d, or others when alone", info.Name, i, len(features), width)
			}
			logits, got := slices.Clone(bias), make([]float32, len(bias))
			for j, w := range weights {
				logits[j/width] += w * features[j%width]
			}
			nn.Softmax(got, logits)
			expectNear(t, info.Name, mustPredict(t, m, images)[i*len(got):], got, 1e-5)
		}
	}
}

// sizeNear is the least size from this one on that an architecture takes.
func sizeNear(info Info, size int) int {
	return (size + info.SizeStep - 1) / info.SizeStep * info.SizeStep
}

func TestOnlyHeadTrains(t *testing.T) {
	for _, c := range []struct {
		spec  Spec
		width int
		want  bool
	}{
		{Spec{Name: resnet18, Freeze: 4}, 512, true}, {Spec{Name: resnet18, Freeze: 3}, 512, false}, {Spec{Name: vitTiny, Freeze: 4}, 192, true},
		{Spec{Name: dinov2, Freeze: 4}, 768, true},
		{Spec{Name: resnet18, Freeze: 4, Head: "mlp"}, 128, false}, {Spec{Name: "cnn", Freeze: 4}, 128, false}, {Spec{Name: "none", Freeze: 4}, 0, false},
	} {
		if got, width := c.spec.OnlyHeadTrains(), c.spec.Width(); got != c.want || width != c.width {
			t.Errorf("%+v: got %t and a width of %d", c.spec, got, width)
		}
	}
}

func TestCachedFeaturesFollowTheWeightsBelowTheHead(t *testing.T) {
	m, dir := testModel(t, 28, 1), t.TempDir()
	set := noise(m.spec, 6)
	expectFiles := func(when string, want int) {
		t.Helper()
		if !slices.EqualFunc(must(m.Features(t.Context(), set, dir)), must(m.Features(t.Context(), set, "")), slices.Equal) {
			t.Errorf("%s, the cache gives stale features", when)
		}
		if got := len(must(filepath.Glob(filepath.Join(dir, "*", "*")))); got != want {
			t.Errorf("%s, the cache holds %d files, want %d", when, got, want)
		}
	}
	expectFiles("at first", 6)
	key, state := m.key, m.State()
	state[len(state)-1]++
	check(t, m.SetState(state))
	if expectFiles("with another head", 6); m.key != key {
		t.Error("the same weights were hashed again")
	}
	state[0]++
	check(t, m.SetState(state))
	expectFiles("with other weights", 12)
	mustTrain(t, NewTrainer(m, set, testTraining()), 1)
	expectFiles("after training", 18)
	check(t, m.PruneFeatures(t.Context(), dir, set))
	expectFiles("after pruning", 6)

	_, err := m.Features(t.Context(), noise(testSpec(32, 1), 1), dir)
	expectError(t, err, "the model takes 28 px")
}
