package kernel

// A Matrix is a linear layer's weights, [Out][In]. Once packed, any number of engines with the same kernel may read it at once.
type Matrix struct {
	Weights []float32
	Out, In int

	panels []float32
}

// Pack must be called before AddProduct whenever the weights have changed.
func (e *Engine) Pack(w *Matrix) {
	e.packTransposed(&w.panels, w.Weights, w.Out, w.In, false)
}

// AddProduct adds x·wᵀ to y. A row's result does not depend on the other rows.
func (e *Engine) AddProduct(y, x []float32, w *Matrix) {
	e.multiplyBlocked(blocked{a: x, b: w.panels, c: output{Rows: Rows{y, w.Out}, add: true}, m: len(x) / w.In, n: w.Out, k: w.In, bInPanels: true})
}

// ProductGradients sets dx and adds to dw, from the gradient of AddProduct's y. Either may be nil.
func (e *Engine) ProductGradients(dx, dw, dy, x []float32, w *Matrix) {
	rows := len(x) / w.In
	if dw != nil {
		e.multiplyBlocked(blocked{a: dy, b: x, c: output{Rows: Rows{dw, w.In}, add: true}, m: w.Out, n: w.In, k: rows, aTransposed: true})
	}
	if dx != nil {
		e.multiplyBlocked(blocked{a: dy, b: w.Weights, c: output{Rows: Rows{dx, w.In}}, m: rows, n: w.In, k: w.Out})
	}
}
