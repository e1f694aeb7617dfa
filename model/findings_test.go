package model

import (
	"math"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"consilium/model/head"
	"consilium/model/internal/nn"
)

func TestTheLossOfFindingsLeavesTheUnknownOut(t *testing.T) {
	logits, marks := []float32{2, -1, 5, 0.5}, [][]int8{{1, 0}, {-1, 0}}
	grad := slices.Repeat([]float32{9}, len(logits))
	loss := nn.Loss{}.OfFindings(grad, logits, marks)
	softplus := func(z float64) float64 { return math.Log1p(math.Exp(z)) }
	sigmoid := func(z float64) float32 { return float32(1 / (1 + math.Exp(-z))) }
	want := []float32{(sigmoid(2) - 1) / 2, sigmoid(-1) / 2, 0, sigmoid(0.5) / 2}
	if math.Abs(loss-(softplus(-2)+softplus(-1)+softplus(0.5))/4) > 1e-6 || !slices.EqualFunc(grad, want, func(a, b float32) bool { return max(a-b, b-a) < 1e-6 }) {
		t.Errorf("the loss is %v and its gradient %v, not %v", loss, grad, want)
	}
}

func TestAFileKeepsItsFindingsAndThresholds(t *testing.T) {
	m, err := New(Spec{Name: "cnn_small", Size: 28, Channels: 1, Classes: []string{"a", "b"}, Multilabel: true}, 1)
	if err != nil {
		t.Fatal(err)
	}
	reload := func(detectors ...head.Detector) (*Model, error) {
		m.SetDetectors(detectors)
		file, _ := os.Create(filepath.Join(t.TempDir(), "model.safetensors"))
		if m.Save(file) != nil || file.Close() != nil {
			t.Fatal("the model cannot be saved")
		}
		return Load(file.Name())
	}
	loaded, err := reload(head.Detector{Threshold: 0.1}, head.Detector{Threshold: 1})
	if err != nil || !loaded.Spec().Multilabel || !slices.Equal(loaded.Thresholds(), []float64{0.1, 1}) {
		t.Fatalf("it loads as %+v (%v)", loaded, err)
	}
	if named, first := loaded.detect([]float32{0.2, 1}); !slices.Equal(named, []int{0}) || first != 0 {
		t.Errorf("it names %v, and first %d", named, first)
	}
	if _, err := reload(head.Detector{Threshold: 0.1}); err == nil {
		t.Error("one threshold for two findings was taken")
	}
}
