package kernel

// A Matrix is a linear layer's weights, [Out][In]. Once packed, any number of engines with the same kernel may read it at once.
type Matrix struct {
	Weights []float32
	Out, In int

	panels []float32
}

// Pack must be called before AddProduct whenever the weights have changed.
func (e *Engine) Pack(w *Matrix) {
	if w.panels == nil {
		w.panels = Allocate(w.Out * w.In)
	}
	e.packTransposed(w.panels, w.Weights, w.Out, w.In)
}

// AddProduct adds x·wᵀ to y. A row's result does not depend on the other rows.
func (e *Engine) AddProduct(y, x []float32, w *Matrix) {
	e.multiplyBlocked(blocked{a: x, b: w.panels, c: y, m: len(x) / w.In, n: w.Out, k: w.In, bInPanels: true, add: true})
}

// ProductGradients sets dx and adds to dw, from the gradient of AddProduct's y. Either may be nil.
func (e *Engine) ProductGradients(dx, dw, dy, x []float32, w *Matrix) {
	rows := len(x) / w.In
	if dw != nil {
		e.multiplyBlocked(blocked{a: dy, b: x, c: dw, m: w.Out, n: w.In, k: rows, aTransposed: true, add: true})
	}
	if dx != nil {
		e.multiplyBlocked(blocked{a: dy, b: w.Weights, c: dx, m: rows, n: w.In, k: w.Out})
	}
}
