//go:build unix && drills

package external

import (
	"fmt"
	"image"
	"image/png"
	"math"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"consilium/model"
	"consilium/model/data"
	"consilium/model/strategy"
)

// startTorch runs the checkout's consilium.torch on the CPU. Several processes meet through files, so that torchrun opens no port.
func startTorch(t *testing.T, processes int, flags ...string) *Device {
	t.Helper()
	if exec.Command("python3", "-c", "import importlib.util as u; assert u.find_spec('torch')").Run() != nil {
		t.Skip("this test needs python3 with torch")
	}
	command := []string{"python3", "-B"}
	if processes > 1 {
		command = append(command, "-m", "torch.distributed.run", "--rdzv-backend=c10d", "--rdzv-conf=store_type=file", "--local-addr=127.0.0.1", "--nproc-per-node", strconv.Itoa(processes))
	}
	d := SuperviseDevice(Program{
		Command: slices.Concat(command, []string{"-m", "consilium.torch", "--device=cpu"}, flags), Dir: "python",
		Env: []string{"TORCH_DISABLE_SHARE_RDZV_TCP_STORE=1", "OMP_NUM_THREADS=1", "PYTHONDONTWRITEBYTECODE=1", "TMPDIR=" + t.TempDir()},
	}, nil)
	t.Cleanup(d.Close)
	if err := d.Await(t.Context()); err != nil {
		t.Fatal(err)
	}
	return d
}

func grating(random *rand.Rand) image.Image {
	img, across, down := image.NewRGBA(image.Rect(0, 0, 40, 40)), random.Float64()/2, random.Float64()/2
	for i := range img.Pix {
		if img.Pix[i] = uint8(100 + 90*math.Sin(across*float64(i/4%40)+down*float64(i/160)+float64(i%4)) + 50*random.Float64()); i%4 == 3 {
			img.Pix[i] = 255
		}
	}
	return img
}

// gratings has about so many samples of whatever kind the model takes.
func gratings(t *testing.T, spec model.Spec, count int) *data.Set {
	set, random, dir, sheet := data.NewSet(spec.DataOptions()), rand.New(rand.NewPCG(1, 0)), t.TempDir(), "path,a,b,c\n"
	for i := range count {
		switch name := fmt.Sprint(i, ".png"); {
		case spec.Multilabel:
			file := must(os.Create(filepath.Join(dir, name)))
			must(0, png.Encode(file, grating(random)))
			must(0, file.Close())
			sheet += fmt.Sprintf("%s,%d,%d,%s\n", name, i%2, i/2%2, []string{"0", "1", ""}[i%3])
		case spec.OfCases():
			var images []image.Image
			for range 1 + 3*i {
				images = append(images, grating(random))
			}
			set.AddCase(name, i*i%5%3, images)
		default:
			set.Add(name, i*i%5%3, grating(random))
		}
	}
	if !spec.Multilabel {
		return set
	}
	options := spec.DataOptions()
	options.LabelColumn = spec.Classes
	must(0, os.WriteFile(filepath.Join(dir, "labels.csv"), []byte(sheet), 0o600))
	source := must(data.Open(t.Context(), filepath.Join(dir, "labels.csv"), options))
	t.Cleanup(func() { _ = source.Close() })
	return source.All
}

// awake is a new model in which no layer starts switched off.
func awake(spec model.Spec) *model.Model {
	m, random := must(model.New(spec, 1)), rand.New(rand.NewPCG(2, 0))
	state := m.State()
	rest := state
	for _, tensor := range m.Tensors() {
		for i := range tensor.Len {
			if strings.HasSuffix(tensor.Name, "bias_table") {
				rest[i] *= 30
			} else if len(tensor.Shape) == 1 && rest[i] > -1e-4 && rest[i] < 1e-4 {
				rest[i] = 0.1 + random.Float32()/5
			}
		}
		rest = rest[tensor.Len:]
	}
	must(0, m.SetState(state))
	return m
}

// apart is the distance between two ends, as a share of the first's from the start, which may be nil.
func apart(start, want, got []float32) float64 {
	var off, moved float64
	for i, v := range want {
		from := float32(0)
		if start != nil {
			from = start[i]
		}
		off, moved = off+float64(got[i]-v)*float64(got[i]-v), moved+float64(v-from)*float64(v-from)
	}
	return math.Sqrt(off / moved)
}

type lesson struct {
	name     string
	spec     model.Spec
	training model.Training
	samples  int
}

// compare encodes and trains at the node and on the device, from one start. Updates have a tolerance of their own,
// since rounding now and then tips a ReLU or a maximum, which moves one by up to 0.5%.
func (l lesson) compare(t *testing.T, d *Device, ofFeatures, tolerance float64) {
	l.spec.Classes = []string{"a", "b", "c"}
	l.training.Epochs, l.training.Augment = 1, model.Augmentation{FlipAcross: true, Turn: 10}
	m, set, before := awake(l.spec), gratings(t, l.spec, l.samples), d.Health()
	start := m.State()
	var features, states [2][]float32
	var losses [2]float64
	for i, device := range []*Device{nil, d} {
		must(0, m.SetState(start))
		trainer := model.NewTrainer(m, set, l.training)
		trainer.Device = device.Within(0)
		features[i] = slices.Concat(must(trainer.Cases(t.Context(), nil)).Features...)
		for round := 1; round <= l.training.Rounds; round++ {
			if losses[i] = must(trainer.Round(t.Context(), round, nil)); l.training.Strategy.Renewal > 0 {
				drift := make([]float32, len(start))
				for j := range drift {
					drift[j] = float32(j%3-1) * 1e-3
				}
				trainer.Correct(drift)
			}
		}
		states[i] = m.State()
	}
	if health := d.Health(); health.Restarts > before.Restarts || health.Images-before.Images != (1+l.training.Rounds)*set.Slices().Len() {
		t.Fatalf("the node did the work: %+v", health)
	}
	figures := []float64{apart(nil, features[0], features[1]), math.Abs(losses[1]/losses[0] - 1), apart(start, states[0], states[1])}
	if t.Logf("the features, the loss and the update are %.1e apart", figures); !(figures[0] < ofFeatures && slices.Max(figures) < tolerance) {
		t.Errorf("want the first under %g, and all under %g", ofFeatures, tolerance)
	}
	// A small tensor, such as attention's table, would be lost in the whole.
	at := 0
	for _, tensor := range m.Tensors() {
		from, want, got := start[at:][:tensor.Len], states[0][at:][:tensor.Len], states[1][at:][:tensor.Len]
		if at += tensor.Len; tensor.Frozen && !slices.Equal(want, got) || len(tensor.Shape) > 1 && apart(from, want, got) > 10*tolerance {
			t.Errorf("%s is %.1e apart", tensor.Name, apart(from, want, got))
		}
	}
}

func TestTorchTakesEachArchitecturesStep(t *testing.T) {
	d := startTorch(t, 1)
	for i, info := range model.Catalogue() {
		spec := model.Spec{Name: info.Name, Size: info.MinSize, Channels: 1 + i%2*2}
		switch {
		case info.SizeStep == 1:
			spec.Size += 7 // pooling meets odd sides
		case strings.HasPrefix(info.Name, "swin"):
			spec.Size = 64 // windows are shifted, masked and padded
		case strings.HasPrefix(info.Name, "h"):
			spec.Channels = 1 // the transformer of a pair gets it in colour
		}
		t.Run(info.Name, func(t *testing.T) {
			lesson{"", spec, model.Training{Optimiser: "sgd", LR: 1, Batch: 6, Rounds: 1}, 6}.compare(t, d, 1e-5, 2e-2)
		})
	}
}

func choices() []lesson {
	cnn, small := model.Spec{Name: "cnn", Size: 28, Channels: 1}, model.Spec{Name: "cnn_small", Size: 40, Channels: 3}
	with := func(spec model.Spec, change func(*model.Spec)) model.Spec { change(&spec); return spec }
	adam, sgd := model.Training{LR: 1e-3, WeightDecay: 10, Batch: 4, Rounds: 2}, model.Training{Optimiser: "sgd", LR: 0.01, WeightDecay: 0.1, Batch: 4, Rounds: 2}
	by := func(training model.Training, change func(*model.Training)) model.Training {
		change(&training)
		return training
	}
	return []lesson{
		{"adamw keeps its moments", small, adam, 7},
		{"adam", small, by(adam, func(t *model.Training) { t.Optimiser, t.WeightDecay = "adam", 0.1 }), 7},
		{"batch norm and dropout", cnn, sgd, 7},
		{"one image", model.Spec{Name: "resnet18", Size: 32, Channels: 1}, by(sgd, func(t *model.Training) { t.Rounds = 1 }), 1},
		{"fixed norm", with(cnn, func(s *model.Spec) { s.Norm = "fixed" }), sgd, 7},
		{"frozen stages", with(cnn, func(s *model.Spec) { s.Freeze = 2 }), sgd, 7},
		{"a patch and an mlp", model.Spec{Name: "vit_tiny_patch16_224", Size: 32, Channels: 1, Patch: 8, Head: "mlp", Freeze: 3}, sgd, 3},
		{"focal and smoothed", small, by(sgd, func(t *model.Training) { t.Focal, t.Smoothing = true, 0.2 }), 7},
		{"fedprox", small, by(sgd, func(t *model.Training) { t.Strategy = strategy.Local{Mu: 30} }), 7},
		{"scaffold", small, by(adam, func(t *model.Training) { t.Strategy = strategy.Local{Renewal: 1} }), 7},
		{"findings", with(small, func(s *model.Spec) { s.Multilabel = true }), by(sgd, func(t *model.Training) { t.Focal = true }), 30},
		{"cases", with(cnn, func(s *model.Spec) { s.Unit, s.Norm = data.CaseUnit, "group" }), by(sgd, func(t *model.Training) { t.Batch = 2 }), 5},
		{"cases and a head alone", with(small, func(s *model.Spec) { s.Unit, s.Freeze = data.CaseUnit, model.Stages }), sgd, 3},
	}
}

func TestTorchFollowsEachChoiceInOneProcessOrTwo(t *testing.T) {
	for processes := 1; processes <= 2; processes++ {
		d := startTorch(t, processes)
		for _, l := range choices() {
			t.Run(fmt.Sprint(processes, "/", l.name), func(t *testing.T) { l.compare(t, d, 1e-5, 1e-2) })
		}
	}
}

func TestTorchStaysCloseInMixedPrecision(t *testing.T) {
	for _, precision := range []string{"bfloat16", "float16"} {
		d := startTorch(t, 1, "--precision", precision)
		training := model.Training{Optimiser: "sgd", LR: 0.01, Batch: 4, Rounds: 1}
		for _, spec := range []model.Spec{{Name: "cnn", Size: 28}, {Name: "swin_tiny_patch4_window7_224", Size: 32}} {
			spec.Channels = 1
			t.Run(precision+"/"+spec.Name, func(t *testing.T) { lesson{"", spec, training, 4}.compare(t, d, 0.03, 0.05) })
		}
	}
}
