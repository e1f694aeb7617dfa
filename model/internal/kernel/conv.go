package kernel

// ConvShape describes a square convolution without bias over H×W×In images.
// A depthwise one has a kernel for each channel, and Out is In.
type ConvShape struct {
	H, W, In, Out       int
	Kernel, Stride, Pad int
	Depthwise           bool
}

// OutSize is the height and width of the result.
func (s ConvShape) OutSize() (h, w int) {
	return (s.H+2*s.Pad-s.Kernel)/s.Stride + 1, (s.W+2*s.Pad-s.Kernel)/s.Stride + 1
}

// A Conv convolves batches of n images. An image's result does not depend on its batch.
type Conv interface {
	// SetWeights packs w, in OHWI order. w must stay unchanged while it is in use.
	// For training it may choose an algorithm that suits whole batches, or rounds a little more.
	SetWeights(w []float32, training bool)
	// Forward sets y to the convolution of x, and finishes it.
	Forward(y, x []float32, n int, f Finish)
	// Backward sets dw, and sets or adds to dx, from dy, for the input of the last
	// Forward, which must be unchanged. Either may be nil.
	Backward(dx, dw, dy []float32, add bool)
}

// NewConv picks the fastest algorithm for the shape.
func (e *Engine) NewConv(s ConvShape) Conv {
	square := s.Kernel == 3 && s.Stride == 1 && s.Pad == 1
	// Winograd's transforms cost more than its products save with few channels, or with many weights for few pixels.
	switch repays := min(s.In, s.Out) >= 16 && (s.H*s.W >= 7*7 || s.In*s.Out <= 1<<15); {
	case s.Depthwise:
		return newDepthwise(e, s)
	case square && repays && s.H*s.W <= 8*8 && s.In*s.Out > 1<<16:
		return &byPurpose{inference: newUnfolded(e, s, false), training: newWinograd(e, s)}
	case square && repays:
		return newWinograd(e, s)
	case s.In < 16 && s.Kernel > s.Stride:
		return newDirect(e, s)
	}
	return newUnfolded(e, s, false)
}

// NewLinear is NewConv for a linear layer, whose shape is that of a 1×1 convolution.
func (e *Engine) NewLinear(s ConvShape) Conv { return newUnfolded(e, s, true) }

// byPurpose is for a shape at which Winograd's algorithm repays only with a batch.
type byPurpose struct {
	Conv
	inference, training Conv
}

func (c *byPurpose) SetWeights(w []float32, training bool) {
	if c.Conv = c.inference; training {
		c.Conv = c.training
	}
	c.Conv.SetWeights(w, training)
}

// gradientParts is the number of partial sums behind a direct weight gradient.
// It is fixed, so that the order of additions is the same on any number of threads.
const gradientParts = 8
