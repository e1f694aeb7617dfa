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
	"testing"

	"gonum.org/v1/gonum/stat"
	"gorgonia.org/tensor"

	"consilium/model"
	"consilium/model/data"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func widened(values []float32) (wide []float64) {
	for _, v := range values {
		wide = append(wide, float64(v))
	}
	return wide
}

func TestMapsMatchTheGradCAMPackageAndADirectRollout(t *testing.T) {
	if exec.Command("python3", "-c", "import importlib.util as u; assert u.find_spec('pytorch_grad_cam') and u.find_spec('timm')").Run() != nil {
		t.Skip("this test needs python3 with grad-cam and timm")
	}
	dir, ours := t.TempDir(), map[string]map[string]grid{}
	for name, size := range map[string]int{"cnn": 64, "resnet18": 224, "vit_tiny_patch16_224": 112, "swin_tiny_patch4_window7_224": 224} {
		m := must(model.New(model.Spec{Name: name, Size: size, Channels: 1, Classes: []string{"a", "b", "c"}}, 1))
		random, pixels, state, at := rand.New(rand.NewPCG(1, 1)), make([]float32, size*size), m.State(), 0
		for _, part := range m.Tensors() { // so that no block is switched off, as a ResNet's start
			for i := 0; i < part.Len && len(part.Shape) == 1; i++ {
				state[at+i] += 0.2 * random.Float32()
			}
			at += part.Len
		}
		for i := range pixels {
			pixels[i] = float32(0.4+0.3*math.Sin(9*float64(i%size)/float64(size))*math.Cos(7*float64(i/size)/float64(size))) + 0.2*random.Float32()
		}
		var file bytes.Buffer
		if m.SetState(state) != nil || m.Save(&file) != nil {
			t.Fatal("the model cannot be saved")
		}
		class := 0
		for must(heatMap(m, pixels, class, GradCAM)).flat() {
			class++
		}
		ours[name] = map[string]grid{}
		for _, method := range Methods {
			if CheckMethod(method, m.Spec()) == nil {
				ours[name][method] = must(heatMap(m, pixels, class, method))
			}
		}
		question := must(json.Marshal(map[string]any{"pixels": pixels, "size": size, "class": class, "side": ours[name][GradCAM].width}))
		if os.WriteFile(filepath.Join(dir, name+".json"), question, 0o600) != nil || os.WriteFile(filepath.Join(dir, name+".model"), file.Bytes(), 0o600) != nil {
			t.Fatal("the case cannot be written")
		}
	}
	if out, err := exec.CommandContext(t.Context(), "python3", "-B", "testdata/maps.py", dir).CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	for name, maps := range ours {
		var theirs map[string][]float32
		if err := json.Unmarshal(must(os.ReadFile(filepath.Join(dir, name+".expected"))), &theirs); err != nil {
			t.Fatal(err)
		}
		for method, heat := range maps {
			r, report := stat.Correlation(widened(heat.cells), widened(theirs[method]), nil), t.Logf
			if !(r >= 0.99) || method == Rollout && math.Abs(float64(heat.cells[3]-theirs[method][3])) > 1e-4 {
				report = t.Errorf
			}
			report("%s, %s: the correlation is %.5f", name, method, r)
		}
	}
}

// rerandomised draws its maps from other weights than those that it predicts with (Adebayo et al. 2018).
type rerandomised struct {
	*model.Model
	other *model.Model
}

func (r rerandomised) Saliency(images *tensor.Dense, classes []int) ([]model.Branch, error) {
	return r.other.Saliency(images, classes)
}

func TestMapsFromRerandomisedWeightsLoseTheirFaithfulness(t *testing.T) {
	spec := model.Spec{Name: "cnn", Size: side, Channels: 1, Classes: []string{"level", "upright"}}
	set, random := data.NewSet(spec.DataOptions()), rand.New(rand.NewPCG(1, 1))
	for i := range 400 { // a faint bar gives the class, and bright specks give nothing
		img, corner := image.NewGray(image.Rect(0, 0, side, side)), image.Pt(random.IntN(side-8), random.IntN(side-8))
		for range 12 {
			img.Pix[random.IntN(len(img.Pix))] = 255
		}
		for along := range 8 {
			img.Pix[(corner.Y+along*(i%2))*side+corner.X+along*(1-i%2)] = 110
		}
		set.Add("", i%2, img)
	}
	m := must(model.New(spec, 1))
	must(model.NewTrainer(m, set, model.Training{Epochs: 6, Batch: 16, Rounds: 1, LR: 1e-3}).Round(t.Context(), 1, nil))
	trained := must(probe(t.Context(), m, set, 60)).Summary().Faithfulness
	var scrambled float64
	for seed := range uint64(4) {
		scrambled += must(probe(t.Context(), rerandomised{m, must(model.New(spec, 2+seed))}, set, 60)).Summary().Faithfulness / 4
	}
	t.Logf("the faithfulness is %.3f, and with maps from fresh weights %.3f", trained, scrambled)
	if trained < 0.1 || scrambled > trained/3 {
		t.Error("the maps do not depend on what was learned")
	}
}
