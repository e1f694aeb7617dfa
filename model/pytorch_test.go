package model

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"consilium/model/internal/kernel"
	"consilium/model/internal/nn"
	"consilium/model/internal/weights"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func expected(t *testing.T, file *weights.File, name string, dims ...int) []float32 {
	t.Helper()
	p := nn.Param{Name: name, Dims: dims, Len: 1}
	for _, d := range dims {
		p.Len *= d
	}
	values := make([]float32, p.Len)
	check(t, file.Fill([]nn.Param{p}, values))
	return values
}

func norm(values []float32) (sum float64) {
	for _, v := range values {
		sum += float64(v) * float64(v)
	}
	return math.Sqrt(sum)
}

func distance(a, b []float32) float64 {
	var sum float64
	for i, v := range a {
		sum += float64(v-b[i]) * float64(v-b[i])
	}
	return math.Sqrt(sum)
}

// forward gives the logits for images that are normalised already, and with labels the gradient too.
func forward(m *Model, images []float32, labels []int) (logits, grad []float32) {
	w := m.borrow(len(images) / m.imageLen())
	defer w.release()
	if labels == nil {
		return slices.Clone(w.net.Forward(&w.pass, images)), nil
	}
	w.pass.Training, w.pass.Grad = true, make([]float32, len(m.state))
	logits = slices.Clone(w.net.Forward(&w.pass, images))
	nn.Loss{}.Of(kernel.Resize(&w.dLogits, len(logits)), logits, labels, []float32{1, 1, 1})
	w.net.Backward(&w.pass, w.dLogits)
	return logits, w.pass.Grad
}

func writeBatch(t *testing.T, path string, spec Spec, images []float32, labels []int) {
	shape := []int{-1, spec.Size, spec.Size, spec.Channels}
	check(t, os.WriteFile(path, must(json.Marshal(map[string]any{"images": images, "shape": shape, "labels": labels})), 0o600))
}

// The exported files must also load with strict=True, or the script fails.
func TestEveryModelMatchesTimm(t *testing.T) {
	needPython(t, "timm", "torchvision")
	const tolerance = 1e-3
	specs := []Spec{
		{Name: "resnet18", Size: 61, Channels: 1}, {Name: "resnet50", Size: 64, Channels: 3}, {Name: "densenet121", Size: 66, Channels: 3},
		{Name: "mobilenetv3_large_100", Size: 63, Channels: 3}, {Name: "efficientnet_b0", Size: 64, Channels: 1, Head: "mlp"},
		{Name: "vit_tiny_patch16_224", Size: 40, Channels: 1, Patch: 8}, {Name: "vit_base_patch16_224", Size: 32, Channels: 3},
		{Name: "swin_tiny_patch4_window7_224", Size: 64, Channels: 3}, {Name: dinov2, Size: 42, Channels: 1},
		{Name: "hvr18", Size: 64, Channels: 1, Patch: 32}, {Name: "hsd121", Size: 64, Channels: 1}, {Name: "hybrid_vit", Size: 48, Channels: 3},
	}
	dir, labels := t.TempDir(), []int{0, 2, 1}
	for _, spec := range slices.DeleteFunc(specs, func(s Spec) bool { return leftOut(s.Name) }) {
		spec.Classes = testSpec(0, 0).Classes
		m, random := must(New(spec, 1)), rand.New(rand.NewPCG(1, 1))
		for _, p := range m.params {
			for i := 0; i < p.Len && len(p.Dims) == 1; i++ {
				p.Of(m.state)[i] += 0.1 + 0.2*random.Float32()
			}
		}
		images := make([]float32, len(labels)*m.imageLen())
		for i := range images {
			images[i] = float32(random.NormFloat64())
		}
		stem := filepath.Join(dir, spec.Name)
		exported := must(os.Create(stem + ".model"))
		check(t, errors.Join(m.Save(exported), exported.Close()))
		writeBatch(t, stem+".json", spec, images, labels)
		askPython(t, "reference.gradients", exported.Name())
		file := must(weights.Read(stem + ".expected"))
		check(t, errors.Join(os.Remove(stem+".model"), os.Remove(stem+".expected"))) // before they reach the disk
		for _, p := range m.params {
			if strings.HasSuffix(p.Name, ".bias") {
				copy(p.Of(m.state), expected(t, file, "moved."+p.Name, p.Len))
			}
		}
		inferred, _ := forward(m, images, nil)
		trained, got := forward(m, images, labels)
		var logitError, worst float64
		for name, logits := range map[string][]float32{"inference": inferred, "training": trained} {
			want := expected(t, file, name, len(labels), 3)
			logitError = max(logitError, distance(logits, want)/norm(want))
		}
		want, worstName := slices.Clone(got), ""
		check(t, file.Fill(m.params, want))
		whole := norm(got)
		for _, p := range m.params {
			if p.Statistic {
				copy(p.Of(got), p.Of(m.state))
			}
			// A bias that BatchNorm follows has no gradient but rounding, so a tensor counts as at least a thousandth of the whole.
			if relative := distance(p.Of(got), p.Of(want)) / max(norm(p.Of(want)), whole/1000); !(relative <= worst) {
				worst, worstName = relative, p.Name
			}
		}
		report := t.Logf
		if !(logitError <= tolerance && worst <= tolerance) {
			report = t.Errorf
		}
		report("%s: the logits are off by %.1e, and the worst tensor, %s, by %.1e", spec.Name, logitError, worstName, worst)
	}
}

func TestPretrainedFilesAsOthersSaveThem(t *testing.T) {
	needPython(t, "timm", "torchvision")
	dir := t.TempDir()
	askPython(t, "reference.namings", dir)
	paths := must(filepath.Glob(filepath.Join(dir, "*.weights")))
	if len(paths) != 10 {
		t.Fatalf("the script wrote %v", paths)
	}
	for _, path := range paths {
		stem := strings.TrimSuffix(path, ".weights")
		words := strings.Split(filepath.Base(stem), "-")
		spec := testSpec(must(strconv.Atoi(words[1])), must(strconv.Atoi(words[2])))
		spec.Name = words[0]
		m, file := must(New(spec, 1)), must(weights.Read(stem+".expected"))
		err := m.Adopt(path)
		check(t, err)
		for i, name := range []string{"weight", "bias"} {
			p := m.params[len(m.params)-2+i]
			copy(p.Of(m.state), expected(t, file, name, p.Dims...))
		}
		got, _ := forward(m, expected(t, file, "images", spec.Size, spec.Size, spec.Channels), nil)
		want := expected(t, file, "logits", 1, 3)
		expectNear(t, fmt.Sprint(words), got, want, 1e-3*norm(want))
	}
}

func TestPublishedDINOv2GivesTimmsFeatures(t *testing.T) {
	needPython(t, "timm", "torchvision")
	fetched := filepath.Join(os.Getenv("CONSILIUM_WEIGHTS"), dinov2+".safetensors")
	if _, err := os.Stat(fetched); err != nil {
		t.Skipf("this test needs CONSILIUM_WEIGHTS to name the folder of 'consilium models fetch %s'", dinov2)
	}
	dir, spec := t.TempDir(), named(dinov2, 112, 3)
	spec.Normalise = must(must(ReadOrigin(fetched)).Normalise())
	m := must(New(spec, 1))
	images := noiseBatch(m, 3)
	check(t, os.Symlink(must(filepath.Abs(fetched)), filepath.Join(dir, "fetched.safetensors")))
	writeBatch(t, filepath.Join(dir, "batch.json"), spec, images.Float32s(), nil)
	askPython(t, "reference.dinov2", dir)
	want := expected(t, must(weights.Read(filepath.Join(dir, "features.expected"))), "features", 3, 768)
	for _, name := range []string{"fetched.safetensors", "timm.safetensors"} {
		check(t, m.Adopt(filepath.Join(dir, name)))
		got := slices.Concat(must(m.FeaturesOf(images))...)
		expectNear(t, name, got, want, 1e-3)
		t.Logf("%s: off by %.1e of the features' length", name, distance(got, want)/norm(want))
	}
	check(t, os.WriteFile(filepath.Join(dir, "exported"), savedBytes(t, m), 0o600))
	expectNear(t, "exported", mustPredict(t, must(Load(filepath.Join(dir, "exported"))), images), mustPredict(t, m, images), 0)
}
