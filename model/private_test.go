package model

import (
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"consilium/model/data"
	"consilium/model/internal/weights"
	"consilium/model/metrics"
	"consilium/model/privacy"
)

var testPlan = privacy.Plan{Budget: privacy.Budget{Epsilon: 8, Delta: 1e-5, Scores: 0.2, Rounds: 3}, Clip: 1, Size: 300}

// privateTrainer has no augmentation, no dropout and weights that are all alive.
func privateTrainer(t testing.TB, spec Spec, set *data.Set) *Trainer {
	m, random := must(New(spec, 1)), rand.New(rand.NewPCG(1, 1))
	for _, p := range m.params {
		for i := 0; i < p.Len && len(p.Dims) == 1; i++ {
			p.Of(m.state)[i] += 0.1 * random.Float32()
		}
	}
	trainer := NewTrainer(m, set, Training{Epochs: 1, Batch: 4, Rounds: 3, Privacy: &testPlan})
	if _, _, err := trainer.privateSteps(t.Context(), 0); err != nil {
		t.Fatal(err)
	}
	trainer.private.borrowSums()
	trainer.random = nil
	return trainer
}

func (t *Trainer) unpacked(packed []float32) []float32 {
	full := make([]float32, len(t.model.state))
	for _, p := range t.model.params {
		if p.Trained() {
			copy(p.Of(full), packed[p.Packed:])
		}
	}
	return full
}

func (t *Trainer) normalised(indices ...int) (images []float32, labels []int) {
	w := t.model.borrow(len(indices))
	defer w.release()
	if err := t.load(w, indices); err != nil {
		panic(err)
	}
	return slices.Clone(w.images), slices.Clone(t.labels)
}

func TestEachUnitGetsItsOwnGradientFromOnePass(t *testing.T) {
	for _, spec := range []Spec{
		{Name: "cnn_small", Size: 37}, {Name: "cnn", Norm: "group"}, {Name: "cnn", Norm: "fixed"}, {Name: resnet18, Norm: "group"},
		{Name: resnet18, Norm: "fixed", Freeze: 3}, {Name: resnet18, Freeze: 4, Head: "mlp"}, {Name: "efficientnet_b0", Norm: "group"},
		{Name: "densenet121", Norm: "group", Freeze: 2}, {Name: vitTiny, Patch: 8}, {Name: "swin_tiny_patch4_window7_224", Freeze: 2},
		{Name: dinov2, Size: 42, Freeze: 3},
	} {
		spec.Size, spec.Channels, spec.Classes = max(spec.Size, 32), 1, testSpec(0, 0).Classes
		trainer := privateTrainer(t, spec, noise(spec, 6))
		// The last unit lies across two passes.
		trainer.private.units = [][]int{{5}, {0}, {1}, {2, 3, 4}}
		var gradients [][]float32
		check(t, trainer.unitGradients(t.Context(), []int{1, 2, 3}, func(gradient []float32) { gradients = append(gradients, trainer.unpacked(gradient)) }))
		for i, unit := range trainer.private.units[1:] {
			images, labels := trainer.normalised(unit...)
			_, want := forward(trainer.model, images, labels)
			if off := distance(gradients[i], want) / norm(want); !(off < 1e-4) {
				t.Errorf("%s with %q: the unit %v is off by %.1e", spec.Name, spec.Norm, unit, off)
			}
		}
	}
}

func TestClippedGradientsMatchOpacus(t *testing.T) {
	needPython(t, "opacus", "timm")
	dir, sums := t.TempDir(), map[*Trainer][]float32{}
	for _, spec := range []Spec{named("cnn_small", 40, 3), named("cnn", 28, 1), named(vitTiny, 32, 1)} {
		spec.Norm = "group"
		trainer, all := privateTrainer(t, spec, noise(spec, 6)), []int{0, 1, 2, 3, 4, 5}
		var norms []float64
		check(t, trainer.unitGradients(t.Context(), all, func(gradient []float32) { norms = append(norms, norm(gradient)) }))
		slices.Sort(norms)
		clip := (norms[2] + norms[3]) / 2 // so that half are clipped
		check(t, privacy.Mechanism{Rate: 1}.Step(privacy.Random(), trainer.private.sum, clip, len(all), func(drawn []int, add func([]float32)) error {
			return trainer.unitGradients(t.Context(), drawn, add)
		}))
		sums[trainer] = trainer.unpacked(trainer.private.sum)
		images, labels := trainer.normalised(all...)
		batch := map[string]any{"images": images, "shape": []int{-1, spec.Size, spec.Size, spec.Channels}, "labels": labels, "clip": clip}
		check(t, os.WriteFile(filepath.Join(dir, spec.Name+".json"), must(json.Marshal(batch)), 0o600))
		check(t, os.WriteFile(filepath.Join(dir, spec.Name+".model"), savedBytes(t, trainer.model), 0o600))
	}
	askPython(t, "private.clipped", dir)
	for trainer, got := range sums {
		name, want := trainer.model.spec.Name, slices.Clone(got)
		check(t, must(weights.Read(filepath.Join(dir, name+".expected"))).Fill(trainer.model.params, want))
		off, report := distance(got, want)/norm(want), t.Logf
		if !(off <= 1e-4) {
			report = t.Errorf
		}
		report("%s is off by %.1e", name, off)
	}
}

// BenchmarkPrivateTraining times whole steps here and then in Opacus, at a batch of 128.
func BenchmarkPrivateTraining(b *testing.B) {
	needPython(b, "opacus", "timm")
	for _, spec := range []Spec{named("cnn_small", 28, 1), named("cnn", 28, 1), named("cnn", 64, 3)} {
		b.Run(fmt.Sprint(spec.Name, "-", spec.Size), func(b *testing.B) {
			const images = 512
			spec.Norm = "group"
			plan, m := testPlan, must(New(spec, 1))
			plan.Size = images
			trainer := NewTrainer(m, noise(spec, images), Training{Epochs: 1, Batch: 128, Rounds: 3, LR: 0.01, Optimiser: "sgd", Privacy: &plan})
			ours := images / must(medianTime(b.Context(), 3*time.Second, func() error { _, err := trainer.Round(b.Context(), 1, nil); return err }))
			dir := b.TempDir()
			if err := os.WriteFile(filepath.Join(dir, "m.model"), savedBytes(b, m), 0o600); err != nil {
				b.Fatal(err)
			}
			askPython(b, "private.speed", dir)
			b.ReportMetric(ours, "images/s")
			b.ReportMetric(must(strconv.ParseFloat(string(must(os.ReadFile(filepath.Join(dir, "m.speed")))), 64)), "opacus-images/s")
		})
	}
}

func TestPrivateTrainingLearnsGivesNoLossAndNeverRepeats(t *testing.T) {
	var states [][]float32
	for range 2 {
		m := must(New(named("cnn_small", 28, 1), 1))
		trainer := NewTrainer(m, stripes(1, 300), Training{Epochs: 3, Batch: 60, Rounds: 3, LR: 0.5, Optimiser: "sgd", Augment: light, Privacy: &testPlan})
		if loss := mustTrain(t, trainer, 1) + mustTrain(t, trainer, 2) + mustTrain(t, trainer, 3); loss != 0 {
			t.Errorf("the loss is given as %g", loss)
		}
		if scores, _, err := m.Evaluate(t.Context(), stripes(2, 60)); err != nil || scores.Accuracy < 0.8 {
			t.Errorf("the accuracy is %g (%v)", scores.Accuracy, err)
		}
		states = append(states, m.State())
	}
	if slices.Equal(states[0], states[1]) {
		t.Error("the noise follows the seed")
	}
}

// With no gradient to add, a round of SGD moves each weight by its noise alone.
func TestATrainerAddsThePlannedNoise(t *testing.T) {
	plan, m := testPlan, must(New(named("cnn_small", 28, 1), 1))
	plan.Clip = 3
	trainer := NewTrainer(m, stripes(1, 1), Training{Epochs: 2, Batch: 100, Rounds: 3, LR: 1e-3, Optimiser: "sgd", Privacy: &plan})
	before, mechanism := m.State(), plan.Training(100, 2)
	mustTrain(t, trainer, 1)
	got, want := distance(before, m.state)/math.Sqrt(float64(len(before))), 1e-3*mechanism.Noise*plan.Clip*math.Sqrt(6)/100
	if mechanism.Steps != 6 || math.Abs(got/want-1) > 0.05 {
		t.Errorf("in %d steps a weight moved by %g, want %g", mechanism.Steps, got, want)
	}
}

func TestBatchNormIsRefusedUnderPrivacy(t *testing.T) {
	_, err := NewTrainer(testModel(t, 28, 1), stripes(1, 9), Training{Epochs: 1, Batch: 4, Rounds: 3, Privacy: &testPlan}).Round(t.Context(), 1, nil)
	expectError(t, err, "BatchNorm")
}

func TestPrivateScoresAreTheExactOnesPlusTheirNoise(t *testing.T) {
	spec := named("cnn_small", 28, 1)
	spec.Classes = spec.Classes[:2]
	m, set := must(New(spec, 1)), noise(spec, 40)
	exact, _, err := m.Evaluate(t.Context(), set)
	check(t, err)
	for name, release := range map[string]func(noise float64) (metrics.Tally, error){
		"validation": func(noise float64) (metrics.Tally, error) { return m.ValidatePrivately(t.Context(), set, noise) },
		"test":       func(noise float64) (metrics.Tally, error) { return m.TestPrivately(t.Context(), set, noise) },
	} {
		bare := must(release(0))
		if got := bare.Metrics(spec.Classes); fmt.Sprint(got.Confusion) != fmt.Sprint(exact.Confusion) || bare.Loss != 0 {
			t.Errorf("%s: the matrix is %v, want %v, and the loss is %d", name, got.Confusion, exact.Confusion, bare.Loss)
		}
		var squares, claimed float64
		for range 100 {
			noised := must(release(20))
			for i := range 4 {
				squares, claimed = squares+math.Pow(float64(noised.Counts[i]-bare.Counts[i]), 2), claimed+float64(noised.Variance)
			}
		}
		if math.Abs(squares/claimed-1) > 0.5 || claimed < 400*20*20 {
			t.Errorf("%s: the variance is %g, and is given as %g", name, squares/400, claimed/400)
		}
	}
}

func TestThresholdLiesBetweenTheClassesAndTravelsInTheFile(t *testing.T) {
	tally := metrics.Tally{Counts: make([]int64, metrics.TallyLen(2)), LogOdds: [2]int64{100, 2000}, Variance: 100}
	copy(tally.Counts, []int64{20, 80, 0, 400})
	if got := tally.Threshold(); got != 3 {
		t.Errorf("means of 1 and 5 give %g", got)
	}
	if tally.Variance = 2000; tally.Threshold() != 0 {
		t.Error("a class that the noise hides moved the threshold")
	}
	spec := named("cnn_small", 28, 1)
	spec.Classes = spec.Classes[:2]
	m := must(New(spec, 1))
	images := noiseBatch(m, 1)
	logOdds := func(p float64) float64 { return math.Log(p / (1 - p)) }
	before := logOdds(float64(mustPredict(t, m, images)[1]))
	m.SetThreshold(3)
	m.StatePrivacy(2, 1e-5, "patient")
	file := savedBytes(t, must(loadBytes(t, savedBytes(t, m))))
	header, _ := splitFile(file)
	if after := logOdds(float64(mustPredict(t, must(loadBytes(t, file)), images)[1])); math.Abs(before-after-3) > 1e-4 {
		t.Errorf("the log-odds went from %g to %g", before, after)
	}
	for _, want := range []string{`"threshold":"0.95257"`, `"privacy.epsilon":"2"`, `"privacy.delta":"1e-05"`, `"privacy.unit":"patient`} {
		if !strings.Contains(header, want) {
			t.Errorf("the file lacks %s", want)
		}
	}
}
