package model

import (
	"errors"
	"fmt"
	"image"
	"math"
	"strings"

	"gorgonia.org/tensor"

	"consilium/model/data"
	"consilium/model/floats"
	"consilium/model/internal/kernel"
	"consilium/model/internal/nn"
)

// inferencePixels bounds the memory of inference.
const inferencePixels = 1 << 15

// Predict turns float32 images [N, Size, Size, Channels], with values from 0 to 1, into
// probabilities [N, classes]. An image's result does not depend on the others.
func (m *Model) Predict(images *tensor.Dense) (*tensor.Dense, error) {
	pixels, n, err := m.pixels(images)
	if err != nil {
		return nil, err
	}
	classes := len(m.spec.Classes)
	probabilities := make([]float32, n*classes)
	m.infer(m.plan, pixels, nn.Pass{}, func(w *workspace, first int, logits []float32) {
		for i := range w.pass.N {
			m.spec.activate(probabilities[(first+i)*classes:], logits[i*classes:][:classes])
		}
	})
	return tensor.New(tensor.WithShape(n, classes), tensor.WithBacking(probabilities)), nil
}

// A Classification is what a model makes of one image.
type Classification struct {
	Probabilities []float32
	Class         int   // as the decision rule names it, or the finding that is highest against its threshold
	Findings      []int // those that a multi-label model names
	Unfamiliar    *bool // nil if the model cannot tell
}

// Classify is Predict for one image of any size, with the model's decision rule and its typicality.
func (m *Model) Classify(img image.Image) (c Classification) {
	m.infer(m.plan, data.Input(img, m.spec.DataOptions()), nn.Pass{}, func(w *workspace, _ int, logits []float32) {
		c = m.classification(w.net.Features(), logits)
	})
	return c
}

func (m *Model) classification(features, logits []float32) Classification {
	c := Classification{Probabilities: make([]float32, len(m.spec.Classes))}
	if m.spec.activate(c.Probabilities, logits); m.typicality != nil {
		c.Unfamiliar = new(m.typicality.Unfamiliar(features))
	}
	c.Class = m.Outcome(0, c.Probabilities).Predicted
	if m.spec.Multilabel {
		c.Findings, c.Class = m.detect(c.Probabilities)
	}
	return c
}

// A Branch is what Grad-CAM needs of a backbone, both as [N, h, w, c]: the activations of its last stage
// whose map is at least 7×7, and the gradient of a logit with respect to them.
type Branch struct {
	Activations, Gradients *tensor.Dense
	Tokens                 bool // they are a ViT's patches
}

// Saliency returns one branch, or a hybrid's two, with the gradient for image i of the logit of classes[i].
func (m *Model) Saliency(images *tensor.Dense, classes []int) (branches []Branch, err error) {
	pixels, n, err := m.pixels(images)
	if err != nil {
		return nil, err
	}
	if len(classes) != n {
		return nil, fmt.Errorf("there are %d images and %d classes to explain; give one class for each image", n, len(classes))
	}
	count := len(m.spec.Classes)
	for _, class := range classes {
		if class < 0 || class >= count {
			return nil, fmt.Errorf("there is no class %d; choose one from 0 to %d", class, count-1)
		}
	}
	for branch := range m.spec.Backbones() {
		var a, da []float32
		var shape nn.Shape
		var tokens bool
		m.infer(m.plan, pixels, nn.Pass{Mapping: true, Branch: branch}, func(w *workspace, first int, logits []float32) {
			if first == 0 {
				shape, tokens = w.net.MapShape(branch)
				a, da = make([]float32, n*shape.Len()), make([]float32, n*shape.Len())
			}
			clear(kernel.Resize(&w.dLogits, len(logits)))
			for i := range w.pass.N {
				w.dLogits[i*count+classes[first+i]] = 1
			}
			w.net.BackwardToMap(&w.pass, a[first*shape.Len():], da[first*shape.Len():], w.dLogits)
		})
		dims := tensor.WithShape(n, shape.H, shape.W, shape.C)
		branches = append(branches, Branch{tensor.New(dims, tensor.WithBacking(a)), tensor.New(dims, tensor.WithBacking(da)), tokens})
	}
	return branches, nil
}

// Attention returns a ViT's weights for one image, as the mean over heads by [layer, query, key]. The class token is first.
func (m *Model) Attention(image *tensor.Dense) (*tensor.Dense, error) {
	pixels, n, err := m.pixels(image)
	if err != nil {
		return nil, err
	}
	if n != 1 || !m.spec.HasViT() {
		return nil, fmt.Errorf("there are %d images for %s; give one, to a model with a ViT", n, m.spec.Name)
	}
	var all []float32
	var tokens int
	attend := func(weights []float32) { all, tokens = append(all, weights...), int(math.Sqrt(float64(len(weights)))) }
	m.infer(m.plan, pixels, nn.Pass{Attend: attend}, func(*workspace, int, []float32) {})
	return tensor.New(tensor.WithShape(len(all)/(tokens*tokens), tokens, tokens), tensor.WithBacking(all)), nil
}

// Tokens returns what a ViT makes of images before its head, as [N, tokens, width]. The class token
// is first, and the patches follow row by row.
func (m *Model) Tokens(images *tensor.Dense) (*tensor.Dense, error) {
	pixels, n, err := m.pixels(images)
	if err != nil {
		return nil, err
	}
	if !strings.HasPrefix(m.spec.Name, "vit_") {
		return nil, fmt.Errorf("%s does not end in tokens; choose a ViT", m.spec.Name)
	}
	headless, side := m.plan, m.spec.Size/m.plan.Patch
	headless.AllTokens = true
	var all []float32
	m.infer(headless, pixels, nn.Pass{}, func(_ *workspace, _ int, tokens []float32) { all = append(all, tokens...) })
	count := 1 + side*side
	return tensor.New(tensor.WithShape(n, count, len(all)/(n*count)), tensor.WithBacking(all)), nil
}

// infer runs the images forward in batches, and hands on each batch's logits.
// It keeps its turn throughout, since packing a large model costs as much as a batch.
func (m *Model) infer(p plan, pixels []float32, pass nn.Pass, use func(w *workspace, first int, logits []float32)) {
	n, batch := len(pixels)/m.imageLen(), max(1, inferencePixels/(m.spec.Size*m.spec.Size))
	w := m.borrowFor(p, min(batch, n))
	defer w.release()
	w.pass, w.pass.State = pass, m.state
	for first := 0; first < n; first += batch {
		w.pass.N = min(batch, n-first)
		for i := range w.pass.N {
			m.normalisation.apply(w.images[i*m.imageLen():], pixels[(first+i)*m.imageLen():][:m.imageLen()])
		}
		use(w, first, w.net.Forward(&w.pass, w.images))
	}
}

// pixels checks a batch, and returns its values in row-major order and the number of images.
func (m *Model) pixels(images *tensor.Dense) ([]float32, int, error) {
	if images == nil {
		return nil, 0, errors.New("there are no images; give at least one")
	}
	s, shape := m.spec, images.Shape()
	if images.Dtype() != tensor.Float32 || len(shape) != 4 || shape[0] < 1 ||
		shape[1] != s.Size || shape[2] != s.Size || shape[3] != s.Channels || images.DataOrder().IsColMajor() {
		return nil, 0, fmt.Errorf("the images are %v of shape %v; give row-major float32 of shape (N, %d, %d, %d) with N at least 1",
			images.Dtype(), shape, s.Size, s.Size, s.Channels)
	}
	if images.IsMaterializable() { // a view or a transposition
		images = images.Materialize().(*tensor.Dense)
	}
	pixels := images.Float32s()[:shape[0]*m.imageLen()]
	for i := range shape[0] {
		if !floats.Finite(pixels[i*m.imageLen():][:m.imageLen()]) {
			return nil, 0, fmt.Errorf("image %d holds a NaN or an infinity; give values from 0 to 1", i)
		}
	}
	return pixels, shape[0], nil
}
