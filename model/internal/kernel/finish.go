package kernel

// A Finish follows a convolution, and takes each part of its result x while that is in the cache.
// It sets Y to Activation(x·Scale + Shift + Residual). Y may be x itself. The zero value does nothing.
type Finish struct {
	Activation                Activation
	Y, Scale, Shift, Residual Rows
}

// An output is the matrix that a convolution or a product sets or adds to.
type output struct {
	Rows
	add    bool
	finish Finish
}

// emit takes finished sums for a block of the output. They may have been made in their place.
func (e *Engine) emit(o *output, sums Rows, row, col, rows, cols int) {
	f, place := &o.finish, o.From(row, col)
	switch {
	case &sums.Data[0] == &place.Data[0], f.Y.Data != nil && &f.Y.Data[0] == &o.Data[0]:
	case o.add:
		e.Run(Add, rows, cols, place, place, sums)
	default:
		e.Run(Copy, rows, cols, place, sums)
	}
	if f.Y.Data != nil {
		e.Run(f.Activation.Forward(), rows, cols, f.Y.From(row, col), sums, f.Scale.From(0, col), f.Shift.From(0, col), f.Residual.From(row, col))
	}
}

// emitInPlace is emit for sums that were made in their place.
func (e *Engine) emitInPlace(o *output, row, col, rows, cols int) {
	e.emit(o, o.From(row, col), row, col, rows, cols)
}
