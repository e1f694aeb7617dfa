package model

import (
	"bytes"
	"encoding/json"
	"errors"
	"image"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"gorgonia.org/tensor"

	"consilium/model/data"
	"consilium/model/head"
	"consilium/model/internal/nn"
)

// onnxSpecs has every architecture, at a size that reaches its odd cases, and every choice within one.
func onnxSpecs() (specs []Spec) {
	for i, info := range Catalogue() {
		spec := named(info.Name, info.MinSize, 1+i%2*2)
		switch {
		case info.SizeStep == 1:
			spec.Size += 7 // pooling meets odd sides
		case strings.HasPrefix(info.Name, "swin"):
			spec.Size = 64 // windows are shifted, masked and padded
		case strings.HasPrefix(info.Name, "h"):
			spec.Channels = 1 // the transformer of a pair gets it in colour
		}
		spec.Normalise = []string{"imagenet", "image", "0.4,0.5,0.6/0.2,0.3,0.4"}[i%3]
		specs = append(specs, spec)
	}
	return append(specs,
		Spec{Name: resnet18, Size: 32, Channels: 3, Norm: "group", Head: "mlp"},
		Spec{Name: "densenet121", Size: 32, Channels: 1, Norm: "group"},
		Spec{Name: vitTiny, Size: 32, Channels: 1, Patch: 8, Multilabel: true},
		Spec{Name: "cnn_small", Size: 80, Channels: 1, CLAHE: 2, Multilabel: true, Unit: data.CaseUnit},
		Spec{Name: "cnn", Size: 28, Channels: 3, Norm: "group", Unit: data.CaseUnit})
}

// gratings are enough that BatchNorm finds no variance near zero in a map of one pixel, which would blow up rounding.
func gratings(random *rand.Rand) (images []image.Image) {
	for range 16 {
		img, across, down := image.NewRGBA(image.Rect(0, 0, 50, 40)), random.Float64()/2, random.Float64()/2
		for i := range img.Pix {
			img.Pix[i] = uint8(100 + 90*math.Sin(across*float64(i/4%50)+down*float64(i/200)+float64(i%4)) + 50*random.Float64())
		}
		images = append(images, img)
	}
	return images
}

// enliven stands in for training: no layer starts switched off, BatchNorm has the images' statistics, without which
// a deep network's output is its biases', and the head spreads their logits, so that an error anywhere moves the probabilities.
func enliven(m *Model, images []image.Image, random *rand.Rand) {
	state := m.State()
	for _, p := range m.params {
		values := p.Of(state)
		for i := range values {
			switch {
			case strings.HasSuffix(p.Name, "bias_table"):
				values[i] *= 30
			case m.spec.Name == "resnet50" && strings.HasSuffix(p.Name, "bn3.weight"):
				// As after training. At full strength, its 16 branches turn a change in the weights' last bit into one of 1e-4.
				values[i] = 0.1 + 0.2*random.Float32()
			case len(p.Dims) > 1:
				values[i] *= 1.7
			case strings.HasSuffix(p.Name, "bias") || strings.HasSuffix(p.Name, "mean"):
				values[i] = random.Float32()*0.4 - 0.2
			default:
				values[i] = 0.5 + random.Float32()
			}
		}
	}
	_ = m.SetState(state)
	var pixels []float32
	for _, img := range images {
		pixels = append(pixels, data.Input(img, m.spec.DataOptions())...)
	}
	m.infer(m.plan, pixels, nn.Pass{Training: true}, func(*workspace, int, []float32) {})
	for i, moved := range m.state {
		const momentum = 0.1
		state[i] += (moved - state[i]) / momentum
	}
	_ = m.SetState(state)
	var logits [][]float32
	for _, features := range must(m.FeaturesOf(tensor.New(tensor.WithShape(len(images), m.spec.Size, m.spec.Size, m.spec.Channels), tensor.WithBacking(pixels)))) {
		logits = append(logits, head.Apply(m.lastLayer(), features))
	}
	layer := state[len(m.belowHead(state)):]
	for class := range m.spec.Classes {
		var own []float32
		for _, l := range logits {
			own = append(own, l[class])
		}
		gain, bias := 2/(slices.Max(own)-slices.Min(own)), &layer[len(m.spec.Classes)*m.width()+class]
		scale := layer[class*m.width():][:m.width()]
		for i := range scale {
			scale[i] *= gain
		}
		*bias = gain*(*bias-slices.Min(own)) - 1
	}
	_ = m.SetState(state)
}

func TestONNXRuntimeGivesTheSameProbabilities(t *testing.T) {
	needPython(t, "onnx", "onnxruntime")
	for i, spec := range onnxSpecs() {
		if leftOut(spec.Name) {
			continue
		}
		t.Run(spec.Name, func(t *testing.T) {
			spec.Classes = []string{"a", "b", "é"}
			random, dir := rand.New(rand.NewPCG(uint64(i), 0)), t.TempDir()
			m, images := must(New(spec, 1)), gratings(random)
			enliven(m, images, random)
			images = images[:4]

			var want [][]float32
			prepared, pool := must(data.NewPrepared(dir, m.spec.DataOptions())), m.NewPool()
			for i, img := range images {
				check(t, prepared.Add("image", 0, img))
				if want = append(want, m.Classify(img).Probabilities); spec.OfCases() {
					pool.Add(i, img)
					want = [][]float32{pool.Classify().Probabilities}
				}
			}
			graph, arrays := must(os.Create(filepath.Join(dir, "model.onnx"))), must(os.Create(filepath.Join(dir, "images.npz")))
			check(t, errors.Join(m.SaveONNX(graph), prepared.Save(arrays), prepared.Close(), graph.Close(), arrays.Close()))

			var got struct {
				Probabilities [][]float32
				Metadata      map[string]string
			}
			check(t, json.Unmarshal(askPython(t, "run_onnx.run", graph.Name(), arrays.Name()), &got))
			var worst float64
			for i, p := range slices.Concat(want...) {
				worst = max(worst, math.Abs(float64(slices.Concat(got.Probabilities...)[i]-p)))
			}
			if t.Logf("the largest difference is %.1e", worst); !(worst < 1e-4) || len(got.Probabilities) != len(want) {
				t.Errorf("got %v, want %v", got.Probabilities, want)
			}
			if got.Metadata[spec.classesKey()] != `["a","b","é"]` || got.Metadata[decisionKey]+got.Metadata[detectorsKey] == "" {
				t.Errorf("the metadata lacks the classes or the rule: %v", got.Metadata)
			}
		})
	}
}

func TestONNXHasTheSameBytesAndTheRule(t *testing.T) {
	m := must(New(Spec{Name: "cnn_small", Size: 28, Channels: 1, Classes: []string{"a", "b"}}, 1))
	m.SetDecision(&head.Decision{Rule: "sensitivity:0.9", Priors: []float64{0.7, 0.3}, Class: 1, Threshold: 0.125})
	var first, second bytes.Buffer
	check(t, errors.Join(m.SaveONNX(&first), m.SaveONNX(&second)))
	if text := first.String(); text != second.String() || !strings.HasPrefix(text, ONNXStart) || !strings.Contains(text, `"class":1,"threshold":0.125`) {
		t.Error("the file changes, or lacks its start or its rule")
	}
}
