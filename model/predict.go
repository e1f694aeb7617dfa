package model

import (
	"errors"
	"fmt"

	"gorgonia.org/tensor"

	"consilium/model/kernel"
	"consilium/model/nn"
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
	m.infer(pixels, false, func(w *workspace, first int, logits []float32) {
		for i := range w.pass.N {
			nn.Softmax(probabilities[(first+i)*classes:], logits[i*classes:][:classes])
		}
	})
	return tensor.New(tensor.WithShape(n, classes), tensor.WithBacking(probabilities)), nil
}

// Saliency returns what Grad-CAM needs, both as [N, h, w, c]: the activations of the last stage
// whose map is at least 7×7, and for image i the gradient of the logit of classes[i] with respect to them.
func (m *Model) Saliency(images *tensor.Dense, classes []int) (activations, gradients *tensor.Dense, err error) {
	pixels, n, err := m.pixels(images)
	if err != nil {
		return nil, nil, err
	}
	if len(classes) != n {
		return nil, nil, fmt.Errorf("there are %d images and %d classes to explain; give one class for each image", n, len(classes))
	}
	count := len(m.spec.Classes)
	for _, class := range classes {
		if class < 0 || class >= count {
			return nil, nil, fmt.Errorf("there is no class %d; choose one from 0 to %d", class, count-1)
		}
	}
	var a, da []float32
	var shape nn.Shape
	m.infer(pixels, true, func(w *workspace, first int, logits []float32) {
		if first == 0 {
			shape = w.net.MapShape()
			a, da = make([]float32, n*shape.Len()), make([]float32, n*shape.Len())
		}
		clear(kernel.Resize(&w.dLogits, len(logits)))
		for i := range w.pass.N {
			w.dLogits[i*count+classes[first+i]] = 1
		}
		w.net.BackwardToMap(&w.pass, a[first*shape.Len():], da[first*shape.Len():], w.dLogits)
	})
	dims := tensor.WithShape(n, shape.H, shape.W, shape.C)
	return tensor.New(dims, tensor.WithBacking(a)), tensor.New(dims, tensor.WithBacking(da)), nil
}

// infer runs the images forward in batches, and hands on each batch's logits.
// It keeps its turn throughout, since packing a large model costs as much as a batch.
func (m *Model) infer(pixels []float32, mapping bool, use func(w *workspace, first int, logits []float32)) {
	n, batch := len(pixels)/m.imageLen(), max(1, inferencePixels/(m.spec.Size*m.spec.Size))
	w := m.borrow(min(batch, n))
	defer w.release()
	for first := 0; first < n; first += batch {
		w.pass.N, w.pass.Mapping = min(batch, n-first), mapping
		for i := range w.pass.N {
			m.normalisation.apply(w.images[i*m.imageLen():], pixels[(first+i)*m.imageLen():][:m.imageLen()], m.spec.Channels)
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
	for i, v := range pixels {
		if v*0 != 0 {
			return nil, 0, fmt.Errorf("image %d holds the value %v; give values from 0 to 1", i/m.imageLen(), v)
		}
	}
	return pixels, shape[0], nil
}
