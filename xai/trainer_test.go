package xai

import (
	"bytes"
	"encoding/json"
	"image"
	"math"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"consilium/model"
	"consilium/model/data"
	"consilium/model/external"
	"consilium/model/metrics"
)

// blobs has a patch, whose texture is the class, somewhere in each noisy image.
func blobs(spec model.Spec, count int) *data.Set {
	set, random := data.NewSet(spec.DataOptions()), rand.New(rand.NewPCG(1, 2))
	for i := range count {
		img, left, top := image.NewGray(image.Rect(0, 0, spec.Size, spec.Size)), random.IntN(spec.Size-16), random.IntN(spec.Size-16)
		for at := range img.Pix {
			x, y := at%spec.Size-left, at/spec.Size-top
			if img.Pix[at] = uint8(random.IntN(150)); min(x, y) >= 0 && max(x, y) < 16 {
				img.Pix[at] += uint8([]int{x / 2 % 2, y / 2 % 2, 1}[i%3] * (50 + random.IntN(50)))
			}
		}
		set.Add("blob", i%3, img)
	}
	return set
}

func TestThePythonPackageScoresAsGoDoes(t *testing.T) {
	if exec.Command("python3", "-c", "import importlib.util as u; assert u.find_spec('torch') and u.find_spec('safetensors')").Run() != nil {
		t.Skip("this test needs python3 with torch and safetensors")
	}
	const probe, seed = 12, 1<<63 + 5
	spec := model.Spec{Name: "cnn", Size: 56, Channels: 1, Classes: []string{"0", "1", "2"}, Normalise: "0.5/0.25"}
	m, set, dir := must(model.New(spec, 1)), blobs(spec, 60), t.TempDir()
	training := model.NewTrainer(m, set, model.Training{Epochs: 1, Batch: 6, Rounds: 8, LR: 1e-3, Seed: 1})
	for round := range 8 {
		must(training.Round(t.Context(), round+1, nil))
	}
	pixels, labels := make([]float32, set.Len()*56*56), make([]int, set.Len())
	for i := range labels {
		labels[i], _ = set.Label(i), set.Image(i, pixels[i*56*56:])
	}
	var file bytes.Buffer
	question := must(json.Marshal(map[string]any{"pixels": pixels, "labels": labels, "size": 56, "mean": 0.5, "std": 0.25}))
	if m.Save(&file) != nil || os.WriteFile(filepath.Join(dir, "model"), file.Bytes(), 0o600) != nil || os.WriteFile(filepath.Join(dir, "case.json"), question, 0o600) != nil {
		t.Fatal("the case cannot be written")
	}
	program := external.Program{
		Command: []string{"python3", "-B", "testdata/trainer.py"}, Data: dir, Env: []string{"PYTHONPATH=" + must(filepath.Abs("../model/external/python"))},
	}
	start, _, err := external.Describe(t.Context(), program)
	if err != nil {
		t.Fatal(err)
	}
	trainer := external.Supervise(program, start, nil)
	defer trainer.Close()

	var worst float64
	same := func(what string, ours, theirs float64) {
		t.Helper()
		if worst = max(worst, math.Abs(ours-theirs)); !(math.Abs(ours-theirs) <= 1e-3) {
			t.Errorf("%s is %v in Go and %v in Python", what, ours, theirs)
		}
	}
	for _, method := range []string{GradCAM, GradCAMPlusPlus} {
		theirs := must(trainer.Score(t.Context(), start.State(), external.Scoring{Split: external.Validation, Probe: probe, Method: method, Seed: seed}))
		scores, maps, err := Probe(t.Context(), m, set, probe, seed, method)
		if err != nil || len(theirs.Maps) != probe || scores.Blank > probe/4 {
			t.Fatal(err, len(theirs.Maps), scores)
		}
		for i, ours := range maps {
			same("the image", float64(ours.Image), float64(theirs.Maps[i].Image))
			same("Deletion AUC", ours.DeletionAUC, theirs.Maps[i].DeletionAUC)
			same("faithfulness", ours.Faithfulness, theirs.Maps[i].Faithfulness)
			same("the increase in confidence", ours.IncreaseInConfidence, theirs.Maps[i].Increase)
		}
	}
	var own struct {
		metrics.Metrics
		DeletionAUC float64 `json:"deletion_auc"`
	}
	ours, _, err := m.Evaluate(t.Context(), set)
	if err != nil || json.Unmarshal(must(os.ReadFile(filepath.Join(dir, "own.json"))), &own) != nil || !slices.EqualFunc(ours.Confusion, own.Confusion, slices.Equal) {
		t.Fatal(err, ours.Confusion, own.Confusion)
	}
	if ours.Accuracy < 0.5 {
		t.Fatalf("at an accuracy of %v, the model tells too little apart for a comparison", ours.Accuracy)
	}
	for name, both := range map[string][2]float64{
		"accuracy": {ours.Accuracy, own.Accuracy}, "precision": {ours.Precision, own.Precision}, "recall": {ours.Recall, own.Recall},
		"macro-F1": {ours.MacroF1, own.MacroF1}, "weighted F1": {ours.WeightedF1, own.WeightedF1}, "AUC": {ours.AUC, own.AUC}, "loss": {ours.Loss, own.Loss},
		"explain's Deletion AUC": {must(Explain(m, must(set.Picture(0)), -1, GradCAM)).DeletionAUC, own.DeletionAUC},
	} {
		same(name, both[0], both[1])
	}
	t.Logf("at an accuracy of %.3f, the largest difference is %.1e", ours.Accuracy, worst)
}
