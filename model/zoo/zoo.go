// Package zoo defines the architectures. The names, shapes and order of an
// architecture's tensors are a stored format, and never change.
package zoo

import (
	"fmt"

	"consilium/model/nn"
)

// An Architecture is a kind of classifier for square images.
type Architecture struct {
	Name, Description string
	MinSize, MaxSize  int
	// Build appends the layers, ending in one logit per class.
	Build func(n *nn.Network, classes int)
}

// All lists the architectures.
func All() []Architecture {
	return []Architecture{
		{"cnn", "four convolution blocks of widths 32 to 256, and a small classifier", 28, 1024, cnn},
	}
}

func cnn(n *nn.Network, classes int) {
	for i, width := range []int{32, 64, 128, 256} {
		n.Conv(fmt.Sprintf("conv%d", i+1), width, 3, 1, 1)
		n.NormPool(fmt.Sprintf("bn%d", i+1))
	}
	n.AveragePool()
	n.Linear("fc1", 128)
	n.ReLU()
	n.Dropout(0.3)
	n.Linear("fc2", classes)
}
